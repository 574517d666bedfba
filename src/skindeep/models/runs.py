"""A trained model in its run folder."""

import io
from dataclasses import replace
from pathlib import Path

import numpy as np

from skindeep.core.errors import InputError, blame_input, require
from skindeep.core.folders import Json, read_result, read_subjects, write_file
from skindeep.core.pseudonyms import TrainingSubjects
from skindeep.models import architectures, hf, hubs
from skindeep.models.classifier import Classifier, Hashes, Loaded
from skindeep.models.description import restore
from skindeep.models.user_code import from_file
from skindeep.models.weights import load_weights, save_weights

WEIGHTS_FILE = "model.safetensors"
HASHES_FILE = "training-hashes.npy"


def save_run(classifier: Classifier, folder: Path) -> None:
    """All of the model but `run.json`, which its writer adds last."""
    for name, source in classifier.code.items():
        write_file(folder / name, source)
    if classifier.training_hashes is not None:
        np.save(packed := io.BytesIO(), classifier.training_hashes, allow_pickle=False)
        write_file(folder / HASHES_FILE, packed.getvalue())
    save_weights(classifier.network, folder / WEIGHTS_FILE)


def hashes_beside(weights: Path) -> Hashes | None:
    """Those of the run that these weights lie in, if they do."""
    path = weights.with_name(HASHES_FILE)
    if weights.name != WEIGHTS_FILE or not path.is_file():
        return None
    with blame_input(f"Cannot read {path}"):
        return np.load(path, allow_pickle=False)


def subjects_beside(weights: Path) -> TrainingSubjects | None:
    """As `hashes_beside`. The runs within a hardening share its file."""
    folder = weights.absolute().parent
    stored = read_subjects(folder) or ((folder.parent / "harden.json").is_file() and read_subjects(folder.parent))
    return TrainingSubjects.from_json(stored) if stored and weights.name == WEIGHTS_FILE else None


def with_run_beside(loaded: Loaded, weights: Path) -> Loaded:
    """Weights that lie in a run bring its preprocessing, classes and history, as the run itself does."""
    if weights.name == WEIGHTS_FILE and weights.with_name("run.json").is_file():
        with blame_input(f"Cannot open the run in {weights.parent}"):
            loaded = replace(restore(loaded, read_result(weights.parent, "run")), unknown_normalization=None)
    return replace(loaded, training_hashes=hashes_beside(weights), training_subjects=subjects_beside(weights))


def from_run(folder: Path, from_scratch: bool) -> Loaded:
    is_from_transformers = not (folder / "run.json").is_file() and any(
        (folder / f"{kind}config.json").is_file() for kind in ("", "adapter_")
    )
    require(not is_from_transformers, f"For a transformers folder, write hf:{folder}")
    run = read_result(folder, "run")
    require(run.get("finished"), f"The run in {folder} is unfinished. Repeat its command to resume it.")
    with blame_input(f"Cannot open the run in {folder}"):
        loaded = restore(_rebuild(run, folder, from_scratch), run)
        if not from_scratch:
            load_weights(loaded.network, folder / WEIGHTS_FILE)
            loaded.training_hashes = hashes_beside(folder / WEIGHTS_FILE)
            loaded.training_subjects = subjects_beside(folder / WEIGHTS_FILE)
        return loaded


def _rebuild(run: Json, folder: Path, from_scratch: bool) -> Loaded:
    architecture = run["architecture"]
    kind = architecture["kind"]
    if kind == "file":
        return from_file(folder / Path(architecture["file"]).name, architecture["factory"], from_scratch=from_scratch)
    if kind in ("hf", "zero-shot"):
        return hf.from_architecture(architecture)
    if kind == "timm":
        return hubs.from_timm_architecture(architecture)
    if kind == "torchvision":
        return hubs.from_torchvision(architecture["name"], False, tuple(run["preprocessing"]["size"]))
    if kind == "built-in" and (loaded := architectures.built_in(architecture["name"])):
        return loaded
    raise InputError(
        f"The run in {folder} was trained from a Python module, whose code it does not hold. "
        f"Pass that module, or FILE.py:FACTORY, with --weights {folder / WEIGHTS_FILE}"
    )
