"""What the teacher finds in the images of one set: their objects, and small things that recur in a class."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from skindeep.models.teacher import Teacher
from skindeep.transforms.geometry import pixel_centers
from skindeep.transforms.regions import depth

FITTED_ON = 300  # images
FEWEST_OF_A_CLASS = 4  # in which to look for a mark
_OBJECT, _BACKGROUND = 0.85, 0.4  # seeds lie above and below these ranks of attention
_DIMENSIONS, _SEED_IMAGES = 96, 16
_MARK_AREA = 1 / 9  # a thing that fills more of the image is no mark
_EVIDENT = 0.4, 0.55  # for the two kinds of `marks`. Ears, eyes and wheels score up to 0.25 and 0.45.
_ALIKE_ALL_OVER = 0.7  # photos of objects reach 0.63, and crops of tissue or of places have 0.8 or more
_CHUNK = 32


class Marks(NamedTuple):
    """A patch that stands for each of some classes."""

    prototypes: Tensor
    scores: Tensor


class Sight:
    """It is fitted on a sample, and then applies to any image of the set."""

    def __init__(self, teacher: Teacher, pixels: Tensor, truth: np.ndarray) -> None:
        self.teacher, self._pixels, self._truth = teacher, pixels[:FITTED_ON], truth[:FITTED_ON]

    def _look(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        _, patches, attention = self.teacher.look(pixels)
        assert patches is not None and attention is not None
        return patches.float(), attention.float()

    @cached_property
    def _object_classifier(self) -> tuple[Tensor, Tensor]:
        """Attention is patchy and favors faces, so it only gives seeds to one ridge classifier of all patches."""
        seeds: tuple[list[Tensor], list[Tensor]] = [], []
        for patches, attention in map(self._look, self._pixels.split(_CHUNK)):
            y, x = pixel_centers(attention)
            order = (attention * (-y.square() - x.square()).exp()).flatten(1).argsort(dim=1, stable=True)
            ranks = order.argsort(1).view_as(attention) / order.shape[1]
            seeds[0].append(patches[ranks >= _OBJECT])
            seeds[1].append(patches[ranks < _BACKGROUND])
        objects, others = map(torch.cat, seeds)
        center = (objects.mean(0) + others.mean(0)) / 2
        spread = torch.stack([(part - center).T @ (part - center) / len(part) for part in (objects, others)]).mean(0)
        penalty = (spread.diag().mean() + 1e-6) * torch.eye(len(spread))
        return center, torch.linalg.solve(spread + penalty, objects.mean(0) - center)

    @cached_property
    def finds_object(self) -> bool:
        """Whether, in a typical image, the teacher sees something else in the middle than along the rim."""
        middles, rims = [], []
        for patches, _ in map(self._look, self._pixels.split(_CHUNK)):
            depths = depth(*patches.shape[1:3])
            middles.append(patches[:, depths > 1 / 3].mean(1))
            rims.append(patches[:, depths < 1 / 12].mean(1))
        middle, rim = (torch.cat(means) - self._projection[0].mean((0, 1)) for means in (middles, rims))
        return bool(F.cosine_similarity(middle, rim).median() < _ALIKE_ALL_OVER)

    def object_scores(self, pixels: Tensor) -> Tensor:
        """(N, 1, rows, columns), above zero on the object."""
        center, weight = self._object_classifier
        scores = torch.cat([(self._look(part)[0] - center) @ weight for part in pixels.split(_CHUNK)])[:, None]
        return (scores + F.avg_pool2d(scores, 3, 1, 1, count_include_pad=False)) / 2

    def objects(self, pixels: Tensor) -> Tensor:
        """(N, 1, H, W), true on the object."""
        return F.interpolate(self.object_scores(pixels), pixels.shape[2:], mode="bilinear") > 0

    @cached_property
    def _projection(self) -> tuple[Tensor, Tensor]:
        """Each place's mean, which would tie a patch to where it lies, and the main directions of the rest."""
        parts = self._pixels.split(_CHUNK)
        mean = torch.stack([self._look(part)[0].sum(0) for part in parts]).sum(0) / len(self._pixels)
        rests = ((self._look(part)[0] - mean).flatten(0, 2) for part in parts)
        return mean, torch.linalg.eigh(torch.stack([rest.T @ rest for rest in rests]).sum(0))[1][:, -_DIMENSIONS:]

    def _directions(self, pixels: Tensor) -> Tensor:
        mean, axes = self._projection
        return torch.cat([F.normalize((self._look(part)[0] - mean) @ axes, dim=3) for part in pixels.split(_CHUNK)])

    @cached_property
    def marks(self) -> tuple[Marks, Marks] | None:
        return self.marks_among(self._pixels, self._truth)

    def marks_among(self, pixels: Tensor, truth: np.ndarray) -> tuple[Marks, Marks] | None:
        """The small things that most set each class apart, and those that recur most exactly. None with too few images.

        The second finds a mark that every class has in another color, which the teacher hardly tells apart.
        """
        outputs, counts = np.unique(truth, return_counts=True)
        classes = [outputs[at] for at in np.argsort(-counts, kind="stable") if counts[at] >= FEWEST_OF_A_CLASS]
        if len(outputs) < 2 or not classes:
            return None
        patches = self._directions(pixels).flatten(1, 2)
        seeds, reach = max(2, _SEED_IMAGES // len(classes)), math.ceil(_MARK_AREA * patches.shape[1])
        best: tuple[list[tuple[Tensor, Tensor]], ...] = [], []
        for output in classes:
            is_own = torch.from_numpy(truth == output)
            first = is_own.nonzero()[: min(seeds, int(is_own.sum()) // 2), 0]
            tried, is_new = patches[first].flatten(0, 1), is_own.index_fill(0, first, False)
            # For each image and tried patch: the best match, and how good matches still are past a mark's size.
            nearest = torch.from_numpy(
                np.concatenate([np.sort(tried @ part.mT)[..., [-1, -reach]] for part in patches.split(4)])
            )
            (peak, around), (peak_elsewhere, around_elsewhere) = (nearest[rows].mean(0).T for rows in (is_new, ~is_own))
            telling = peak - peak_elsewhere - (around - around_elsewhere).clamp(min=0)
            for found, scores in zip(best, (telling, peak - around), strict=True):
                found.append((tried[scores.argmax()], scores.max()))
        telling_marks, exact_marks = (Marks(*map(torch.stack, zip(*found, strict=True))) for found in best)
        return telling_marks, exact_marks

    def locate(self, pixels: Tensor, marks: Marks) -> tuple[Tensor, Tensor]:
        """For each image, the center (y, x) of its best match from 0 to 1, and how alike that is."""
        likeness = self._directions(pixels) @ marks.prototypes.T
        # A match of a clear mark goes before an equal match of a doubtful one.
        maps = (likeness + marks.scores).amax(3)[:, None]
        fine = F.avg_pool2d(F.interpolate(maps, scale_factor=4, mode="bicubic"), 5, 1, 2, count_include_pad=False)
        places = torch.stack(torch.unravel_index(fine.flatten(1).argmax(1), fine.shape[2:]), 1)
        return (places + 0.5) / torch.tensor(fine.shape[2:]), likeness.flatten(1).amax(1)

    def evident_marks(self) -> Marks | None:
        """Those whose scores no part of an object reaches."""
        for marks, least in zip(self.marks or (), _EVIDENT, strict=False):
            if (is_evident := marks.scores >= least).any():
                return Marks(*(column[is_evident] for column in marks))
        return None
