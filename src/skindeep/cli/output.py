"""How a command ends: its finding on stdout, and an exit status."""

import typer

from skindeep.core.messages import printable
from skindeep.core.results import Result


def finish(result: Result) -> None:
    assert result.out is not None
    print(result, printable(f"Report: {result.out / 'report.html'}"), sep="\n\n")
    if not result.passed:
        raise typer.Exit(3)
