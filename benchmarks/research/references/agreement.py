"""Does an audit predict what each library's own documented pipeline predicts? Takes a folder of WordNet-id folders."""

import argparse
from collections.abc import Callable
from pathlib import Path

import timm
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModelForImageClassification

import skindeep
from benchmarks.research.common import print_table

Pipeline = Callable[[Image.Image], torch.Tensor]


def by_timm(name: str) -> Pipeline:
    model = timm.create_model(name, pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model), is_training=False)
    return lambda image: model(transform(image)[None])


def by_transformers(name: str) -> Pipeline:
    processor, model = AutoImageProcessor.from_pretrained(name), AutoModelForImageClassification.from_pretrained(name)
    return lambda image: model(**processor(image, return_tensors="pt")).logits


MODELS = {"timm:resnet18.a1_in1k": by_timm, "hf:microsoft/resnet-50": by_transformers}


@torch.no_grad()
def agreement(model: str, photos: Path) -> list[object]:
    found = skindeep.audit(model, photos, probes=[]).predictions
    pipeline = MODELS[model](model.partition(":")[2])
    theirs = [int(pipeline(Image.open(photos / name).convert("RGB")).argmax()) for name in found["path"].to_pylist()]
    return [model, len(theirs), f"{(found['prediction_index'].to_numpy() == theirs).mean():.1%}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    photos = parser.parse_args().photos.absolute()
    print_table(["Model", "Photos", "Same prediction"], [agreement(model, photos) for model in MODELS])
