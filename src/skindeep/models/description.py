"""What travels with the weights, in a run folder and in an export."""

from dataclasses import asdict, replace

from skindeep.core.folders import FORMATS, Json, check_format
from skindeep.core.preprocess import SIXTEEN_BITS, Preprocess
from skindeep.core.specs import build
from skindeep.models.classifier import Classifier, History, Loaded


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
    preprocess = build(Preprocess, description["preprocessing"], "the stored preprocessing")
    if description["format"] < 2:  # deep images were divided by 65535 then
        preprocess = replace(preprocess, levels=SIXTEEN_BITS)
    return replace(
        loaded,
        preprocess=preprocess,
        history=build(History, description["history"], "the stored history"),
        classes=description["classes"],
        task=description.get("task", "single-label"),
        output=description.get("output"),
        trained=True,
        headless=False,
    )
