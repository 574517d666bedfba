"""The `split` command."""

from typing import Annotated

from typer import Option

from skindeep.cli import options as o


def split(
    data: o.Data,
    out: o.Out,
    val: Annotated[float, Option(metavar="SHARE", help="The validation set's share. 0 leaves it out.")] = 0.1,
    test: Annotated[float, Option(metavar="SHARE", help="The test set's share. 0 leaves it out.")] = 0.1,
    subject: o.Subject = None,
    groups: o.Groups = None,
    seed: o.Seed = None,
) -> None:
    """Write training, validation and test sets that share no subject and no copy of an image."""
    from skindeep.workflows.split import split

    print(split(data, out=out, val=val, test=test, subject=subject, groups=groups or (), seed=seed or 0))
