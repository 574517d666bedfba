"""The `scan` command."""

from typing import Annotated

from typer import Option

from skindeep.cli import options as o
from skindeep.cli.output import finish
from skindeep.core.options import Columns
from skindeep.core.specs import parse_pairs


@o.as_flags()
def scan(
    data: o.Data,
    out: o.Out,
    val: Annotated[
        str | None, Option(metavar="DATA", help="The validation images, to check for copies and shared subjects.")
    ] = None,
    shifts: o.Shifts = None,
    limit: Annotated[int | None, Option(metavar="N", help="Scan a seeded sample of N images of each set.")] = None,
    rules: o.Rules = None,
    seed: o.Seed = None,
    *,
    columns: Columns,
) -> None:
    """Look for shortcuts in the data: how well the file, border, color or a column gives the label away."""
    from skindeep.workflows.scan import scan

    others = parse_pairs(shifts or [], "--shift")
    finish(
        scan(data, out=out, val=val, shifts=others, limit=limit, require=rules or (), seed=seed or 0, columns=columns)
    )
