"""The `harden` command."""

from typing import Annotated

from typer import Option

from skindeep.cli import options as o
from skindeep.cli.output import finish
from skindeep.core.options import Columns, ModelOptions, TrainingOptions, keywords_of
from skindeep.core.specs import parse_pairs


@o.as_flags(without={"method", "epochs", "from_scratch"})
def harden(
    model: o.Model,
    data: o.Data,
    out: o.Out,
    val: Annotated[
        str | None, Option(metavar="DATA", help="The images to audit on. By default a tenth of DATA is held out.")
    ] = None,
    shifts: o.Shifts = None,
    site: Annotated[
        str | None,
        Option(metavar="DATA", help="Labelled images from where the model will work. With no --shift, half judge it."),
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="CUE", help="A cue to leave alone, as the audit names it. Repeatable.")
    ] = None,
    limit: o.Limit = None,
    rules: o.Rules = None,
    *,
    columns: Columns,
    tuning: TrainingOptions,
    options: ModelOptions,
) -> None:
    """Audit a model, try remedies, and test the best against a control."""
    from skindeep.core.hardware import keep_freed_memory
    from skindeep.hardening.command import harden

    keep_freed_memory()
    given = {"val": val, "shifts": parse_pairs(shifts or [], "--shift"), **keywords_of(columns, tuning, options)}
    finish(harden(model, data, out=out, site=site, keep=keep or (), limit=limit, require=rules or (), **given))
