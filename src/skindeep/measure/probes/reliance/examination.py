"""The order of the trials, and how many images each gets."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from torch import Tensor

from skindeep.core.folders import Json
from skindeep.measure.bench import Bench
from skindeep.measure.probes.reliance.border import ring_to_swap
from skindeep.measure.probes.reliance.cues import (
    BACKGROUND,
    BORDER,
    COLOR,
    GRAIN,
    LEAST_CHANGED,
    PATCH,
    SMALLEST_GRAINY_SIDE,
    TEXTURE,
    Kind,
)
from skindeep.measure.probes.reliance.figures import is_flagged
from skindeep.measure.probes.reliance.pairs import Pairs, Swap, share_changed
from skindeep.measure.probes.reliance.patch import find_patch, surroundings
from skindeep.measure.probes.reliance.picture import boxed, clearest, with_map
from skindeep.measure.probes.reliance.stopping import record_until_clear
from skindeep.measure.probes.reliance.texture import texture_trials
from skindeep.measure.probes.reliance.tint import try_tints
from skindeep.measure.sample import Trial
from skindeep.transforms.grain import swap_grain
from skindeep.transforms.regions import Box, swap_background, swap_border, swap_region
from skindeep.transforms.swap import swap_color

# Pairs for the searches, and for a patch that cannot be a mark, which is measured only to be shown.
_SCREENED, _MAPPED, _RINGED, _GLANCED_AT = 5, 16, 32, 100


def background_trials(pairs: Pairs, spec: str) -> tuple[Trial, ...]:
    sample, masks = pairs.sample, pairs.sample.masks
    if masks is None:
        return ()

    def render(own: np.ndarray, donors: np.ndarray) -> Tensor:
        objects = (masks[positions].to(sample.device) for positions in (own, donors))
        return swap_background(sample.images(own), sample.images(donors), *objects)

    return pairs.rendered(f"{spec}/{BACKGROUND.key}", render)


@dataclass(frozen=True)
class Examination:
    bench: Bench
    spec: str
    pairs: Pairs
    most: int  # pairs for each cue but color and texture, which get all
    first: int  # pairs before the first look at whether a cue can stop
    notes: Json = field(default_factory=lambda: {"changed": {}, "patch": {}})

    def run(self) -> Json:
        self._record(COLOR, self.pairs.trials(f"{self.spec}/{COLOR.key}", swap_color))
        self._record(TEXTURE, texture_trials(self.pairs, f"{self.spec}/{TEXTURE.key}"))
        if not len(self.pairs):
            return self.notes
        if self.notes["changed"]["color"] < LEAST_CHANGED and self.pairs.sample.pixels.shape[1] == 3:
            self.notes["hue"] = try_tints(self.bench, f"{self.spec}/tint", self._mapped, self.most)
        # A mark is reported once, as a patch, and not again as a part of the border or as sharpness.
        mark = self._patch()
        self._border(mark)
        some = self.pairs[: self.most]
        if min(some.size) >= SMALLEST_GRAINY_SIDE:
            self._record(GRAIN, some.trials(f"{self.spec}/{GRAIN.key}", _sparing(mark, swap_grain)))
        self._record(BACKGROUND, background_trials(some, self.spec))
        return self.notes

    @property
    def _mapped(self) -> int:
        return min(_MAPPED, max(1, len(self.pairs) // 8))

    def _record(self, kind: Kind, trials: tuple[Trial, ...]) -> None:
        if not trials:
            return
        done = record_until_clear(self.bench, kind, f"{self.spec}/{kind.key}", trials, self.first)
        self.bench.show(shown := trials[1].of(np.arange(done)))
        if kind.if_unchanged:
            self.notes["changed"][kind.key] = share_changed(self.pairs.sample, shown, kind.blur)

    def _patch(self) -> Box | None:
        """Returns its box if it is flagged, and is known to be no part of a frame."""
        size, seen, condition = self.pairs.size, self.bench.seen, f"{self.spec}/{PATCH.key}"
        patch = find_patch(self.bench, self.pairs[: self._mapped], self.pairs, max(_SCREENED, self.first // 10))
        fresh = self.pairs[self._mapped :][: self.most if patch.may_be_mark else min(_GLANCED_AT, self.first)]
        self._record(PATCH, fresh.trials(condition, partial(swap_region, region=patch.box.mask(*size))))
        overall_and_classes = (None, *seen.classes)
        if patch.may_be_mark and any(PATCH.is_above_threshold(seen, self.spec, label) for label in overall_and_classes):
            around = partial(swap_region, region=surroundings(patch.box, *size))
            for trial in fresh.trials(f"{condition}/surroundings", around, shown=False):
                self.bench.record(trial)

        image, save = clearest(self.pairs.sample.first(self.most), patch.box), self.bench.gallery.save
        self.notes["patch"] = {
            "box": [edge / side for edge, side in zip(patch.box, size * 2, strict=True)],
            "map": patch.map.round(3).tolist(),
            "may_be_mark": patch.may_be_mark,
            "pictures": [save(boxed(picture, patch.box)) for picture in (image, with_map(image, patch.map))],
        }
        is_found = any(is_flagged(seen, self.spec, PATCH, label) for label in overall_and_classes)
        return patch.box if is_found and patch.is_outlined else None

    def _border(self, mark: Box | None) -> None:
        searched = min(_RINGED, len(self.pairs) // 3)
        spared = torch.zeros(self.pairs.size, dtype=torch.bool) if mark is None else mark.mask(*self.pairs.size)
        swap = _sparing(mark, partial(swap_border, ring=ring_to_swap(self.bench, self.pairs[:searched], spared)))
        self._record(BORDER, self.pairs[searched:][: self.most].trials(f"{self.spec}/{BORDER.key}", swap))


def _sparing(box: Box | None, swap: Swap) -> Swap:
    if box is None:
        return swap
    return lambda images, donors: swap_region(swap(images, donors), images, box.mask(*images.shape[2:]))
