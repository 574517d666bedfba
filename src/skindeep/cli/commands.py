"""The commands. Each imports its workflow only when it runs, so that `--help` does not wait for torch."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from skindeep.cli import options as o
from skindeep.core.messages import printable
from skindeep.core.results import Result
from skindeep.core.specs import parse_pairs
from skindeep.core.version import __version__

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _given(**flags: Any) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


def _outcome(rule: dict[str, Any]) -> str:
    found = "null" if rule["value"] is None else format(rule["value"], ".6g")
    return f"{'Passed' if rule['passed'] else 'FAILED'}: {rule['rule']} (found {found})"


def _finish(text: str, result: Result) -> None:
    assert result.out is not None
    rules = map(_outcome, result.to_dict().get("rules", []))
    print(printable("\n".join([text, "", *rules, f"Report: {result.out / 'report.html'}"])))
    if not result.passed:
        raise typer.Exit(3)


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
    """Measure how much an image classifier leans on color and texture, train it out, and prove the gain."""


@app.command()
def demo(
    out: o.Out = Path("skindeep-demo"), seed: o.Seed = None, device: o.Device = None, precision: o.Precision = None
) -> None:
    """Train a plain and a RandConv model on generated digits, audit both, and compare them."""
    from skindeep.report.compare import compare_text
    from skindeep.workflows.demo import NOTICE, demo

    result = demo(out, **_given(seed=seed, device=device, precision=precision))
    _finish(f"{NOTICE}\n\n{compare_text(result.to_dict())}", result)


@app.command()
def audit(
    model: o.Model,
    data: o.Data,
    out: o.Out,
    probes: o.Probes = None,
    shifts: o.Shifts = None,
    limit: o.Limit = None,
    rules: o.Rules = None,
    seed: o.Seed = None,
    device: o.Device = None,
    batch_size: o.BatchSize = None,
    precision: o.Precision = None,
    weights: o.Weights = None,
    size: o.Size = None,
    mean: o.Mean = None,
    std: o.Std = None,
    classes: o.Classes = None,
) -> None:
    """Measure what a model leans on. Without --probe: radial, random, sweep and reliance."""
    from skindeep.report.audit import audit_text
    from skindeep.workflows.audit import audit

    flags = _given(probes=probes or None, limit=limit, require=rules, seed=seed, device=device, batch_size=batch_size)
    flags |= _given(precision=precision, weights=weights, size=size, mean=mean, std=std, classes=classes)
    result = audit(model, data, out=out, shifts=parse_pairs(shifts or [], "--shift"), **flags)
    _finish(audit_text(result.to_dict()), result)


@app.command()
def train(
    model: o.Model,
    data: o.Data,
    out: o.Out,
    method: Annotated[
        str | None, Option(metavar="SPEC", help="randconv by default; erm is plain training. Join methods with +.")
    ] = None,
    val: Annotated[str | None, Option(metavar="DATA", help="Keep the weights that do best on these images.")] = None,
    steps: o.Steps = None,
    epochs: Annotated[float | None, Option(metavar="N", help="The number of passes over the data.")] = None,
    config: o.Config = None,
    from_scratch: Annotated[bool, Option("--from-scratch", help="Start a hub model from random weights.")] = False,
    seed: o.Seed = None,
    device: o.Device = None,
    batch_size: o.BatchSize = None,
    lr: o.Rate = None,
    precision: o.Precision = None,
    weights: o.Weights = None,
    size: o.Size = None,
    mean: o.Mean = None,
    std: o.Std = None,
    classes: o.Classes = None,
) -> None:
    """Train or fine-tune a model. The same command resumes a stopped run."""
    from skindeep.workflows.train import train

    flags = _given(method=method, val=val, steps=steps, epochs=epochs, config=config, seed=seed, device=device, lr=lr)
    flags |= _given(batch_size=batch_size, precision=precision, weights=weights, size=size, mean=mean, std=std)
    run = train(model, data, out=out, classes=classes, from_scratch=from_scratch, **flags).to_dict()
    if os.environ.get("RANK", "0") == "0":
        settings, kept = run["settings"], run["result"]
        lines = [
            f"Trained with {settings['method']} for {settings['steps']:,} steps on {run['data']['images']:,} images."
        ]
        if run["val"]:
            lines.append(
                f"Kept the weights of step {kept['step']:,}, with {kept['val_accuracy']:.1%} on the validation images."
            )
        print(printable("\n".join([*lines, f"Run: {out}"])))


@app.command()
def compare(
    audits: Annotated[list[Path], Argument(metavar="AUDIT_DIR...", help="Two or more audits of the same images.")],
    out: o.Out,
    rules: o.Rules = None,
) -> None:
    """Put audits side by side. Differences are the last minus the first, with paired intervals."""
    from skindeep.report.compare import compare_text
    from skindeep.workflows.compare import compare

    result = compare(audits, out=out, require=rules or ())
    _finish(compare_text(result.to_dict()), result)


@app.command()
def harden(
    model: o.Model,
    data: o.Data,
    out: o.Out,
    val: Annotated[
        str | None, Option(metavar="DATA", help="The images to audit on. By default a tenth of DATA is held out.")
    ] = None,
    shifts: o.Shifts = None,
    steps: o.Steps = None,
    keep: Annotated[list[str] | None, Option(metavar="CUE", help="A cue to leave alone: color or texture.")] = None,
    limit: o.Limit = None,
    config: o.Config = None,
    seed: o.Seed = None,
    device: o.Device = None,
    batch_size: o.BatchSize = None,
    lr: o.Rate = None,
    precision: o.Precision = None,
    weights: o.Weights = None,
    size: o.Size = None,
    mean: o.Mean = None,
    std: o.Std = None,
    classes: o.Classes = None,
) -> None:
    """Audit a model, train out what it leans on, and test the cure against a plain control."""
    from skindeep.report.harden import harden_text
    from skindeep.workflows.harden import harden

    flags = _given(val=val, steps=steps, keep=keep, limit=limit, config=config, seed=seed, device=device, lr=lr)
    flags |= _given(batch_size=batch_size, precision=precision, weights=weights, size=size, mean=mean, std=std)
    result = harden(model, data, out=out, shifts=parse_pairs(shifts or [], "--shift"), classes=classes, **flags)
    _finish(harden_text(result.to_dict()), result)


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
        str | None, Option(metavar="paper|small", help="The published recipe, or (by default) one for two cores.")
    ] = None,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Spread the runs over a Ray cluster; local starts one here.")
    ] = None,
    device: o.Device = None,
    precision: o.Precision = None,
) -> None:
    """Run a grid of training sets, methods, seeds and test sets. The same command resumes it."""
    from skindeep.report.study import study_text
    from skindeep.studies.run import study

    flags = _given(scale=scale, ray=ray, device=device, precision=precision)
    result = study(name, out, data=parse_pairs(data or [], "--data"), **flags)
    _finish(study_text(result.to_dict()), result)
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
    seed: o.Seed = None,
    size: o.Size = None,
) -> None:
    """Draw what probes and methods do to your images."""
    from skindeep.workflows.preview import preview

    print(printable(f"Preview: {preview(data, out, **_given(probes=probes, methods=methods, seed=seed, size=size))}"))


@app.command()
def export(
    run: Annotated[Path, Argument(metavar="RUN_DIR", help="A folder from train or harden.")],
    out: Annotated[Path, Option(metavar="FILE.onnx|FILE.pt2", help="The file to write.")],
) -> None:
    """Save a run as one file, with its preprocessing and class names inside."""
    from skindeep.workflows.export import export

    print(printable(f"Export: {export(run, out)}"))
