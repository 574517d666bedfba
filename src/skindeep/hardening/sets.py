"""Which images `harden` trains on, and which of the others count as evidence."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skindeep.copies import match, match_hashes, read_signatures, share_out, short_hashes
from skindeep.core.errors import require
from skindeep.core.options import Columns
from skindeep.core.pseudonyms import TrainingSubjects
from skindeep.data.imageset import ImageSet
from skindeep.data.reader import Reader
from skindeep.measure.planning import columns_in
from skindeep.models.classifier import Classifier

_SEEN_BY_START = (
    "Without --val, the audits use a tenth of DATA that the fine-tuning does not see. If the model was first trained "
    "on those images, its clean accuracy is too high, and so is the cost of the cure."
)


class Split(NamedTuple):
    training: ImageSet
    held_out: ImageSet
    warning: str | None = None


class Known(NamedTuple):
    """What any of the three models has learned from."""

    hashes: np.ndarray
    subjects: TrainingSubjects
    is_held_out: bool  # whether some of the clean images are new to the fine-tunings
    warnings: list[str]


def hold_out(images: ImageSet, share: float, columns: Columns, seed: int, advice: str) -> Split:
    """That share, with its look-alikes and its subjects' other images."""
    read, own = read_signatures(images), columns_in(images, columns)
    groups, subjects = [*map(read.column, own.groups)], read.subjects(own.subject) if own.subject else None
    found = share_out(read.signatures, [1 - share, share], read.labels, groups=groups, subjects=subjects, seed=seed)
    held = np.isin(images.rows, np.array(read.rows)[found.parts == 1])
    require(
        held.any() and len(images) >= 2 / share,
        f"{images.name} has too few unrelated images to hold some out. {advice}",
    )
    training, held_out = (replace(images, rows=images.rows[part]) for part in (~held, held))
    return Split(training, held_out, found.warning(images.name))


def unlabelled_only(
    pool: ImageSet, labelled: ImageSet, held_out: ImageSet | None, subject: str | None
) -> ImageSet | None:
    """Users label some of the images that they have. Those go with their labels, and so do the held-out half's kin."""
    read = read_signatures(pool)
    taken = match(read.signatures, read_signatures(labelled).signatures).equal
    if held_out is not None:
        found = match(read.signatures, read_signatures(held_out).signatures)
        taken |= found.equal | found.alike
        if subject and pool.has_column(subject) and held_out.has_column(subject):
            taken |= np.isin(read.subjects(subject), held_out.subjects(subject))
    return None if taken.all() else replace(pool, rows=pool.rows[~np.isin(pool.rows, np.array(read.rows)[taken])])


def known_images(
    start: Classifier, learned: Sequence[ImageSet], clean: ImageSet, is_tenth: bool, subject: str | None
) -> Known:
    """`learned` are the sets of the fine-tunings, and `clean` the audited images."""
    signatures, main = [one for images in learned for one in read_signatures(images).signatures], read_signatures(clean)
    ids = frozenset(
        one for images in learned if subject and images.has_column(subject) for one in images.subjects(subject).tolist()
    )
    found, warnings = match_hashes(main.signatures, short_hashes(signatures)), []
    shared = np.isin(main.subjects(subject), list(ids)) if subject else np.zeros(len(main.rows), bool)
    if subject and shared.any():
        warnings.append(
            f"{len(set(main.subjects(subject)[shared])):,} subject(s) of {clean.name} are also in the training data, "
            f"so their {shared.sum():,} image(s) count as seen in training."
        )
    # That the starting model saw the clean images only overstates what the cure costs on them.
    is_held_out = is_tenth or not (found.equal | found.alike | shared).all()
    if is_tenth and start.training_hashes is None:
        warnings.append(_SEEN_BY_START)
    elif is_tenth and _share_equal(main, start) >= 0.5:
        signatures += main.signatures  # so that all are audited and marked as seen, and not just the last few
    subjects = TrainingSubjects(ids).adding(start.training_subjects or TrainingSubjects())
    return Known(short_hashes(signatures, start.training_hashes), subjects, is_held_out, warnings)


def _share_equal(read: Reader, model: Classifier) -> float:
    return float(match_hashes(read.signatures, model.training_hashes).equal.mean())
