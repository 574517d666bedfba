"""From a batch of pixels to its loss."""

import torch
from torch import Tensor, nn

from skindeep.core.errors import InputError
from skindeep.core.hardware import autocast
from skindeep.data.reader import to_float
from skindeep.learn.cells import Cells
from skindeep.learn.methods.base import Context, TrainingSize
from skindeep.learn.methods.recipe import Recipe
from skindeep.learn.ranks import Ranks
from skindeep.learn.settings import Settings
from skindeep.measure.observations import CLEAN
from skindeep.measure.probes import parse_probes
from skindeep.measure.probes.filter import Filter
from skindeep.models.classifier import Classifier
from skindeep.transforms import geometry
from skindeep.transforms.base import Draws
from skindeep.transforms.fourier import apply_mask


def parse_filters(specs: tuple[str, ...]) -> list[Filter | None]:
    filters: list[Filter | None] = []
    for spec in specs:
        probe = None if spec == CLEAN else parse_probes(spec)[spec]
        if not isinstance(probe, Filter | None) or getattr(probe, "masks", 1) != 1:
            raise InputError(f'filters takes "clean", radial, and random with masks=1; found {spec!r}.')
        filters.append(probe)
    return filters


class Objective(nn.Module):
    """Holds all that is trained or must be resumed: the classifier, and whatever the methods keep."""

    masks: Tensor | None
    cells: Tensor

    def __init__(
        self, classifier: Classifier, recipe: Recipe, settings: Settings, cells: Cells, precision: str, ranks: Ranks
    ) -> None:
        super().__init__()
        self.classifier, self.recipe, self.settings = classifier, recipe, settings
        self.images, self.precision, self.ranks = len(cells.of_image), precision, ranks
        device, (channels, height, width) = classifier.mean.device, classifier.preprocess.shape
        self.generator = torch.Generator(device)
        extras = [method.attach(classifier, TrainingSize(self.images, len(cells))) for method in recipe.methods]
        self.extras = nn.ModuleList(filter(None, extras)).to(device)
        self.register_buffer("cells", torch.from_numpy(cells.of_image).to(device), persistent=False)
        whole = torch.ones(1, channels, height, width // 2 + 1)
        masks = [
            whole * (1 if probe is None else probe.gains((channels, height, width)))
            for probe in parse_filters(settings.filters)
        ]
        self.register_buffer("masks", torch.cat(masks).to(device) if masks else None, persistent=False)

    def inputs(self, pixels: Tensor, indices: Tensor) -> Tensor:
        """The training images before any augmentation, normalized."""
        images = to_float(pixels)
        if self.masks is not None:
            images = apply_mask(images, self.masks.index_select(0, indices // self.images))
        return self.classifier.normalize(images)

    def forward(self, pixels: Tensor, labels: Tensor, indices: Tensor) -> Tensor:
        draws = Draws(len(pixels), pixels.device, self.generator, self.ranks.rank, self.ranks.world)
        inputs, settings = self.inputs(pixels, indices), self.settings
        if settings.crop < 1:
            inputs = geometry.resized_crop(inputs, settings.crop, draws)
        if settings.shift:
            inputs = geometry.shift(inputs, settings.shift, draws)
        if settings.flip:
            inputs = geometry.flip(inputs, draws)
        cells = self.cells.index_select(0, indices % self.images) if self.recipe.needs_groups else None
        context = Context(self.classifier, draws, autocast(pixels.device, self.precision), cells, self.ranks)
        return self.recipe.loss(inputs, labels, context)
