"""What `run.json` says of a run, beside the description of its model."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import NotRequired, TypedDict, cast

from skindeep.core.folders import read_result
from skindeep.core.specs import build
from skindeep.learn.loop import Outcome
from skindeep.learn.settings import Settings
from skindeep.learn.store import DataRecord


class RunRecord(TypedDict):
    """The first release wrote none of the optional keys but `result`."""

    finished: bool
    preprocessing: dict[str, object]
    settings: dict[str, object]
    given: NotRequired[list[str]]  # the settings that were asked for, and are no defaults
    lr_reason: NotRequired[str]
    groups: NotRequired[list[str]]
    frozen_batch_norms: NotRequired[int]
    data: DataRecord
    val: DataRecord | None
    unlabelled: NotRequired[DataRecord | None]
    site: NotRequired[DataRecord | None]
    teacher: NotRequired[dict[str, str] | None]
    warnings: list[str]
    result: NotRequired[Outcome]


def read_run(folder: Path | None) -> RunRecord | None:
    return cast(RunRecord, read_result(folder, "run")) if folder and (folder / "run.json").exists() else None


def settings_of(run: RunRecord) -> Settings:
    """A setting that is null, or newer than the folder, was off. So the default of a new one must be off too."""
    return build(Settings, {key: value for key, value in run["settings"].items() if value is not None}, "run.json")


def inheriting(given: Mapping[str, object], run: RunRecord) -> dict[str, object]:
    """With the defaults that the run began with, whatever they are today."""
    recorded = {key: value for key, value in asdict(settings_of(run)).items() if value is not None}
    if "epochs" in recorded:
        del recorded["steps"]
    dropped = {*run.get("given", ()), *(("steps", "epochs") if given.keys() & {"steps", "epochs"} else ())}
    return {key: value for key, value in recorded.items() if key not in dropped} | dict(given)
