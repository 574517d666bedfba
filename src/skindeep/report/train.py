"""What `train` prints."""

from skindeep.core.folders import Json


def train_text(run: Json) -> str:
    settings, kept = run["settings"], run["result"]
    lines = [f"Trained with {settings['method']} for {settings['steps']:,} steps on {run['data']['images']:,} images."]
    if run["val"]:
        lines.append(
            f"Kept the weights of step {kept['step']:,}, with {kept['val_accuracy']:.1%} on the validation images."
        )
    return "\n".join(lines)
