"""ONNX and `.pt2` files. Ours carry their preprocessing and class names; others give at least their input shape."""

import hashlib
import json
import sys
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from skindeep.core.errors import blame_input, import_extra, require
from skindeep.core.preprocess import Preprocess
from skindeep.models.classifier import Loaded, scores_in
from skindeep.models.description import restore

METADATA_KEY = "skindeep"


class Frozen(nn.Module):
    """A graph that only predicts. It may have a fixed batch size, and want its channels last."""

    def __init__(self, run: Callable[[Tensor], Any], shape: Sequence[Any], largest_batch: int = sys.maxsize) -> None:
        super().__init__()
        require(len(shape) == 4, f"The model must take a batch of images, but its input has the shape {list(shape)}.")
        # Symbolic sizes become None.
        self.batch, *rest = (side if isinstance(side, int) and side > 0 else None for side in shape)
        self.wants_channels_last = rest[2] in (1, 3) and rest[0] not in (1, 3)
        self.channels, *self.size = [rest[2], *rest[:2]] if self.wants_channels_last else rest
        self.run, self.largest_batch = run, largest_batch

    def forward(self, inputs: Tensor) -> Any:
        inputs = (inputs.permute(0, 2, 3, 1) if self.wants_channels_last else inputs).contiguous()
        # An export with a free batch size may still assume that it is not 1.
        size = self.batch or min(max(2, len(inputs)), self.largest_batch)
        padded = torch.cat([inputs, inputs[-1:].expand(-len(inputs) % size, -1, -1, -1)])
        return torch.cat([self.run(part) for part in padded.split(size)])[: len(inputs)]


def _loaded(path: Path, network: Frozen, metadata: str | None) -> Loaded:
    with path.open("rb") as file:
        loaded = Loaded(network, {"kind": "export", "sha256": hashlib.file_digest(file, "sha256").hexdigest()})
    if metadata:
        loaded.architecture["normalizes"] = True
        return restore(loaded, json.loads(metadata))
    size = tuple(side for side in network.size if side)
    loaded.preprocess = Preprocess(size if len(size) == 2 else (), network.channels or 3)
    return loaded


def from_onnx(path: Path, device: torch.device) -> Loaded:
    runtime = import_extra("onnxruntime", "onnx")
    runtime.disable_telemetry_events()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # or it fights torch for the cores
    on_gpu = device.type == "cuda" and "CUDAExecutionProvider" in runtime.get_available_providers()
    with blame_input(f"Cannot read {path} as an ONNX model"):
        session = runtime.InferenceSession(path, options, ["CUDAExecutionProvider"] * on_gpu + ["CPUExecutionProvider"])
        inputs, outputs = session.get_inputs(), [output.name for output in session.get_outputs()]
        dtypes = {"tensor(float)": torch.float32, "tensor(float16)": torch.float16, "tensor(double)": torch.float64}
        require(len(inputs) == 1 and inputs[0].type in dtypes, f"{path} must take one input, a batch of float images.")

        def run(batch: Tensor) -> Tensor:
            feed = {inputs[0].name: batch.to("cpu", dtypes[inputs[0].type]).numpy()}
            return torch.from_numpy(session.run(["logits"] if "logits" in outputs else outputs[:1], feed)[0]).to(
                batch.device
            )

        metadata = session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
        return _loaded(path, Frozen(run, inputs[0].shape), metadata)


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
        require(len(names) == 1, f"{path} must take one input, a batch of float images.")
        example = next(node.meta["val"] for node in program.graph.nodes if node.name == names[0])
        module = move_to_device_pass(program, device).module()

        def run(batch: Tensor) -> Tensor:
            return scores_in(module(batch.to(example.dtype)))

        batch = example.shape[0]
        bounds = None if isinstance(batch, int) else program.range_constraints.get(batch.node.expr)
        largest_batch = int(min(bounds.upper, sys.maxsize)) if bounds else sys.maxsize
        return _loaded(path, Frozen(run, example.shape, largest_batch), extra[METADATA_KEY])
