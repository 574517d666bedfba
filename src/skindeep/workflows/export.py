"""`export`: a run as one ONNX or `.pt2` file, with its preprocessing and class names inside."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path

import torch

from skindeep.core.errors import blame_input, import_extra, require
from skindeep.core.folders import PathLike, atomic, read_result
from skindeep.core.messages import warn
from skindeep.core.options import ModelOptions
from skindeep.models.classifier import Classifier
from skindeep.models.description import describe
from skindeep.models.exported import METADATA_KEY
from skindeep.models.load import load_model


def export(run: PathLike, out: PathLike) -> Path:
    """The graph takes floats in [0, 1], shaped (N, C, H, W), and gives logits. Normalization is inside it."""
    path, folder = Path(out).expanduser(), Path(run).expanduser()
    require(path.suffix in (".onnx", ".pt2"), f"--out must end in .onnx or .pt2, found {path}.")
    require(not path.exists(), f"{path} exists. Nothing was overwritten: delete it, or choose another --out.")
    read_result(folder, "run")
    classifier = _open(folder)
    classifier.set_layout(torch.contiguous_format)
    description = describe(classifier)
    description["preprocessing"] |= {"mean": [0.0], "std": [1.0]}
    example, shapes = (torch.zeros(2, *classifier.preprocess.shape),), ({0: torch.export.Dim.AUTO},)

    with atomic(path) as scratch, redirect_stdout(sys.stderr):
        with blame_input(f"torch cannot export the model in {folder}"):
            program = torch.export.export(classifier, example, dynamic_shapes=shapes)
        if not program.range_constraints:
            warn("The model's code fixes the batch size, so the export takes two images at a time. Avoid len(x) there.")
        if path.suffix == ".pt2":
            torch.export.save(program, scratch, extra_files={METADATA_KEY: json.dumps(description)})
        else:
            import_extra("onnxscript", "onnx")
            with blame_input(f"ONNX cannot express the model in {folder}. Export it as .pt2"):
                graph = torch.onnx.export(program, input_names=["images"], output_names=["logits"], verbose=False)
                assert graph is not None
            graph.model.metadata_props[METADATA_KEY] = json.dumps(description)
            graph.save(scratch, external_data=False)
        _require_same_answers(classifier, scratch)
    return path


def _open(path: Path) -> Classifier:
    return load_model(path.absolute(), ModelOptions(), torch.device("cpu"), tuple)


def _require_same_answers(classifier: Classifier, path: Path) -> None:
    images = torch.rand(3, *classifier.preprocess.shape, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        # In logarithms, since among many classes every probability is small; runtimes round the tiniest ones apart.
        expected, found = (model(images).log_softmax(1).clamp(min=-10) for model in (classifier, _open(path)))
    require(
        torch.allclose(found, expected, atol=1e-2),
        "The export answers differently from the run, so it was not written. Is the model random in evaluation mode?",
    )
