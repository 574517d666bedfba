"""The arguments and flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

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
        help="radial, random, sweep, reliance, heatmap, shape-bias, noise or jpeg, as in radial:r=11. Repeatable.",
    ),
]
Shifts = Annotated[
    list[str] | None, Option("--shift", metavar="NAME=DATA", help="Images from another domain. Repeatable.")
]
Rules = Annotated[
    list[str] | None, Option("--require", metavar="RULE", help="Exit with status 3 unless it holds, as in 'gap<=0.1'.")
]
Limit = Annotated[int | None, Option(metavar="N", help="Audit a seeded sample of N images of each set.")]
Steps = Annotated[int | None, Option(metavar="N", help="The number of training steps.")]
Config = Annotated[Path | None, Option(metavar="FILE.toml", help="Further training settings. Flags win over it.")]
Seed = Annotated[int | None, Option(metavar="N", help="0 by default.", rich_help_panel=_COMPUTE)]
Device = Annotated[
    str | None, Option(help="cpu, cuda, cuda:1 or mps. By default the best present.", rich_help_panel=_COMPUTE)
]
BatchSize = Annotated[int | None, Option(metavar="N", help="Images at a time.", rich_help_panel=_COMPUTE)]
Rate = Annotated[float | None, Option("--lr", help="The learning rate.", rich_help_panel=_COMPUTE)]
Precision = Annotated[str | None, Option(help="auto, fp32, bf16 or fp16.", rich_help_panel=_COMPUTE)]
Weights = Annotated[
    Path | None, Option(metavar="FILE", help="A state dict or safetensors file.", rich_help_panel=_MODEL)
]
Size = Annotated[str | None, Option(metavar="N|HxW", help="Resize the whole image to this.", rich_help_panel=_MODEL)]
Mean = Annotated[str | None, Option(metavar="A,B,C", help="Subtracted from pixels in 0 to 1.", rich_help_panel=_MODEL)]
Std = Annotated[str | None, Option(metavar="A,B,C", help="Divides them next.", rich_help_panel=_MODEL)]
Classes = Annotated[
    Path | None,
    Option(metavar="FILE", help="Class names in output order: one per line, or JSON.", rich_help_panel=_MODEL),
]
