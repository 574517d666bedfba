"""The training loop: metrics, validation, checkpoints and resuming."""

import io
import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

import torch
from torch import Tensor

from skindeep.core.errors import RunError, blame_input, is_out_of_memory, require
from skindeep.core.folders import Json, write_file
from skindeep.core.messages import progress
from skindeep.learn.trainer import Trainer
from skindeep.learn.validation import EvaluationSet, ValidationScores, merit
from skindeep.models.classifier import Classifier

CHECKPOINT, METRICS = "checkpoint.pt", "metrics.jsonl"
LOG_EVERY = 50
CHECKPOINT_SECONDS = 5.0
_TRAINING_PER_SAVING = 40
Watch = Callable[[Classifier], Json]  # sees the model at each validation, and adds to its metrics


class Outcome(ValidationScores):
    step: int
    loss: float


class MetricsEntry(Outcome):
    lr: float


class BestEntry(MetricsEntry):
    weights: dict[str, Tensor]


@dataclass
class Loop:
    trainer: Trainer
    folder: Path | None = None
    val: EvaluationSet | None = None  # chooses the weights
    watch: Watch | None = None
    on_checkpoint: Callable[[], None] = lambda: None
    metrics: list[MetricsEntry] = field(default_factory=list)
    best: BestEntry | None = None

    def run(self) -> Classifier:
        trainer, settings = self.trainer, self.trainer.settings
        obstacle = settings.cuda_graph and trainer.graph_obstacle()
        require(not obstacle, f"cuda_graph = true cannot apply: {obstacle}. Drop that setting.")
        self._resume()
        due = time.monotonic() + CHECKPOINT_SECONDS
        with progress("Training", settings.length, "step", trainer.step, hidden=not trainer.ranks.leads) as bar:
            while trainer.step < settings.length:
                self.take_step()
                if self.metrics and self.metrics[-1]["step"] == trainer.step:
                    bar.set_postfix(loss=f"{self.metrics[-1]['loss']:.3g}", refresh=False)
                bar.update()
                if self.folder and trainer.ranks.leads and (started := time.monotonic()) >= due:
                    self._save(self.folder)
                    due = time.monotonic() + max(
                        CHECKPOINT_SECONDS, _TRAINING_PER_SAVING * (time.monotonic() - started)
                    )
        self._require_finite_weights()
        model = trainer.snapshot()
        if self.best is not None:
            model.load_state_dict(self.best["weights"])
        return model

    def take_step(self) -> None:
        trainer, settings = self.trainer, self.trainer.settings
        try:
            trainer.advance()
        except ValueError as error:
            require("more than 1 value per channel" not in str(error), "BatchNorm needs a larger --batch-size.")
            raise
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise self._stop("Memory ran out", trainer.step + 1, "Lower --batch-size or --size") from error
        is_last = trainer.step == settings.length
        validates = bool(self.val or self.watch) and (is_last or trainer.step % (settings.val_every or 1) == 0)
        if validates or is_last or trainer.step % LOG_EVERY == 0:
            self._record(validates)

    def _stop(self, event: str, step: int, advice: str = "Lower --lr, or try --precision fp32") -> RunError:
        kept = self.folder and (self.folder / CHECKPOINT).exists()
        rest = f", with a new --out. The last good checkpoint stays in {self.folder}." if kept else "."
        return RunError(f"{event} at step {step}. {advice}{rest}")

    def _require_finite(self, losses: Tensor, first: int) -> None:
        if not (finite := losses.isfinite()).all():
            raise self._stop("The loss became non-finite", first + int(finite.byte().argmin()) + 1)

    def _require_finite_weights(self) -> None:
        trainer = self.trainer
        self._require_finite(trainer.losses[: trainer.step], 0)
        if not torch.stack([weight.isfinite().all() for weight in trainer.classifier.parameters()]).all():
            raise self._stop("The weights became non-finite", trainer.step)

    def _record(self, validate: bool) -> None:
        trainer, first = self.trainer, self.metrics[-1]["step"] if self.metrics else 0
        losses = trainer.ranks.sum(trainer.losses[first : trainer.step]).cpu() / trainer.ranks.world
        self._require_finite(losses, first)
        entry = MetricsEntry(step=trainer.step, loss=float(losses.mean()), lr=trainer.settings.rate(trainer.step - 1))
        if validate:
            model = trainer.snapshot()
            if self.watch:
                entry = cast(MetricsEntry, {**entry, **self.watch(model)})
            if self.val:
                entry = {**entry, **self.val.scores(model, trainer.ranks)}
                if self.best is None or merit(entry) >= merit(self.best):
                    self.best = {**entry, "weights": model.cpu().state_dict()}
        self.metrics.append(entry)

    def outcome(self) -> Outcome:
        """Of the weights that the run delivers."""
        kept = {"val_accuracy": None, **(self.best or self.metrics[-1])}
        return cast(Outcome, {key: value for key, value in kept.items() if key in Outcome.__annotations__})

    def read_metrics(self, folder: Path) -> None:
        with blame_input(f"Cannot read {folder / METRICS}"), suppress(FileNotFoundError):
            self.metrics = [json.loads(line) for line in (folder / METRICS).read_text().splitlines()]

    def write_metrics(self, folder: Path) -> None:
        write_file(folder / METRICS, "".join(json.dumps(entry) + "\n" for entry in self.metrics))

    def _save(self, folder: Path) -> None:
        self._require_finite_weights()
        # Through memory, so that a full disk shows as the OSError that it is.
        buffer = io.BytesIO()
        torch.save({"trainer": self.trainer.state_dict(), "metrics": self.metrics, "best": self.best}, buffer)
        self.on_checkpoint()
        write_file(folder / CHECKPOINT, buffer.getvalue())
        self.write_metrics(folder)

    def _resume(self) -> None:
        if self.folder is None:
            return
        path, ranks = self.folder / CHECKPOINT, self.trainer.ranks
        # Only the leader touches the folder, so the machines of a cluster need not share it.
        if (saved := ranks.from_leader(path.read_bytes() if ranks.leads and path.exists() else None)) is not None:
            with blame_input(f"Cannot resume from {path}. Delete it to start again"):
                state = torch.load(io.BytesIO(saved), map_location="cpu", weights_only=True)
                self.trainer.load_state_dict(state["trainer"])
                self.metrics, self.best = state["metrics"], state["best"]
