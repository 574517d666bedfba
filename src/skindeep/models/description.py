"""What travels with the weights, in a run folder and in an export."""

from dataclasses import asdict, replace

from skindeep.core.folders import FORMATS, Json, check_format
from skindeep.core.preprocess import Preprocess
from skindeep.core.specs import build
from skindeep.models.classifier import Classifier, History, Loaded

# What a description means where it lacks these keys.
_USUAL = {"task": "single-label", "output": None}


def describe(classifier: Classifier, kind: str = "run") -> Json:
    facts = {"task": classifier.task, "output": classifier.behavior.output}
    return {
        "format": FORMATS[kind],
        "preprocessing": classifier.preprocess.describe(),
        "classes": classifier.classes,
        "history": asdict(classifier.history),
        **{key: value for key, value in facts.items() if value != _USUAL[key]},
    }


def restore(loaded: Loaded, description: Json, kind: str = "run") -> Loaded:
    check_format(kind, description["format"], "The model")
    description = _USUAL | description
    return replace(
        loaded,
        preprocess=build(Preprocess, description["preprocessing"], "the stored preprocessing"),
        history=build(History, description["history"], "the stored history"),
        classes=description["classes"],
        task=description["task"],
        output=description["output"],
        trained=True,
        headless=False,
    )
