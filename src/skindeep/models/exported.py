"""ONNX and `.pt2` files. Ours carry their preprocessing and class names; others give at least their input shape."""

import hashlib
import json
import sys
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from skindeep.core.errors import blame_input, import_extra, require
from skindeep.core.messages import warn
from skindeep.core.preprocess import Preprocess
from skindeep.models.classifier import Classifier, Loaded
from skindeep.models.description import describe, restore
from skindeep.models.onnx_metadata import with_metadata
from skindeep.models.outputs import named_outputs

METADATA_KEY = "skindeep"
_ONNX_FLOATS = {"tensor(float)": torch.float32, "tensor(float16)": torch.float16, "tensor(double)": torch.float64}
_ONNX_INPUTS = _ONNX_FLOATS | {"tensor(uint8)": torch.uint8}
_ONE_INPUT = "{} must take one input, a batch of images as floats or bytes."


class ExportedGraph(nn.Module):
    """It only predicts. It may have a fixed batch size, want its channels last, or take bytes."""

    def __init__(
        self,
        run: Callable[[Tensor], object],
        shape: Sequence[object],
        dtype: torch.dtype,
        largest_batch: int = sys.maxsize,
    ) -> None:
        super().__init__()
        require(len(shape) == 4, f"The model must take a batch of images, but its input has the shape {list(shape)}.")
        # Symbolic sizes become None.
        self.batch, *rest = (side if isinstance(side, int) and side > 0 else None for side in shape)
        self.wants_channels_last = rest[2] in (1, 3) and rest[0] not in (1, 3)
        self.channels, *self.size = [rest[2], *rest[:2]] if self.wants_channels_last else rest
        self.run, self.dtype, self.largest_batch = run, dtype, largest_batch

    def forward(self, inputs: Tensor) -> dict[str, Tensor]:
        if self.dtype == torch.uint8:
            inputs = (inputs * 255).round().clamp(0, 255)
        inputs = (inputs.permute(0, 2, 3, 1) if self.wants_channels_last else inputs).to(self.dtype).contiguous()
        # An export with a free batch size may still assume that it is not 1.
        size = self.batch or min(max(2, len(inputs)), self.largest_batch)
        padded = torch.cat([inputs, inputs[-1:].expand(-len(inputs) % size, -1, -1, -1)])
        parts = [self._outputs(part) for part in padded.split(size)]
        return {name: torch.cat([part[name] for part in parts])[: len(inputs)] for name in parts[0]}

    def _outputs(self, batch: Tensor) -> dict[str, Tensor]:
        """Those with a row for each image."""
        tensors = {name: value for name, value in named_outputs(self.run(batch)).items() if isinstance(value, Tensor)}
        if len(batch) == 1:  # a `squeeze` may have taken the batch away
            tensors = {name: value.reshape(1, -1) if value.ndim < 2 else value for name, value in tensors.items()}
        return {name: value for name, value in tensors.items() if value.shape[:1] == batch.shape[:1]}


def export_description(classifier: Classifier) -> str:
    """What an export stores under `METADATA_KEY`. Its graph normalizes, and has only one output.

    An export is shipped, so it holds nothing by which a training image or subject could be recognized.
    """
    stored = describe(classifier, "export")
    stored.update(preprocessing=classifier.preprocess.geometry_only().describe(), output=None)
    return json.dumps(stored)


def _loaded(path: Path, graph: ExportedGraph, description: str | None) -> Loaded:
    with path.open("rb") as file:
        loaded = Loaded(graph, {"kind": "export", "sha256": hashlib.file_digest(file, "sha256").hexdigest()})
    if graph.dtype == torch.uint8:
        loaded.architecture["takes_bytes"] = True
    if description:
        loaded.architecture["normalizes"] = True
        return restore(loaded, json.loads(description), "export")
    size = tuple(side for side in graph.size if side)
    loaded.preprocess = Preprocess(size if len(size) == 2 else (), graph.channels or 3)
    return loaded


def from_onnx(path: Path, device: torch.device) -> Loaded:
    runtime = import_extra("onnxruntime", "onnx")
    runtime.disable_telemetry_events()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # or it fights torch for the cores
    providers: list[object] = ["CPUExecutionProvider"]
    if device.type == "cuda" and "CUDAExecutionProvider" in runtime.get_available_providers():
        # By default it rounds float32 to TF32's 10 bits.
        providers.insert(0, ("CUDAExecutionProvider", {"device_id": device.index or 0, "use_tf32": 0}))
    with blame_input(f"Cannot read {path} as an ONNX model"):
        session = runtime.InferenceSession(path, options, providers)
        session.disable_fallback()  # or it could move to the CPU in the middle of an audit
        inputs = session.get_inputs()
        require(len(inputs) == 1 and inputs[0].type in _ONNX_INPUTS, _ONE_INPUT.format(path))
        names = [output.name for output in session.get_outputs() if output.type in _ONNX_FLOATS]
        require(names, f"{path} must give a float score for each image and class, and none of its outputs is float.")

        def run(batch: Tensor) -> dict[str, Tensor]:
            values = session.run(names, {inputs[0].name: batch.cpu().numpy()})
            return {name: torch.from_numpy(value).to(batch.device) for name, value in zip(names, values, strict=True)}

        metadata = session.get_modelmeta().custom_metadata_map
        loaded = _loaded(
            path, ExportedGraph(run, inputs[0].shape, _ONNX_INPUTS[inputs[0].type]), metadata.get(METADATA_KEY)
        )
        # A provider that is installed may still fail to start, so the session is asked.
        if "CUDAExecutionProvider" not in session.get_providers():
            loaded.device = torch.device("cpu")
            if device.type == "cuda":
                loaded.warnings = (warn(f"{path.name} runs on the CPU. CUDA needs a working onnxruntime-gpu."),)
        return loaded if METADATA_KEY in metadata else with_metadata(loaded, metadata)


def from_pt2(path: Path, device: torch.device) -> Loaded:
    from torch.export.passes import move_to_device_pass

    with blame_input(f"Cannot read {path} as a model saved by torch.export.save"):
        # On any other file, torch would print a traceback of its own.
        with zipfile.ZipFile(path) as archive:
            is_export = any(name.endswith(("archive_format", "exported_program.json")) for name in archive.namelist())
        require(is_export, f"{path} was not saved by torch.export.save. For weights, use --weights.")
        extra = {METADATA_KEY: ""}
        program = torch.export.load(path, extra_files=extra)
        names = program.graph_signature.user_inputs
        require(len(names) == 1, _ONE_INPUT.format(path))
        example = next(node.meta["val"] for node in program.graph.nodes if node.name == names[0])
        require(example.dtype in (*_ONNX_INPUTS.values(), torch.bfloat16), _ONE_INPUT.format(path))
        # Not as a submodule: such a graph refuses `eval`.
        run = move_to_device_pass(program, device).module().__call__
        batch = example.shape[0]
        bounds = None if isinstance(batch, int) else program.range_constraints.get(batch.node.expr)
        largest_batch = int(min(bounds.upper, sys.maxsize)) if bounds else sys.maxsize
        return _loaded(path, ExportedGraph(run, example.shape, example.dtype, largest_batch), extra[METADATA_KEY])
