"""The first screen of a report, the same on the page and in the terminal."""

from collections.abc import Sequence
from typing import NamedTuple

from skindeep.display.blocks import Card, Cards, Picture, Rows
from skindeep.display.wording import listing, one_line
from skindeep.results.scores import Example

SHOWN = 3


class Highlight(NamedTuple):
    """One finding, with the pictures that prove it."""

    headline: str
    evidence: str = ""
    cards: Sequence[Card] = ()
    topic: str = ""  # names it where there is no room for more
    is_stacked: bool = False  # its cards are rows, one under another

    @property
    def pictures(self) -> Cards | Rows:
        return Rows(self.cards) if self.is_stacked else Cards(self.cards, is_row=True)


class Advice(NamedTuple):
    purpose: str
    command: str = ""
    notes: Sequence[str] = ()


class FirstScreen(NamedTuple):
    findings: Sequence[Highlight]  # the worst first
    summary: str
    untested: str
    advice: Advice | None
    details: Sequence[str]  # the page folds them away, and the terminal puts them last
    caution: str = ""

    @property
    def shown(self) -> Sequence[Highlight]:
        return self.findings[:SHOWN]

    @property
    def folded(self) -> Sequence[Highlight]:
        return self.findings[SHOWN:]

    @property
    def also(self) -> str:
        topics = list(dict.fromkeys(finding.topic for finding in self.folded))
        return f"Also found: {listing(topics)}." if topics else ""

    @property
    def text(self) -> str:
        findings = [f"{finding.headline} {finding.evidence}".strip() for finding in self.shown]
        parts = [[self.caution, *findings, self.also], [self.summary, self.untested]]
        if step := self.advice:
            parts.append([step.purpose, step.command and f"  {step.command}", *step.notes])
        return "\n\n".join(filter(None, ("\n".join(map(one_line, filter(None, part))) for part in parts)))


def example_card(examples: Sequence[Example], caption: str) -> list[Card]:
    """No card without examples."""
    pictures = [Picture(one.original, f"{one.path}: {one.label}, answered {one.prediction}") for one in examples]
    return [Card(pictures, caption)] if pictures else []


def errors_card(examples: Sequence[Example]) -> list[Card]:
    answers = list(dict.fromkeys(one.prediction for one in examples))
    return example_card(examples, f"Wrong: taken for {listing(answers, 3, 'or')}")
