"""What `train` prints."""

from typing import cast

from skindeep.core.folders import Json
from skindeep.display.wording import counted
from skindeep.learn.loop import MetricsEntry
from skindeep.learn.methods import parse_method
from skindeep.learn.record import RunRecord, settings_of


def rate_text(run: RunRecord) -> str:
    reason = f", {run['lr_reason']}" if "lr_reason" in run else ""
    return f"Learning rate {settings_of(run).lr:g}{reason}."


def log_rows(log: list[MetricsEntry], content: Json) -> list[Json]:
    return [dict(entry) for entry in log]


def train_text(content: Json) -> str:
    run = cast(RunRecord, content)
    settings, kept, images = settings_of(run), run["result"], counted(run["data"]["images"], "image")
    if settings.fit_head and parse_method(settings.method).head_only:
        lines = [f"Fitted the head on {images}, and left the rest of the model as it was."]
    else:
        lines = [f"Trained with {settings.method} for {settings.length:,} steps on {images}.", rate_text(run)]
        if frozen := run.get("frozen_batch_norms"):
            lines.append(f"Kept the statistics of {counted(frozen, 'frozen BatchNorm layer')}.")
        if settings.fit_head:
            lines.append("Fitted the head first.")
    if unlabelled := run.get("unlabelled"):
        lines.append(f"Also learned from {counted(unlabelled['images'], 'unlabelled image')}.")
    if teacher := run.get("teacher"):
        lines.append(f"The teacher {teacher['name']} guided the run, and is no part of the result.")
    if run["val"]:
        which = "validation images" + ", which were seen in training" * kept.get("val_seen_in_training", False)
        lines.append(f"Kept the weights of step {kept['step']:,}, with {kept['val_accuracy']:.1%} on the {which}.")
    if worst := kept.get("val_worst_group"):
        lines.append(
            f"They did best on the worst group: {worst['accuracy']:.1%} on the {counted(worst['images'], 'image')} of "
            f"class {worst['label']!r} where {', '.join(run['groups'])} is {worst['value_name']!r}."
        )
    if "val_balanced_accuracy" in kept:
        lines.append(f"They had the best balanced accuracy: {kept['val_balanced_accuracy']:.1%}.")
    return "\n".join(lines)
