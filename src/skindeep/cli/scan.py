"""The `scan` command."""

from typing import Annotated

from typer import Option

from skindeep.cli import options as o
from skindeep.cli.output import finish
from skindeep.core.options import Columns, keywords_of
from skindeep.core.specs import parse_pairs


@o.as_flags()
def scan(
    data: o.Data,
    out: o.Out,
    val: Annotated[
        str | None, Option(metavar="DATA", help="The validation images, to check for copies and shared subjects.")
    ] = None,
    shifts: o.Shifts = None,
    keep: o.Keep = None,
    limit: Annotated[
        int | None, Option(metavar="N", help="Measure the cues on N images of each set. Copies are sought among all.")
    ] = None,
    rules: o.Rules = None,
    teacher: o.Teacher = None,
    seed: o.Seed = None,
    device: o.Device = None,
    *,
    columns: Columns,
) -> None:
    """Look for shortcuts and copies in the data, before any model is trained."""
    from skindeep.workflows.scan import scan

    others = parse_pairs(shifts or [], "--shift")
    given = {**keywords_of(columns), "teacher": teacher, "keep": keep or (), "device": device}
    finish(scan(data, out=out, val=val, shifts=others, limit=limit, require=rules or (), seed=seed or 0, **given))
