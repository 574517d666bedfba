"""What a user waits for: each command from a shell and from Python, beside the bare network on the same images."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import onnxruntime
import torch

import skindeep
from benchmarks.speed import inputs
from benchmarks.speed.table import Row
from benchmarks.speed.timing import Bench, Timing
from skindeep.core.hardware import autocast, true_float32
from skindeep.core.options import ModelOptions
from skindeep.models.load import load_model
from skindeep.models.runtime import quick_precision
from skindeep.models.teacher import open_teacher

_NETWORK, _ZERO_SHOT, _SIDE, _BATCH = "timm:resnet18.tv_in1k", "hf:google/siglip-base-patch16-224", 224, 8
_folders = count()


@dataclass(frozen=True)
class Command:
    title: str
    name: str
    arguments: list[Any]
    flags: dict[str, Any] = field(default_factory=dict)
    bare: Timing | None = None
    suffix: str = ""  # of what it writes, if that is a file

    def from_python(self, out: Path) -> None:
        keywords = {"probes" if key == "probe" else key: value for key, value in self.flags.items()}
        getattr(skindeep, self.name)(*self.arguments, out=out, **keywords)

    def from_a_shell(self, out: Path) -> None:
        words = [word for key, value in self.flags.items() for word in (f"--{key}", value) if word is not True]
        _skindeep(self.name, *self.arguments, *words, "--out", out)


def _skindeep(*words: object) -> None:
    subprocess.run([sys.executable, "-m", "skindeep", *map(str, words)], check=True, capture_output=True)


def _row(bench: Bench, command: Command) -> Row:
    def timed(call: Callable[[Path], None]) -> Timing:
        return Timing((bench.seconds(partial(call, bench.folder / f"out-{next(_folders)}{command.suffix}")),))

    return Row(command.title, timed(command.from_python), limit=command.bare, shell=timed(command.from_a_shell))


def _for_each_image(bench: Bench, network: Callable[[Any], object], side: int, precision: str = "fp32") -> Timing:
    images = torch.rand(_BATCH, 3, side, side, device=bench.device).contiguous(memory_format=torch.channels_last)
    with torch.no_grad(), true_float32(), autocast(bench.device, precision):
        return bench.race({"bare": lambda: network(images)}, 5)["bare"].scaled(1 / _BATCH)


def _loaded(bench: Bench, model: str | Path, **options: Any) -> torch.nn.Module:
    return load_model(model, ModelOptions(**options), bench.device, lambda: (3, _SIDE, _SIDE))


def start(bench: Bench) -> Iterator[Row]:
    times = bench.race({"help": partial(_skindeep, "--help")}, 5)
    yield Row("`--help`", None, shell=times["help"])


def commands(bench: Bench, large: bool = False) -> Iterator[Row]:
    """The model is a ResNet-18 at 224 pixels. A limit is one pass of the bare network over the images."""
    images = bench.pick(1000, 1000, 40) if large else bench.pick(100, 100, 20)
    photos, run = inputs.photos(bench.folder, images), bench.folder / f"run-{images}"
    skindeep.train(_NETWORK, inputs.thumbnails(bench.folder, 50, 10, 64), method="head", size=_SIDE, out=run)
    exported = skindeep.export(run, run.with_suffix(".onnx"))
    session = onnxruntime.InferenceSession(exported)
    teacher = open_teacher(None, (_SIDE, _SIDE), bench.device).classifier

    def onnx(batch: torch.Tensor) -> object:
        return session.run(None, {session.get_inputs()[0].name: batch.cpu().contiguous().numpy()})

    def one_pass(network: Callable[[Any], object], side: int = _SIDE, precision: str = "fp32") -> Timing:
        return _for_each_image(bench, network, side, precision).scaled(images)

    resnet, rounded = _loaded(bench, run), quick_precision("auto", bench.device)
    audit = skindeep.audit(run, photos, probes=["noise"], out=bench.folder / f"audit-{images}").out
    of_photos = [
        Command("`split`", "split", [photos]),
        Command("`scan`, against its teacher", "scan", [photos], {}, one_pass(teacher, teacher.preprocess.size[0])),
        Command("`audit` of a run", "audit", [run, photos], {}, one_pass(resnet)),
        Command("`audit` of an ONNX file", "audit", [exported, photos], {}, one_pass(onnx)),
        Command("`train --method head`", "train", [run, photos], {"method": "head"}, one_pass(resnet, _SIDE, rounded)),
        Command("`compare`", "compare", [audit, audit]),
    ]
    for command in of_photos:
        yield _row(bench, replace(command, title=f"{command.title}, {images:,} photos"))
    if not large:
        for suffix in (".onnx", ".pt2"):
            yield _row(bench, Command(f"`export` to {suffix}", "export", [run], suffix=suffix))


def large_models(bench: Bench, large: bool = False) -> Iterator[Row]:
    """SigLIP, as a zero-shot classifier and as the describer; and a hardening, which is slow for its training."""
    images = bench.pick(400, 1000, 40) if large else bench.pick(50, 100, 20)
    photos = inputs.photos(bench.folder, images)
    names = bench.folder / "classes.txt"
    names.write_text("cloud\nfog\nfoam\nice\nmarble\nmoss\nrust\nsand\nsmoke\nwool\n")
    siglip = _loaded(bench, _ZERO_SHOT, classes=names)
    twice = _for_each_image(bench, siglip, _SIDE).scaled(2 * images)
    run = bench.folder / f"small-run-{images}"
    skindeep.train(_NETWORK, inputs.thumbnails(bench.folder, 50, 10, 64), method="head", size=112, out=run)
    for command in (
        Command(
            f"zero-shot `audit --probe noise`, {images} photos",
            "audit",
            [_ZERO_SHOT, photos],
            {"probe": "noise", "classes": names},
            twice,
        ),
        Command(f"`audit --describe` at 112 pixels, {images} photos", "audit", [run, photos], {"describe": True}),
        Command(f"`harden --steps 20` at 112 pixels, {images} photos", "harden", [run, photos], {"steps": 20}),
    ):
        yield _row(bench, command)
