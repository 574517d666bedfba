"""A BandPass run on digits, tested as Xu et al.'s code tests it: with half of the test images filtered too."""

import argparse

import torch

from benchmarks.research.common import data, percent, print_table
from benchmarks.research.digits.recipe import TARGETS
from skindeep.core.options import ModelOptions
from skindeep.data.imageset import open_data
from skindeep.learn.methods import parse_method
from skindeep.learn.store import Store
from skindeep.models.load import load_model
from skindeep.studies.cut import cut
from skindeep.studies.evaluation import accuracy, through


def accuracies(run: str, target: str) -> list[float]:
    """On the images as they are, and through the method."""
    device, images = torch.device("cpu"), open_data(data(f"{TARGETS[target]}.parquet"))
    if target == "MNIST-M":
        images = cut(images, 32, 28)
    model = load_model(run, ModelOptions(), device, images.first_shape)
    store = Store([images], model.preprocess, device)
    return [accuracy(model, store), accuracy(model, store, through(parse_method("bandpass")))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("run", help="the folder of the study's BandPass run")
    folder = parser.parse_args().run
    rows = [[target, *(percent([share]) for share in accuracies(folder, target))] for target in TARGETS]
    print_table(["Test set", "As they are", "Half filtered"], rows)
