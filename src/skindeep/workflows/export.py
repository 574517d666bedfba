"""`export`: a model as one ONNX or `.pt2` file, with its preprocessing and class names inside."""

import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import nn

from skindeep.core.errors import InputError, blame_input, brief, import_extra, require
from skindeep.core.folders import PathLike, atomic, read_result
from skindeep.core.hardware import seeded
from skindeep.core.messages import warn
from skindeep.core.options import Classes, ModelOptions, Numbers, Size, bundle
from skindeep.core.results import Result
from skindeep.models.classifier import Classifier, borrowed
from skindeep.models.exported import METADATA_KEY, export_description
from skindeep.models.load import WEIGHTS_FILE, Model, load_model, require_head
from skindeep.models.preprocessing import parse_size
from skindeep.models.weights import split_source
from skindeep.report.shipping import stored_objection

_CPU = torch.device("cpu")


def export(
    model: Model | Result,
    out: PathLike,
    *,
    anyway: bool = False,
    weights: PathLike | None = None,
    size: Size | None = None,
    mean: Numbers | None = None,
    std: Numbers | None = None,
    classes: Classes | None = None,
    resize: int | None = None,
    bgr: bool | None = None,
    output: str | None = None,
) -> Path:
    """Write a model as one file, and return its path.

    The graph takes RGB floats in [0, 1], shaped (N, C, H, W), and gives logits. Normalization is inside it.

    Args:
        model: A run folder, a result of `train` or `harden`, or any trained model.
        out: The file to write, ending in .onnx or .pt2. It must not exist yet.
        anyway: Export a model that `harden` did not recommend.
        weights: A state dict or safetensors file to load into the model.
        size: The model's input size, as N or (H, W).
        mean: Subtracted from pixels in [0, 1], red first.
        std: Divides them next.
        classes: The class names in output order, or a file of them.
        resize: Resize the shorter side to this, then crop the center.
        bgr: Whether the model takes blue first.
        output: Which of the model's outputs holds the scores.

    Example:
        >>> import skindeep, tempfile, torch
        >>> model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 8 * 8, 2))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     skindeep.export(model, f"{folder}/model.pt2", size=8, classes=["cat", "dog"]).name
        'model.pt2'
    """
    options = bundle(ModelOptions, locals())
    path = Path(out).expanduser()
    require(path.suffix in (".onnx", ".pt2"), f"--out must end in .onnx or .pt2, found {path}.")
    _require_absent(path)
    source = _source(model)
    if not anyway and (objection := _objection(source, weights)):
        raise InputError(f"{objection} To export this one all the same, add --anyway (in Python, anyway=True).")

    def shape() -> tuple[int, ...]:
        require(options.size is not None, "The model does not state the size of its images. Give size=N or (H, W).")
        return (3, *parse_size(options.size or ()))

    with borrowed(source), seeded(0), redirect_stdout(sys.stderr):
        classifier = load_model(source, options, _CPU, shape).in_layout(torch.contiguous_format)
        require(classifier.architecture["kind"] != "export", f"{classifier.name} is an export already.")
        require_head(classifier)
        path.parent.mkdir(parents=True, exist_ok=True)
        # Under its final name, by which a large ONNX graph refers to the file with its weights.
        with TemporaryDirectory(prefix=".partial-", dir=path.parent) as scratch:
            draft = Path(scratch) / path.name
            _write(classifier, draft)
            _require_same_answers(classifier, draft)
            _publish(draft, path)
    return path


def _source(model: Model | Result) -> Model:
    if isinstance(model, Result):
        trained = getattr(model, "model", None)
        require(isinstance(trained, nn.Module), "Only a result of train or harden holds a model to export.")
        assert isinstance(trained, nn.Module)
        return trained
    if isinstance(model, os.PathLike):
        folder = Path(model).expanduser()
        read_result(folder, "run")
        return folder.absolute()
    return model


def _objection(source: Model, weights: PathLike | None) -> str | None:
    if weights:
        file = split_source(weights)[0]
        return stored_objection(file.parent) if file.name == WEIGHTS_FILE else None
    if isinstance(source, nn.Module):
        return source.not_recommended if isinstance(source, Classifier) else None
    return stored_objection(Path(source).expanduser()) if isinstance(source, str | os.PathLike) else None


def _require_absent(path: Path) -> None:
    require(not path.exists(), f"{path} exists. Nothing was overwritten: delete it, or choose another --out.")


def _write(classifier: Classifier, path: Path) -> None:
    description = export_description(classifier)
    example, shapes = (torch.zeros(2, *classifier.preprocess.shape),), ({0: torch.export.Dim.AUTO},)
    with blame_input(f"torch cannot export {classifier.name}"):
        program = torch.export.export(classifier, example, dynamic_shapes=shapes)
    if not program.range_constraints:
        warn("The model's code fixes the batch size, so the export takes two images at a time. Avoid len(x) there.")

    # torch notes on each node the lines that made it, with their paths on this machine.
    if path.suffix == ".pt2":
        for part in program.graph_module.modules():
            for node in part.graph.nodes if isinstance(part, torch.fx.GraphModule) else ():
                node.meta.pop("stack_trace", None)
        torch.export.save(program, path, extra_files={METADATA_KEY: description})
        return
    import_extra("onnxscript", "onnx")
    try:
        graph = torch.onnx.export(program, input_names=["images"], output_names=["logits"], verbose=False)
    except Exception as error:
        raise InputError(f"ONNX cannot express {classifier.name}. Export it as .pt2 ({brief(_root(error))})") from error
    assert graph is not None
    import_extra("onnx_ir.passes.common", "onnx").ClearMetadataAndDocStringPass()(graph.model)
    graph.model.metadata_props[METADATA_KEY] = description
    graph.save(path, external_data=False)


def _root(error: BaseException) -> BaseException:
    """torch wraps the cause in a page of advice, in a terminal's colors."""
    return _root(error.__cause__) if error.__cause__ else error


def _require_same_answers(classifier: Classifier, path: Path) -> None:
    images = torch.rand(3, *classifier.preprocess.shape, generator=torch.Generator().manual_seed(0))
    exported = load_model(path.absolute(), ModelOptions(), _CPU, tuple)
    with torch.no_grad():
        # In logarithms, since among many classes every probability is small; runtimes round the tiniest ones apart.
        expected, found = (model(images).log_softmax(1).clamp(min=-10) for model in (classifier, exported))
    require(
        torch.allclose(found, expected, atol=1e-2),
        "The export answers differently from the model, so it was not written. Is it random in evaluation mode?",
    )


def _publish(draft: Path, path: Path) -> None:
    """Past 1.5 GB, torch writes ONNX weights to a second file. The graph comes last, so it never lacks them."""
    companions = [file for file in draft.parent.iterdir() if file != draft]
    for file in companions:
        _require_absent(path.with_name(file.name))
    for file in (*companions, draft):
        with atomic(path.with_name(file.name)) as scratch:
            file.replace(scratch)
    for file in companions:
        warn(f"The weights are too large for one ONNX file. Keep {file.name} beside {path.name}, under that name.")
