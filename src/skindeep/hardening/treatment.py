"""What a fine-tuning consists of. Each remedy adds to it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from skindeep.core.options import Columns
from skindeep.cues.finding import Finding
from skindeep.hardening.prepare import Case
from skindeep.learn.methods.base import Method
from skindeep.learn.methods.cure import Cure
from skindeep.learn.methods.plain import Balanced, Erm
from skindeep.learn.methods.recipe import Recipe
from skindeep.learn.site import SiteImages
from skindeep.models.classifier import Classifier
from skindeep.results.comparison import NamedAudit
from skindeep.results.hardening import SiteRecord, Trial
from skindeep.workflows.train import Plan


class Risk(NamedTuple):
    """What a remedy guards against, as a change to the images of the yardstick."""

    name: str
    change: Method
    weight: float  # beside those of `yardstick.HOME` and `SITE`
    leeway: float = 0.0  # the share of the score by which the remedy may lose its trial


@dataclass(frozen=True)
class Treatment:
    settings: Mapping[str, object] = field(default_factory=dict)  # the user's own win over these
    augmentation: tuple[str, Method] = ("erm", Erm())  # its name, as `train --method` takes it
    cure: Cure = field(default_factory=lambda: Cure(cues=()))
    treated: tuple[Finding, ...] = ()
    risk: Risk | None = None  # of the latest remedy that needs a trial
    groups: tuple[str, ...] = ()  # columns whose values are drawn evenly, as the classes are
    slices: Collection[int] = ()  # rows that are drawn as a group of their own
    site: SiteImages | None = None
    control: Classifier | None = None  # as trained, for the remedies that come after it
    advice: SiteRecord | None = None
    reasons: tuple[str, ...] = ()
    trials: tuple[Trial, ...] = ()  # what a remedy measured by itself

    @property
    def shortcuts(self) -> Cure:
        """The cure of its cues alone."""
        return replace(self.cure, general=())

    def because(self, *reasons: str, **changes: Any) -> "Treatment":
        """With those changes. New `settings` join the earlier ones."""
        changes["settings"] = {**self.settings, **changes.get("settings", {})}
        return replace(self, reasons=(*self.reasons, *reasons), **changes)

    def plan(self, case: Case, **settings: object) -> Plan:
        """`settings` win even over the user's."""
        parts = {_spec(self.cure): self.cure} if self.cure.cues or self.cure.general else {}
        methods: dict[str, Method] = parts | dict([self.augmentation]) | {"balanced": Balanced()}
        recipe = Recipe([*methods.values()]).careful() if case.is_careful else Recipe([*methods.values()])
        # Every treatment has the same number of views in a step.
        budget = {
            "steps": case.steps,
            "batch_size": max(min(2, case.batch_size), case.batch_size // recipe.views.count),
        }
        own = {**self.settings, **case.settings, **budget, "method": "+".join(methods), **settings}
        own.pop("epochs", None)
        return Plan(
            case.student,
            [case.training],
            own,
            case.options,
            recipe=recipe,
            keep_head=True,
            columns=Columns(self.groups),
            slices=self.slices,
            site=self.site,
            finder=case.teacher,
        )


class Remedy(NamedTuple):
    name: str
    # From the starting model's audit and the treatment so far. None if the remedy has nothing to work with.
    add: Callable[[Case, NamedAudit, Treatment], Treatment | None]


def _spec(cure: Cure) -> str:
    """For `train --method`, which turns some cues on by default."""
    keys = dict.fromkeys(Cure().cues, "false") | dict.fromkeys((*cure.cues, *cure.general), "true")
    keys |= {"patch": "-".join(f"{edge:g}" for edge in cure.box)} if cure.box else {}
    return "cure:" + ",".join(f"{key}={value}" for key, value in keys.items())
