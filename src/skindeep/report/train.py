"""What `train` prints."""

from skindeep.core.folders import Json
from skindeep.display.wording import counted


def rate_text(run: Json) -> str:
    reason = f", {run['lr_reason']}" if "lr_reason" in run else ""
    return f"Learning rate {run['settings']['lr']:g}{reason}."


def train_text(run: Json) -> str:
    settings, kept = run["settings"], run["result"]
    lines = [
        f"Trained with {settings['method']} for {settings['steps']:,} steps on {run['data']['images']:,} images.",
        rate_text(run),
    ]
    if frozen := run.get("frozen_batch_norms"):
        lines.append(f"Kept the statistics of {counted(frozen, 'frozen BatchNorm layer')}.")
    if settings.get("fit_head"):
        lines.append("Fitted the head first.")
    if unlabelled := run.get("unlabelled"):
        lines.append(f"Also learned from {counted(unlabelled['images'], 'unlabelled image')}.")
    if teacher := run.get("teacher"):
        lines.append(f"The teacher {teacher['name']} guided the run, and is no part of the result.")
    if run["val"]:
        lines.append(
            f"Kept the weights of step {kept['step']:,}, with {kept['val_accuracy']:.1%} on the validation images."
        )
    if worst := kept.get("val_worst_group"):
        lines.append(
            f"They did best on the worst group: {worst['accuracy']:.1%} on the {counted(worst['images'], 'image')} of "
            f"class {worst['label']!r} where {', '.join(run['groups'])} is {worst['value_name']!r}."
        )
    if "val_balanced_accuracy" in kept:
        lines.append(f"They had the best balanced accuracy: {kept['val_balanced_accuracy']:.1%}.")
    return "\n".join(lines)
