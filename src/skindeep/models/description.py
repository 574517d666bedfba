"""What travels with the weights, in a run folder and in an export."""

import io
from dataclasses import asdict, replace

import numpy as np

from skindeep.core.folders import FORMATS, Json, check_format
from skindeep.core.preprocess import Preprocess
from skindeep.core.specs import build
from skindeep.models.classifier import Classifier, Hashes, History, Loaded


def describe(classifier: Classifier, kind: str = "run") -> Json:
    return {
        "format": FORMATS[kind],
        "preprocessing": classifier.preprocess.describe(),
        "classes": classifier.classes,
        "history": asdict(classifier.history),
        "task": classifier.task,
        "output": classifier.behavior.output,
    }


def restore(loaded: Loaded, description: Json, kind: str = "run") -> Loaded:
    check_format(kind, description["format"], "The model")
    return replace(
        loaded,
        preprocess=build(Preprocess, description["preprocessing"], "the stored preprocessing"),
        history=build(History, description["history"], "the stored history"),
        classes=description["classes"],
        task=description.get("task", "single-label"),
        output=description.get("output"),
        trained=True,
        headless=False,
    )


def pack_hashes(hashes: Hashes) -> bytes:
    np.save(file := io.BytesIO(), hashes, allow_pickle=False)
    return file.getvalue()


def unpack_hashes(packed: bytes) -> Hashes:
    return np.load(io.BytesIO(packed), allow_pickle=False)
