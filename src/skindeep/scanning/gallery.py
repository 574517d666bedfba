"""The pictures of a scan, stored beside its figures so that the report needs no data."""

from collections.abc import Iterable
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from skindeep.core.folders import Json, write_file
from skindeep.cues.views import thumbnail_of
from skindeep.data.imageset import ImageSet
from skindeep.scanning.cues.base import Cue
from skindeep.scanning.results import Copy
from skindeep.scanning.survey import Survey

_EXAMPLES, _CLASSES, _MEANS, _COPIES, _GAP = 7, 6, 24, 8, 3


class Gallery:
    def __init__(self, survey: Survey) -> None:
        self._survey, self._pictures = survey, dict[str, np.ndarray]()
        self._means: dict[str, str] = {}
        self._copies: dict[str, list[str]] = {}
        self._cues, self._groups = (
            {name: self._strips(cue) for name, cue in cues.items() if cue.finding.flagged}
            for cues in (survey.cues, survey.groups)
        )
        for name in survey.sample.class_names[:_MEANS]:
            self._add_mean(name)

    def _add(self, pictures: Iterable[np.ndarray]) -> str:
        name = f"samples/{len(self._pictures)}.png"
        padded = [np.pad(picture, ((0, 0), (0, _GAP), (0, 0)), constant_values=255) for picture in pictures]
        self._pictures[name] = np.hstack(padded)[:, :-_GAP]
        return name

    def _images_of(self, name: str) -> np.ndarray:
        sample = self._survey.sample
        return np.flatnonzero(sample.classes == sample.class_names.index(name))

    def _add_mean(self, name: str) -> None:
        if name not in self._means:
            self._means[name] = self._add(
                [self._survey.sample.thumbnails[self._images_of(name)].mean(0).astype(np.uint8)]
            )

    def _strips(self, cue: Cue) -> Json:
        """The flagged classes, then for contrast those that the cue tells best."""
        finding = cue.finding
        others = sorted(
            finding.per_class,
            key=lambda name: (finding.per_class[name].flagged, -(finding.per_class[name].accuracy or 0)),
        )
        names = list(dict.fromkeys([*finding.flagged_classes[: _CLASSES - 2], *others]))[:_CLASSES]
        for name in names:
            self._add_mean(name)
        strips = {name: self._add(cue.isolate(self._images_of(name)[:_EXAMPLES])) for name in names}
        return {"caption": cue.caption, "classes": strips}

    def add_copies(self, name: str, copies: list[Copy], data: ImageSet, other: ImageSet) -> None:
        shown = copies[:_COPIES]
        originals = _thumbnails(data, [copy.original_row for copy in shown])
        again = _thumbnails(other, [copy.row for copy in shown])
        self._copies[name] = [self._add([again[copy.row], originals[copy.original_row]]) for copy in shown]

    def to_json(self) -> Json:
        return {"means": self._means, "cues": self._cues, "groups": self._groups, "copies": self._copies}

    def write(self, folder: Path) -> None:
        for name, pixels in self._pictures.items():
            Image.fromarray(pixels).save(file := BytesIO(), "PNG")
            write_file(folder / name, file.getvalue())


def _thumbnails(images: ImageSet, rows: list[int]) -> dict[int, np.ndarray]:
    wanted = replace(images, rows=np.unique(np.array(rows, int)))
    return {row: thumbnail_of(item, images.white) for row, item in zip(wanted.rows.tolist(), wanted, strict=True)}
