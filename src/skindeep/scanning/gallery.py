"""The pictures of a scan, stored beside its figures so that the report needs no data."""

from collections.abc import Iterable
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from skindeep.core.folders import Json, write_file
from skindeep.cues.views import thumbnail_of
from skindeep.data.decode import shown
from skindeep.data.imageset import ImageSet
from skindeep.scanning.results import Duplicates, ScannedSet, SharedImage
from skindeep.scanning.sample import ScanSample
from skindeep.scanning.survey import Trials
from skindeep.scanning.trial import CueTrial

_EXAMPLES, _CLASSES, _MEANS, _COPIES, _GAP = 7, 6, 24, 8, 3


class ScanPictures:
    def __init__(self, trials: Trials) -> None:
        self._files = dict[str, np.ndarray]()
        self.index: Json = {"means": {}, "copies": {}, "duplicates": {}}  # the files, by what they show
        for key, kind in (("cues", trials.cues), ("groups", trials.groups)):
            self.index[key] = {name: self._strips(one) for name, one in kind.items() if one.finding.is_finding}
        for name in trials.sample.class_names[:_MEANS]:
            self._add_mean(name, trials.sample)

    def _add(self, pictures: Iterable[np.ndarray]) -> str:
        name = f"samples/{len(self._files)}.png"
        padded = [np.pad(picture, ((0, 0), (0, _GAP), (0, 0)), constant_values=255) for picture in pictures]
        self._files[name] = np.hstack(padded)[:, :-_GAP]
        return name

    def _add_mean(self, name: str, sample: ScanSample) -> None:
        if name not in self.index["means"]:
            mean = sample.views.thumbnails[_images_of(name, sample)].mean(0)
            self.index["means"][name] = self._add([mean.astype(np.uint8)])

    def _strips(self, trial: CueTrial) -> Json:
        """The flagged classes, then for contrast those that the cue tells best."""
        classes, strips = {name: trial.finding.per_class[name] for name in trial.sample.class_names}, {}
        others = sorted(classes, key=lambda name: (bool(classes[name].flagged), -(classes[name].accuracy or 0)))
        for name in list(dict.fromkeys([*trial.finding.flagged_classes[: _CLASSES - 2], *others]))[:_CLASSES]:
            self._add_mean(name, trial.sample)
            strips[name] = self._add(trial.scan.isolate(trial.sample.views[_images_of(name, trial.sample)[:_EXAMPLES]]))
        return {"caption": trial.scan.caption, "classes": strips}

    def add_copies(self, name: str, copies: list[SharedImage], data: ImageSet, other: ImageSet) -> None:
        pairs = ([_thumbnail(other, one.row), _thumbnail(data, one.original_row)] for one in copies[:_COPIES])
        self.index["copies"][name] = list(map(self._add, pairs))

    def add_duplicates(self, name: str, part: ScannedSet, images: ImageSet) -> None:
        clusters = part.duplicates.clusters[:_COPIES] if part.duplicates else []
        pairs = ([_thumbnail(images, image.row) for image in Duplicates.pair(cluster)] for cluster in clusters)
        self.index["duplicates"][name] = list(map(self._add, pairs))

    def write(self, folder: Path) -> None:
        for name, pixels in self._files.items():
            Image.fromarray(pixels).save(file := BytesIO(), "PNG")
            write_file(folder / name, file.getvalue())


def _images_of(name: str, sample: ScanSample) -> np.ndarray:
    return np.flatnonzero(sample.classes == sample.class_names.index(name))


def _thumbnail(images: ImageSet, row: int) -> np.ndarray:
    return thumbnail_of(shown(next(iter(replace(images, rows=np.array([row])))), images.levels).image)
