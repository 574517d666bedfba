"""Every cue of one image set."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from skindeep.core.folders import Json
from skindeep.core.hardware import derive_seed
from skindeep.core.messages import each_warning_once
from skindeep.core.options import Columns
from skindeep.core.rules import SHARE
from skindeep.data.imageset import ImageSet
from skindeep.data.reader import Reader
from skindeep.display.wording import counted, listing
from skindeep.scanning.cues import CUES
from skindeep.scanning.cues.base import Cue
from skindeep.scanning.cues.group import Group
from skindeep.scanning.folds import FEWEST_IMAGES, FEWEST_UNITS
from skindeep.scanning.reading import Viewer
from skindeep.scanning.results import CueScan
from skindeep.scanning.sample import MAX_CLASSES, Sample, choose, choose_rows, take_sample


class Survey:
    def __init__(self, sample: Sample, all_classes: Iterable[str] = ()) -> None:
        self.sample = sample
        self.cues: dict[str, Cue] = {name: kind(sample) for name, kind in CUES.items()}
        self.groups: dict[str, Cue] = {name: Group(sample, name) for name in sample.groups}
        self._unsampled = sorted(set(all_classes) - set(sample.class_names))

    def result(self) -> CueScan:
        sample = self.sample
        small = [sample.class_names[n] for n in np.setdiff1d(np.arange(len(sample.class_names)), sample.tested)]
        return CueScan(
            1 / (len(sample.tested) or len(sample.class_names)),
            {name: cue.finding for name, cue in self.cues.items()},
            {name: cue.finding for name, cue in self.groups.items()},
            len(sample.classes),
            len(np.unique(sample.units)),
            small + self._unsampled,
            list(self._notes(small)),
        )

    def _notes(self, small: list[str]) -> Iterator[str]:
        sample = self.sample
        needs = f"{FEWEST_IMAGES} images, of at least {FEWEST_UNITS} subjects or distinct pictures"
        if not len(sample.tested):
            yield f"Too few images to test: it takes two classes that each have {needs}."
        elif small:
            yield f"Too small to test: {listing(small)}. A class needs {needs}."
        if self._unsampled:
            yield (
                f"Not tested: {counted(len(self._unsampled), 'class')} with no image in the sample, which holds at "
                f"most {MAX_CLASSES:,} classes."
            )
        if sample.look_alikes:
            yield (
                f"{counted(sample.look_alikes, 'image')} are near-copies that make up over a third of a class. They "
                "count as separate images, so the intervals are too narrow."
            )


def cue_outline(groups: Iterable[str]) -> Json:
    """The figures of a `CueScan` that a rule may name."""
    cue = {"balanced_accuracy": SHARE.with_interval(), "flagged": SHARE}
    return {"chance": SHARE, "cues": dict.fromkeys(CUES, cue), "groups": dict.fromkeys(groups, cue)}


def scan_cues(images: ImageSet, columns: Columns, seed: int, read: Reader | None = None) -> CueScan:
    """The cues alone, in silence. `read`, a finished pass over `images`, spares another to choose the sample."""
    if read is None:
        rows, classes = choose_rows(images, seed)
    else:
        keys = np.array([derive_seed(seed, digest) for digest in read.digests])
        rows, classes = np.array(read.rows)[choose(read.labels, keys, seed)], set(map(str, read.labels))
    with each_warning_once(never=[""]):
        viewer = Viewer(replace(images, rows=rows), rows, "Scanning")
    return Survey(take_sample(viewer, columns, seed), classes).result()
