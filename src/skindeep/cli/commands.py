"""The commands. Each imports its workflow only when it runs, so that `--help` does not wait for torch."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from skindeep.cli import options as o
from skindeep.cli.harden import harden
from skindeep.cli.output import finish
from skindeep.cli.scan import scan
from skindeep.cli.split import split
from skindeep.core.messages import printable
from skindeep.core.options import Columns, Computing, ModelOptions, TrainingOptions, keywords_of
from skindeep.core.specs import parse_pairs
from skindeep.core.version import __version__

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _given(**flags: Any) -> Any:
    return {name: value for name, value in flags.items() if value is not None}


def _keep_freed_memory() -> None:
    """The process is the command's own, so it may tune the allocator. The library does not."""
    from skindeep.core.hardware import keep_freed_memory

    keep_freed_memory()


def _show_version(asked: bool) -> None:
    if asked:
        print(f"skindeep {__version__}")
        raise typer.Exit


@app.callback()
def skindeep(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Find the shortcuts that an image classifier takes, train them out, and prove the gain."""


@app.command()
def demo(
    out: o.Out = Path("skindeep-demo"), seed: o.Seed = None, device: o.Device = None, precision: o.Precision = None
) -> None:
    """Train a model on generated digits, see why it falls at two new sites, and mend it."""
    from skindeep.demo.command import NOTICE, demo

    _keep_freed_memory()
    result = demo(out, **_given(seed=seed, device=device, precision=precision))
    print(NOTICE, end="\n\n")
    finish(result)


app.command()(scan)
app.command()(split)


@app.command()
@o.as_flags(without={"from_scratch"})
def audit(
    model: o.Model,
    data: o.Data,
    out: o.Out,
    probes: o.Probes = None,
    shifts: o.Shifts = None,
    keep: o.Keep = None,
    limit: o.Limit = None,
    rules: o.Rules = None,
    threshold: Annotated[
        float | None, Option(metavar="P", help="With two classes, choose the second from this probability on.")
    ] = None,
    finding: Annotated[
        str | None, Option(metavar="NAME", help="Audit one output of a multi-label model, as yes or no.")
    ] = None,
    teacher: o.Teacher = None,
    describe: Annotated[
        bool, Option("--describe", help="Put slices and flagged cues into words, with SigLIP.")
    ] = False,
    phrases: Annotated[
        Path | None, Option(metavar="FILE", help="Your own words for --describe, one phrase on each line.")
    ] = None,
    *,
    columns: Columns,
    computing: Computing,
    options: ModelOptions,
) -> None:
    """Measure what a model leans on. Without --probe: radial, random, sweep and reliance."""
    from skindeep.workflows.audit import audit

    asked = _given(probes=probes or None, shifts=parse_pairs(shifts or [], "--shift"), limit=limit, require=rules)
    asked |= _given(
        threshold=threshold, finding=finding, teacher=teacher, describe=describe, phrases=phrases, keep=keep
    )
    _keep_freed_memory()
    finish(audit(model, data, out=out, **keywords_of(columns, computing, options), **asked))


@app.command()
@o.as_flags()
def train(
    model: o.Model,
    data: o.Data,
    out: o.Out,
    val: Annotated[str | None, Option(metavar="DATA", help="Keep the weights that do best on these images.")] = None,
    *,
    columns: Columns,
    training: TrainingOptions,
    options: ModelOptions,
) -> None:
    """Train or fine-tune a model. The same command resumes a stopped run."""
    from skindeep.workflows.train import train

    _keep_freed_memory()
    result = train(model, data, out=out, val=val, **keywords_of(columns, training, options))
    if os.environ.get("RANK", "0") == "0":
        print(result, printable(f"Run: {out}"), sep="\n")


@app.command()
def compare(
    audits: Annotated[list[Path], Argument(metavar="AUDIT_DIR...", help="Two or more audits of the same images.")],
    out: o.Out,
    rules: o.Rules = None,
) -> None:
    """Put audits side by side, and rank them. Differences are each minus the first, with paired intervals."""
    from skindeep.workflows.compare import compare

    finish(compare(audits, out=out, require=rules or ()))


app.command()(harden)


@app.command()
def study(
    name: Annotated[
        str,
        Argument(
            metavar="NAME|FILE.toml",
            help="digits, digits-ablation, fourier-cifar10, fourier-svhn, pacs, pacs-transfer, or your own grid.",
        ),
    ],
    out: o.Out,
    data: Annotated[
        list[str] | None, Option(metavar="NAME=DATA", help="Where one of the study's data sets is.")
    ] = None,
    scale: Annotated[
        str | None,
        Option(
            metavar="paper|small|fitted",
            help="The published recipe; by default one for two cores; or, for fourier-cifar10, a small network on all "
            "the data.",
        ),
    ] = None,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Spread the runs over a Ray cluster; local starts one here.")
    ] = None,
    device: o.Device = None,
    precision: o.Precision = None,
) -> None:
    """Run a grid of training sets, methods, seeds and test sets. The same command resumes it."""
    from skindeep.studies.run import study

    flags = _given(scale=scale, ray=ray, device=device, precision=precision)
    _keep_freed_memory()
    result = study(name, out, data=parse_pairs(data or [], "--data"), **flags)
    finish(result)
    if result.to_dict()["failures"]:
        raise typer.Exit(1)


@app.command()
def preview(
    data: Annotated[str, Argument(metavar="DATA|IMAGE", help="A data set, or one image.")],
    out: Annotated[Path, Option(metavar="FILE.png", help="The picture to write.")],
    probes: o.Probes = None,
    methods: Annotated[
        list[str] | None, Option("--method", metavar="SPEC", help="A training method. Repeatable.")
    ] = None,
    shift: Annotated[
        str | None, Option(metavar="DATA", help="Images from another site, to show with each trait corrected.")
    ] = None,
    teacher: Annotated[
        str | None, Option(metavar="MODEL", help="A frozen model that finds the objects. By default none.")
    ] = None,
    seed: o.Seed = None,
    size: o.Size = None,
) -> None:
    """Draw what probes, methods and corrections do to your images."""
    from skindeep.workflows.preview import preview

    asked = _given(probes=probes, methods=methods, shift=shift, teacher=teacher, seed=seed, size=size)
    print(printable(f"Preview: {preview(data, out, **asked)}"))


@app.command()
def export(
    run: Annotated[Path, Argument(metavar="RUN_DIR", help="A folder from train or harden.")],
    out: Annotated[Path, Option(metavar="FILE.onnx|FILE.pt2", help="The file to write.")],
    anyway: Annotated[bool, Option("--anyway", help="Export a model that harden did not recommend.")] = False,
) -> None:
    """Save a run as one file, with its preprocessing and class names inside."""
    from skindeep.workflows.export import export

    print(printable(f"Export: {export(run, out, anyway=anyway)}"))
