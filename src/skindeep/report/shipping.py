"""What a hardening says against shipping a model."""

from pathlib import Path

from skindeep.results.hardening import MODELS, Choice, HardenRecord


def objection(verdict: HardenRecord, model: Choice, folder: Path | None) -> str | None:
    """Why `model` must not ship, and which one should. None for the recommended model."""
    if verdict.recommended is None:
        return f"harden found no model fit to ship. {verdict.reason}" if verdict.reason else _no_verdict(folder)
    instead = {
        "before": f"Keep the starting model, {verdict.before.model.name}.",
        "control": f"Export the control instead: {folder / 'control' if folder else 'result.control'}.",
        "after": f"Export the hardened model instead: {folder or 'result.model'}.",
    }
    sentences = [f"harden did not recommend {MODELS[model]}.", verdict.reason, instead[verdict.recommended]]
    return None if model == verdict.recommended else " ".join(filter(None, sentences))


def stored_objection(folder: Path) -> str | None:
    """For any folder. Only those of `harden`, and the runs within them, can have one."""
    if folder.resolve().name == "alternative" and _began_as_hardening(whole := folder.resolve().parent):
        if not (whole / "harden.json").exists():
            return _no_verdict(whole)
        found = HardenRecord.read(whole).alternative
        return None if found and found.better else "harden did not find the alternative better than its own models."
    places: dict[Choice, Path] = {"after": folder}
    if folder.resolve().name == "control":
        places["control"] = folder.resolve().parent
    for model, place in places.items():
        if (place / "harden.json").exists():
            return objection(HardenRecord.read(place), model, place)
        if _began_as_hardening(place):
            return _no_verdict(place)
    return None


def _began_as_hardening(folder: Path) -> bool:
    if (request := folder / ".request.json").is_file():
        return b'"command": "harden"' in request.read_bytes()
    return (folder / "run.json").exists() and (folder / "audits" / "before").is_dir()  # copied without hidden files


def _no_verdict(folder: Path | None) -> str:
    return f"{folder} holds no verdict. Repeat its harden command to get one, and until then keep the starting model."
