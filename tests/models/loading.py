import torch

from skindeep.core.options import ModelOptions
from skindeep.models.load import load_model
from tests.data.pictures import SIZE


def load(model, to_train=False, shape=(3, *SIZE), seed=0, **options):
    return load_model(model, ModelOptions(**options), torch.device("cpu"), lambda: shape, seed, to_train)


def noise(classifier, count=3):
    return torch.rand(count, *classifier.preprocess.shape, generator=torch.Generator().manual_seed(1))
