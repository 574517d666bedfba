"""What travels with the weights, in a run folder and in an export."""

from dataclasses import asdict
from typing import Any

from skindeep.core.folders import FORMATS, check_format
from skindeep.core.preprocess import Preprocess
from skindeep.core.specs import build
from skindeep.models.classifier import Classifier, History, Loaded


def describe(classifier: Classifier) -> dict[str, Any]:
    return {
        "format": FORMATS["run"],
        "preprocessing": asdict(classifier.preprocess),
        "classes": classifier.classes,
        "history": asdict(classifier.history),
    }


def restore(loaded: Loaded, description: dict[str, Any]) -> Loaded:
    check_format("run", description["format"], "The model")
    loaded.preprocess = build(Preprocess, description["preprocessing"], "the stored preprocessing")
    loaded.history = build(History, description["history"], "the stored history")
    loaded.classes, loaded.trained, loaded.headless = description["classes"], True, False
    return loaded
