"""The arguments and flags that several commands share."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from skindeep.core.options import bundle

_MODEL, _COMPUTE = "For a model that does not carry these", "Computing"

Model = Annotated[
    str,
    Argument(
        metavar="MODEL",
        help="A run folder, digits, preact-resnetN, timm:NAME, torchvision:NAME, hf:NAME, "
        "FILE.py:FACTORY, FILE.onnx or FILE.pt2.",
    ),
]
Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A folder of class folders, Parquet files, a CSV manifest, .npz or .mat arrays, "
        "or torchvision:NAME:SPLIT.",
    ),
]
Out = Annotated[Path, Option(metavar="DIR", help="The folder for the results.")]
Probes = Annotated[
    list[str] | None,
    Option(
        "--probe",
        metavar="SPEC",
        help="Such as radial:r=11, random, sweep, reliance, heatmap, shape-bias, noise, jpeg, or your own "
        "FILE.py:FUNCTION. Repeatable.",
    ),
]
Shifts = Annotated[
    list[str] | None, Option("--shift", metavar="NAME=DATA", help="Images from another domain. Repeatable.")
]
Rules = Annotated[
    list[str] | None, Option("--require", metavar="RULE", help="Exit with status 3 unless it holds, as in 'gap<=0.1'.")
]
Limit = Annotated[int | None, Option(metavar="N", help="Audit a seeded sample of N images of each set.")]
Teacher = Annotated[
    str | None,
    Option(
        metavar="MODEL|none", help="The frozen model that finds objects, marks and slices. By default a small DINOv2."
    ),
]
Groups = Annotated[
    list[str] | None, Option("--group", metavar="COLUMN", help="A column such as the site or scanner. Repeatable.")
]
Subject = Annotated[str | None, Option(metavar="COLUMN", help="Rows with one value show one patient, plant or part.")]
Seed = Annotated[int | None, Option(metavar="N", help="0 by default.", rich_help_panel=_COMPUTE)]
Keep = Annotated[
    list[str] | None,
    Option("--keep", metavar="CUE", help="This cue is real evidence: measure it, but as no finding. Repeatable."),
]
Device = Annotated[
    str | None, Option(help="cpu, cuda, cuda:1 or mps. By default the best present.", rich_help_panel=_COMPUTE)
]
Precision = Annotated[str | None, Option(help="auto, fp32, bf16 or fp16.", rich_help_panel=_COMPUTE)]
Size = Annotated[str | None, Option(metavar="N|HxW", help="Resize the whole image to this.", rich_help_panel=_MODEL)]


def _flag(kind: object, metavar: str, text: str, panel: str | None = None) -> object:
    return Annotated[kind, Option(metavar=metavar, help=text, rich_help_panel=panel)]


# The flag of each field of the bundles in core/options.py.
_FLAGS = {
    "groups": Groups,
    "subject": Subject,
    "seed": Seed,
    "device": Device,
    "batch_size": _flag(int | None, "N", "Images at a time.", _COMPUTE),
    "precision": Precision,
    "method": _flag(str | None, "SPEC", "randconv by default; erm is plain training. Join methods with +."),
    "steps": _flag(int | None, "N", "The number of training steps."),
    "epochs": _flag(float | None, "N", "The number of passes over the data."),
    "lr": _flag(float | None, "RATE", "The learning rate."),
    "config": _flag(Path | None, "FILE.toml", "Further training settings. Flags win over it."),
    "unlabelled": _flag(str | None, "DATA", "Images from where the model will work. A flat folder will do."),
    "teacher": _flag(
        str | None, "MODEL|none", "A frozen pretrained model that guides the training. harden has a default."
    ),
    "weights": _flag(Path | None, "FILE", "A state dict or safetensors file; FILE#key=NAME picks one.", _MODEL),
    "size": Size,
    "resize": _flag(int | None, "N", "Resize the shorter side to this, then crop the center.", _MODEL),
    "mean": _flag(str | None, "A,B,C", "Subtracted from pixels in 0 to 1; red first.", _MODEL),
    "std": _flag(str | None, "A,B,C", "Divides them next.", _MODEL),
    "bgr": Annotated[bool | None, Option("--bgr", help="The model takes blue first.", rich_help_panel=_MODEL)],
    "output": _flag(str | None, "NAME", "Which of the model's outputs holds the scores.", _MODEL),
    "classes": _flag(Path | None, "FILE", "Class names in output order: one per line, or JSON.", _MODEL),
    "from_scratch": Annotated[bool, Option("--from-scratch", help="Start from random weights.")],
}


def as_flags(without: Collection[str] = ()) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Offer each field of a command's bundles as a flag of its own."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        parameters = inspect.signature(command).parameters
        bundles: dict[str, Any] = {name: p.annotation for name, p in parameters.items() if is_dataclass(p.annotation)}

        @wraps(command)
        def call(**given: Any) -> None:
            own = {name: given[name] for name in parameters if name not in bundles}
            command(**own, **{name: bundle(kind, given) for name, kind in bundles.items()})

        flags = [p for name, p in parameters.items() if name not in bundles] + [
            inspect.Parameter(
                key.name, inspect.Parameter.KEYWORD_ONLY, default=key.default, annotation=_FLAGS[key.name]
            )
            for kind in bundles.values()
            for key in fields(kind)
            if key.name not in without
        ]
        call.__signature__ = inspect.Signature(flags)  # type: ignore[attr-defined]
        call.__annotations__ = {flag.name: flag.annotation for flag in flags}
        return call

    return decorate
