"""CLIP and SigLIP as classifiers: the image tower, with the embedded class names as its last layer."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from skindeep.core.errors import blame_input, import_extra, require, some
from skindeep.models.downloads import REVISIONS, hub_or_cache
from skindeep.models.transformers_names import quiet

MODEL_TYPES = ("clip", "siglip")
_PROMPT = "This is a photo of {}."  # that of transformers' pipeline
_PROMPTS_AT_A_TIME = 64


class ZeroShot(nn.Module):
    def __init__(self, model: Any, outputs: int = 2) -> None:
        super().__init__()
        self.vision_model = model.vision_model
        self.projection = getattr(model, "visual_projection", nn.Identity())  # SigLIP has none
        self.head = nn.Linear(getattr(self.projection, "out_features", model.config.vision_config.hidden_size), outputs)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(normalize(self.projection(self.vision_model(pixel_values=inputs).pooler_output)))


def require_words(labels: Sequence[str]) -> None:
    require(
        len(labels) > 1 and not all(re.fullmatch(r"n?\d+|LABEL_\d+", label) for label in labels),
        f"A zero-shot model chooses among two or more names in words, and was given {some(labels, 4) or 'none'}. "
        "Give --classes FILE, with one name on each line.",
    )


def _in_words(name: str) -> str:
    """SigLIP 2 was trained on lower case alone, yet its tokenizer keeps capitals."""
    return " ".join(name.replace("_", " ").lower().split())


@torch.no_grad()
def _embedded(model: Any, tokenizer: Any, classes: Sequence[str]) -> Tensor:
    """Scaled, so that the product with an image's direction is its logit."""
    # SigLIP reads its last token, so it needs the padding that it was trained with.
    padding = "max_length" if model.config.model_type == "siglip" else "longest"
    length = model.config.text_config.max_position_embeddings
    embeddings = []
    for start in range(0, len(classes), _PROMPTS_AT_A_TIME):
        prompts = [_PROMPT.format(_in_words(name)) for name in classes[start : start + _PROMPTS_AT_A_TIME]]
        tokens = tokenizer(prompts, padding=padding, max_length=length, truncation=True, return_tensors="pt")
        # A tokenizer without its files reads every word alike.
        require(
            len(tokens["input_ids"].unique(dim=0)) > 1 or len(prompts) == 1,
            "The model's tokenizer cannot tell the class names apart. Save its files in the model's folder.",
        )
        embeddings.append(model.get_text_features(**tokens.to(model.device)).pooler_output.float())
    return normalize(torch.cat(embeddings)) * model.logit_scale.exp()


@torch.no_grad()
def classifier_for(model: Any, tokenizer: Any, classes: Sequence[str]) -> ZeroShot:
    counts = Counter(map(_in_words, classes))
    alike = [name for name in dict.fromkeys(classes) if counts[_in_words(name)] > classes.count(name)]
    require(not alike, f"A zero-shot model cannot tell {some(alike, 4)} apart. Give each class words of its own.")
    network = ZeroShot(model, len(classes)).eval()
    network.head.weight.copy_(_embedded(model, tokenizer, classes))
    network.head.bias.fill_(float(getattr(model, "logit_bias", 0)))
    return network


class ImageText:
    """A SigLIP's two towers. The product of their embeddings is a logit, up to a constant."""

    def __init__(self, name: str, device: torch.device) -> None:
        transformers = import_extra("transformers", "hf")
        with hub_or_cache(), blame_input(f"Cannot load {name}, which --describe needs"), quiet(transformers):
            settings = {"revision": REVISIONS.get(name), "trust_remote_code": False}
            self._model = transformers.SiglipModel.from_pretrained(name, dtype=torch.float32, **settings)
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(name, **settings)
        self._model.to(device).eval()
        self.size: int = self._model.config.vision_config.image_size

    @torch.no_grad()
    def images(self, images: Tensor) -> Tensor:
        return normalize(self._model.vision_model(pixel_values=2 * images - 1).pooler_output.float())

    def texts(self, phrases: Sequence[str]) -> Tensor:
        return _embedded(self._model, self._tokenizer, phrases)
