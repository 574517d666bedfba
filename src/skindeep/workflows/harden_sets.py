"""Which images `harden` trains on, and which of the others count as evidence."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skindeep.copies import assign, read_signatures, short_hashes, was_seen
from skindeep.core.errors import blame_input, require
from skindeep.core.folders import atomic, read_result
from skindeep.core.messages import warn
from skindeep.core.options import Columns
from skindeep.data.imageset import ImageSet
from skindeep.data.reader import Reader
from skindeep.measure.observations import MAIN
from skindeep.measure.planning import columns_in
from skindeep.measure.predictions_file import PREDICTIONS, read_predictions
from skindeep.models.teacher import NoTeacher, Teacher, seeing_patches
from skindeep.scanning.results import CueScan
from skindeep.scanning.survey import scan_cues
from skindeep.scanning.taught import read_taught

_SHARE = 0.1
_ROWS_FILE = "held-out-rows.npy"
_SEEN_BY_START = (
    "Without --val, the audits use a tenth of DATA that the fine-tuning does not see. If the model was first trained "
    "on those images, its clean accuracy is too high, and so is the cost of the cure."
)


class Split(NamedTuple):
    training: ImageSet
    held_out: ImageSet
    signatures: list[bytes]  # of the training images
    is_tenth: bool

    def record(self, folder: Path) -> None:
        if self.is_tenth:
            with atomic(folder / _ROWS_FILE) as scratch:
                np.save(scratch, self.held_out.rows)


class Evidence(NamedTuple):
    hashes: np.ndarray  # of the images that all three audits leave out
    is_held_out: bool  # whether some of the clean images are new to the cure
    warnings: list[str]


def split_data(data: ImageSet, val: ImageSet | None, columns: Columns, seed: int, folder: Path | None) -> Split:
    """Without `val`, a tenth is held out, with its copies and its subjects' other images."""
    too_few = f"{data.name} has too few unrelated images to hold some out. Give --val."
    require(val is not None or len(data) >= 2 / _SHARE, too_few)
    read = read_signatures(data)
    if val is not None:
        return Split(data, val, read.signatures, False)
    rows = _recorded_rows(data, folder) if folder else None
    if rows is None:
        groups = [read.column(name) for name in columns.groups]
        subjects = read.subjects(columns.subject) if columns.subject else None
        parts = assign(read.signatures, [1 - _SHARE, _SHARE], read.labels, groups=groups, subjects=subjects, seed=seed)
        rows = np.array(read.rows)[parts == 1]
    held = np.isin(data.rows, rows)
    require(held.any(), too_few)
    signatures = list(compress(read.signatures, ~np.isin(read.rows, rows)))
    training, held_out = (replace(data, rows=data.rows[part]) for part in (~held, held))
    return Split(training, held_out, signatures, True)


def _recorded_rows(data: ImageSet, folder: Path) -> np.ndarray | None:
    """A folder keeps the tenth that it began with. Up to format 2, only its first audit tells which that was."""
    if (folder / _ROWS_FILE).exists():
        with blame_input(f"Cannot read {folder / _ROWS_FILE}"):
            return np.asarray(np.load(folder / _ROWS_FILE))
    audit = folder / "audits" / "before"
    if not (audit / "audit.json").exists() or (stored := read_result(audit, "audit"))["format"] > 2:
        return None
    skipped = [entry["path"] for entry in stored["data"]["skipped"]]
    names = {*read_predictions(audit / PREDICTIONS, None)[MAIN].names, *skipped}
    rows = data.rows[[item.name in names for item in data]]
    return rows if len(rows) else None


def find_evidence(
    split: Split,
    audited: Mapping[str, ImageSet],
    unlabelled: ImageSet | None,
    subject: str | None,
    remembered: np.ndarray | None,
) -> Evidence:
    """`remembered` are the hashes of the images that the starting model was trained on."""
    main, seen, warnings = read_signatures(audited[MAIN]), list(split.signatures), []
    if subject and (shared := np.isin(ids := main.subjects(subject), split.training.subjects(subject))).any():
        seen += compress(main.signatures, shared)
        warnings.append(
            f"{len(set(ids[shared])):,} subject(s) of {split.held_out.name} are also in the training data, so their "
            f"{shared.sum():,} image(s) count as seen in training."
        )
    if unlabelled is not None:
        seen += (pool := read_signatures(unlabelled).signatures)
        given = short_hashes(pool)
        # Where most of a shift was given, the rest are likelier to be copies that were missed than new images.
        for read in (read_signatures(images) for name, images in audited.items() if name != MAIN):
            seen += read.signatures if _share_seen(read, given) >= 0.5 else ()
    # That the starting model saw the clean images only overstates what the cure costs on them.
    is_held_out = _share_seen(main, short_hashes(seen)) < 1
    if split.is_tenth and remembered is None:
        warnings.append(_SEEN_BY_START)
    elif split.is_tenth and _share_seen(main, remembered) >= 0.5:
        seen += main.signatures  # so that all are audited and marked as seen, and not just the last few
    return Evidence(short_hashes(seen, remembered), is_held_out, [*map(warn, warnings)])


def _share_seen(read: Reader, hashes: np.ndarray | None) -> float:
    return float(was_seen(read.signatures, hashes).mean())


def scan_training(training: ImageSet, columns: Columns, finder: Teacher | NoTeacher, seed: int) -> CueScan:
    """One scan, of the training data, serves the cure and all audits. Those cannot hide its subjects' ids."""
    known = columns_in(training, Columns([name for name in columns.groups if name != columns.subject], columns.subject))
    guide = seeing_patches(finder)
    taught = guide if isinstance(guide, NoTeacher) else read_taught(training, guide, known.subject, seed)
    return scan_cues(training, known, seed, taught=taught)
