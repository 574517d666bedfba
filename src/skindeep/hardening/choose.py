"""Choosing the remedies: those that may destroy evidence get a short trial each, and the losers end there."""

import json
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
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
from skindeep.workflows.train import TrainResult, run_plan

Try = Callable[[str, Treatment], Trial]
_WHERE = {"home": "at home", "site": "at the site"}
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


class Choice(NamedTuple):
    control: TrainResult
    treatment: Treatment
    is_stock: bool  # whether the treatment is only the control's
    yardstick: Yardstick
    log: Log


def trial_steps(case: Case) -> int:
    """A twentieth of the run. Under about 20 steps a trial shows nothing, so a short run gives it up to a quarter."""
    return max(1, case.steps // 20, min(20, case.steps // 4))


def choose(case: Case, before: NamedAudit) -> Choice:
    """The control is trained first, since a remedy may learn from it."""
    log = Log(case.folder)
    stock = _with(remedies.STOCK, case, before, Treatment(), log)
    # With a seed of its own, the control is worth averaging with even where no remedy was added.
    plan = stock.plan(case, seed=case.exam.seed ^ 1)
    control = run_plan(plan, case.folder and case.folder / "control", case.exam.device)
    best = _with(remedies.SAFE, case, before, replace(stock, control=control.model), log)
    offers = ((remedy, remedy.add(case, before, best)) for remedy in remedies.ON_TRIAL)
    risks = {remedy: offer.risk for remedy, offer in offers if offer and offer.risk}
    measure = yardstick(case, before, best.shortcuts, risks.values())

    site_rows = np.random.default_rng(case.exam.seed).permutation(len(best.site.store) if best.site else 0)
    if risks:
        held = site_rows[: min(IMAGES, len(site_rows) // 3)]
        on_trial = measure.with_site(best.site, held, SITE * min(1, len(held) / _ENOUGH_AT_SITE))
        best = _after_trials(risks, case, before, best, _trial_of(case, best, on_trial, held, log), log)
        # No fine-tuning has learned to bear the change of a remedy that lost, so luck there must not pick an average.
        measure = measure.without({risk.name for remedy, risk in risks.items() if not log.trials[remedy.name].chosen})
    # Both fine-tunings will know the site's labels by heart, so only the pseudo-labels can tell averages apart.
    guessed = site_rows[site_rows >= (best.site.labelled if best.site else 0)][:IMAGES]
    return Choice(control, best, best.reasons == stock.reasons, measure.with_site(best.site, guessed, SITE), log)


def _trial_of(case: Case, base: Treatment, measure: Yardstick, held: np.ndarray, log: Log) -> Try:
    """Every trial has the same steps and images, and none learns from the `held` rows of the site."""
    steps = trial_steps(case)
    images = case.training.limited(max(IMAGES, steps * case.batch_size), case.exam.seed, base.groups)

    def score(treatment: Treatment) -> Score:
        plan = treatment.plan(case, steps=steps, warmup=0)
        plan = replace(plan, data=[images], site=plan.site and plan.site.without(held))
        with each_warning_once(never=[""]):  # the fine-tuning gives them
            return measure(run_plan(plan, None, case.exam.device).model)

    return lambda name, treatment: log.measured(name, "trial", partial(score, treatment))


def _after_trials(
    on_trial: Iterable[Remedy], case: Case, before: NamedAudit, best: Treatment, tried: Try, log: Log
) -> Treatment:
    """Each remedy in turn joins those that have won so far, and stays if that does no worse."""
    leader = baseline = tried("no further remedy", best)
    for remedy in on_trial:
        rival = remedy.add(case, before, best) or best
        trial = tried(remedy.name, rival)
        if (trial.score or 0) >= (1 - (rival.risk.leeway if rival.risk else 0)) * (leader.score or 0):
            best, leader = rival, log.note(trial.replacing(chosen=True))
    log.note(baseline.replacing(chosen=leader is baseline))
    return best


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
