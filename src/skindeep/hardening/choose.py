"""Choosing the remedies: those that may destroy evidence get a short trial each, and the losers end there."""

import json
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skindeep.core.errors import blame_input
from skindeep.core.folders import Json, write_json
from skindeep.core.messages import each_warning_once
from skindeep.display.wording import listing, percent
from skindeep.hardening import remedies
from skindeep.hardening.prepare import Case
from skindeep.hardening.treatment import Remedy, Treatment
from skindeep.hardening.yardstick import IMAGES, SITE, Score, Yardstick, yardstick
from skindeep.results.comparison import NamedAudit
from skindeep.results.hardening import Stage, Trial
from skindeep.workflows.train import run_plan

_ENOUGH_AT_SITE = 60  # images; fewer have less say in a trial


class Log:
    """The evidence on each remedy. A folder keeps it, so that a resumed run makes the same choices."""

    def __init__(self, folder: Path | None) -> None:
        self._path, self.trials = folder and folder / "remedies.json", dict[str, Trial]()
        if self._path and self._path.exists():
            with blame_input(f"Cannot read {self._path}"):
                self.trials = {one["name"]: Trial.model_validate(one) for one in json.loads(self._path.read_bytes())}

    def note(self, trial: Trial) -> Trial:
        self.trials[trial.name] = trial
        if self._path:
            write_json(self._path, [one.to_json() for one in self.trials.values()])
        return trial

    def measured(self, name: str, stage: Stage, work: Callable[[], Score]) -> Trial:
        """It is not chosen yet."""
        if name in self.trials:
            return self.trials[name]
        started, (score, accuracies) = time.perf_counter(), work()
        evidence = listing(
            [f"{percent(share)} {_WHERE.get(kind, f'with other {kind}')}" for kind, share in accuracies.items()]
        )
        found: Json = {"score": score, "accuracies": accuracies, "evidence": f"{evidence}."}
        return self.note(Trial(name=name, stage=stage, chosen=False, seconds=time.perf_counter() - started, **found))


_WHERE = {"home": "at home", "site": "at the site"}


class Choice(NamedTuple):
    control: Treatment
    treatment: Treatment
    yardstick: Yardstick
    log: Log


def trial_steps(case: Case) -> int:
    """A twentieth of the run. Under about 20 steps a trial shows nothing, so a short run gives it up to a quarter."""
    return max(1, case.steps // 20, min(20, case.steps // 4))


def choose(case: Case, before: NamedAudit) -> Choice:
    log = Log(case.folder)
    control = _with(remedies.STOCK, case, before, Treatment(), log)
    best = _with(remedies.SAFE, case, before, control, log)
    offers = ((remedy, remedy.add(case, before, best)) for remedy in remedies.ON_TRIAL)
    risks = {remedy: offer.risk for remedy, offer in offers if offer and offer.risk}
    measure = yardstick(case, before, replace(best.cure, general=()), risks.values())

    site_rows = np.random.default_rng(case.exam.seed).permutation(len(best.site.store) if best.site else 0)
    held = site_rows[: min(IMAGES, len(site_rows) // 3)]
    on_trial = measure.with_site(best.site, held, SITE * min(1, len(held) / _ENOUGH_AT_SITE))
    steps = trial_steps(case)
    images = case.training.limited(max(IMAGES, steps * case.batch_size), case.exam.seed, best.groups) if risks else None

    def tried(name: str, treatment: Treatment) -> Trial:
        def work() -> Score:
            plan = treatment.plan(case, steps=steps, warmup=0)
            plan = replace(plan, data=[images or case.training], site=plan.site and plan.site.without(held))
            with each_warning_once(never=[""]):  # the fine-tuning gives them
                return on_trial(run_plan(plan, None, case.exam.device).model)

        return log.measured(name, "trial", work)

    if risks:
        leader = log.note(tried("nothing more", best).replacing(chosen=True))
    for remedy, risk in risks.items():
        rival = remedy.add(case, before, best)
        assert rival is not None
        # The site's own images are better evidence than the audit's at home.
        trial, leeway = tried(remedy.name, rival), 0 if case.unlabelled else risk.leeway
        if (trial.score or 0) >= (1 - leeway) * (leader.score or 0):
            best, leader = rival, log.note(trial.replacing(chosen=True))
    return Choice(control, best, measure.with_site(best.site, site_rows[:IMAGES], SITE), log)


def _with(added: Iterable[Remedy], case: Case, before: NamedAudit, treatment: Treatment, log: Log) -> Treatment:
    for remedy in added:
        started = time.perf_counter()
        if (found := remedy.add(case, before, treatment)) is None:
            continue
        seconds, reasons = time.perf_counter() - started, found.reasons[len(treatment.reasons) :]
        if reasons:
            log.note(Trial(name=remedy.name, stage="safe", chosen=True, seconds=seconds, evidence=" ".join(reasons)))
        for trial in found.trials[len(treatment.trials) :]:
            log.note(trial)
        treatment = found
    return treatment
