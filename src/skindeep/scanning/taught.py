"""The few images of a scan that the teacher sees."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from skindeep.copies import signature
from skindeep.core.messages import each_warning_once
from skindeep.core.preprocess import Preprocess
from skindeep.cues.sight import FITTED_ON, Sight
from skindeep.cues.views import SIDE, FileFacts, ImageViews, thumbnail_of
from skindeep.data.imageset import ImageSet
from skindeep.data.reader import Reader, to_float
from skindeep.measure.gallery import to_picture
from skindeep.models.teacher import Teacher
from skindeep.scanning.sample import ScanSample, rank


class Taught(NamedTuple):
    """Images in random order."""

    sight: Sight
    pixels: Tensor
    labels: Sequence[str]
    subjects: np.ndarray | None

    def sample(self, whole: ScanSample) -> ScanSample:
        """`whole` is the scan's usual sample, whose classes this one must cover."""
        pixels, labels = self.pixels[:FITTED_ON], self.labels[:FITTED_ON]
        pictures = [to_picture(to_float(image)) for image in pixels]
        thumbnails = np.stack([*map(thumbnail_of, pictures)])
        objects = interpolate(self.sight.object_scores(pixels), SIDE, mode="bilinear")[:, 0] > 0
        centers, likeness = torch.full((len(pixels), 2), 0.5), torch.zeros(len(pixels))
        if marks := self.sight.evident_marks():
            centers, likeness = self.sight.locate(pixels, marks)
        facts = [FileFacts(SIDE, SIDE, "", "")] * len(pixels)
        views = ImageViews(
            thumbnails, thumbnails[..., 1], facts, {}, objects.numpy(), (centers.numpy(), likeness.numpy())
        )
        known = [*whole.class_names, *whole.absent_classes]
        names = [name for name in dict.fromkeys([*known, *labels]) if name in labels]
        subjects = None if self.subjects is None else self.subjects[:FITTED_ON]
        classes, absent = np.array([*map(names.index, labels)]), [name for name in known if name not in names]
        return ScanSample(
            names,
            classes,
            views,
            [*map(signature, pictures)],
            subjects,
            absent,
            is_whole=False,
            has_object=self.sight.finds_object,
        )


def read_taught(
    whole: Reader | ImageSet, guide: Teacher | Sight, subject: str | None, seed: int, limit: int | None = None
) -> Taught:
    """`whole` is the set, or a finished pass over it. With a `Sight` as its guide, it is seen as another set was."""
    teacher = guide if isinstance(guide, Teacher) else guide.teacher
    images, read = (whole.images, whole) if isinstance(whole, Reader) else (whole, None)
    rows = np.sort(rank(images, seed, min(FITTED_ON, limit or FITTED_ON), read).rows)
    reader = Reader(replace(images, rows=rows), Preprocess(teacher.classifier.preprocess.size))
    with each_warning_once(never=[""]):  # the first pass has given them
        (batch,) = reader.batches(len(rows), "Reading for the teacher")
    order = np.argsort(batch.digests, kind="stable")
    pixels, labels = batch.pixels[order], [str(reader.labels[row]) for row in order]
    sight = guide if isinstance(guide, Sight) else Sight(teacher, pixels, np.unique(labels, return_inverse=True)[1])
    return Taught(sight, pixels, labels, None if subject is None else reader.subjects(subject)[order])
