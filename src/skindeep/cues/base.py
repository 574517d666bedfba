"""What a cue is: something other than the object that can give the class away. See docs/extending.md."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple, Protocol

import numpy as np
from torch import Tensor

from skindeep.core.estimate import Estimate
from skindeep.cues.features import Feature
from skindeep.cues.finding import CLASS_THRESHOLD, THRESHOLD, Finding
from skindeep.cues.sight import Sight
from skindeep.cues.views import ImageViews
from skindeep.display.blocks import Section
from skindeep.transforms.base import Draws
from skindeep.transforms.regions import Box, swap_region

Region = Literal["objects", "marks"]  # what the teacher finds; the user's masks give the objects too
Change = Callable[[Tensor, Tensor, Draws], Tensor]  # from images and their donors, with pixels in [0, 1]


class Seen(NamedTuple):
    """What the scan sees of a cue in some images."""

    features: list[Feature]
    notes: Sequence[str] = ()  # what they leave out
    descriptions: Sequence[str] = ()  # each image's value in words, for a cue that no picture shows


class Told(NamedTuple):
    """What a report adds to a finding's figures."""

    place: str = ""  # follows the cue's title
    remark: str = ""
    sections: Sequence[Section] = ()


def _measure(tester: "Tester", swap: "Swap") -> Finding:
    return tester.measure(swap)


def _nothing_to_tell(finding: Finding) -> Told:
    return Told()


@dataclass(frozen=True)
class Scan:
    """Whether the data offers the cue."""

    see: Callable[[ImageViews, ImageViews], Seen]  # the second is DATA, which fixes any scale for another set
    threshold: float = 1 / 3  # of balanced accuracy, as a share of the way from chance to 100%
    advice: str = "Collect every class under the same conditions, or run skindeep harden."
    isolate: Callable[[ImageViews], np.ndarray] = lambda views: views.thumbnails  # pictures of the cue
    caption: str = "examples"
    needs_teacher: bool = False


@dataclass(frozen=True)
class Swap:
    """Whether a model takes the cue."""

    # Gives each image the cue of its donor. With `find`, or the need of objects, it also gets those of both.
    apply: Callable[..., Tensor]
    threshold: float = THRESHOLD
    class_threshold: float = CLASS_THRESHOLD
    find: Callable[[Tensor], Tensor] | None = None  # the costly part, done once for each image
    needs: Region | None = None
    least_side: int = 1  # smaller images cannot show it
    if_unchanged: str = "these images hardly differ in it"  # empty if a swap that changes nothing clears it
    blur: int = 4  # a change that averages out over squares of this side counts as none
    # For a cue that first chooses what to swap, or follows up. `details` are the keys that this adds, for rules.
    examine: Callable[["Tester", "Swap"], Finding] = _measure
    details: Mapping[str, object] = field(default_factory=dict)
    tell: Callable[[Finding], Told] = _nothing_to_tell

    def __call__(self, images: Tensor, donors: Tensor) -> Tensor:
        return (
            self.apply(images, donors, *map(self.find, (images, donors))) if self.find else self.apply(images, donors)
        )

    def is_possible(self, has_masks: bool, has_teacher: bool) -> bool:
        return has_teacher or self.needs is None or (self.needs == "objects" and has_masks)


def swap_of(region: Tensor) -> Swap:
    return Swap(partial(swap_region, region=region))


@dataclass(frozen=True)
class Augment:
    """Makes the cue useless in training. It takes all random numbers from the draws."""

    apply: Change
    perturbs: frozenset[str]  # the cues and probes that it resembles
    gently: Change | None = None  # for a view that must get the same answer as the unchanged image
    needs: Region | None = None  # images and donors then bring its mask as a last channel
    before_crop: bool = False  # it needs marks and masks in their places
    needs_host: bool = False  # it leaves the device, so no CUDA graph can record it
    is_default: bool = False  # the method `cure` applies it unless told not to
    is_harmless: bool = False  # it costs no accuracy, so every image gets it
    in_box: Callable[[Sequence[float]], Change] | None = None  # for a key of `cure` that takes a box


@dataclass(frozen=True)
class Cue:
    """It is scanned, audited and cured as far as it has those parts."""

    name: str  # its key in scan.json, audit.json, rules, `cure` and --keep
    title: str  # as in "The model leans on the border."
    scan: Scan | None = None
    swap: Swap | None = None
    cure: Augment | None = None
    meaning: str = ""  # a sentence, if the title does not explain itself
    carries_object: bool = False  # it is often real evidence, so a flag may be no fault
    presumes_object: bool = False  # in a picture with no one object, it is real evidence
    part_of: str = ""  # the cue with which it is kept, and toward whose status its swap counts
    scanned_as: tuple[str, ...] = ()  # other cues of the scan that show the same thing
    described_by: tuple[str, ...] = ()  # the families of phrases.toml that can put it into words
    kept: bool = False  # the user has declared it real evidence


class Replies(NamedTuple):
    right: np.ndarray
    label_score: np.ndarray  # the probability of the label


class Tester(Protocol):
    """The model and the audited images, as a swap's `examine` sees them."""

    pixels: Tensor  # of a random sample, with each image's class
    truth: np.ndarray
    has_masks: bool  # the user's own
    sight: Sight | None
    searched: int  # so many images serve `ask`, and do not measure what they chose
    spared: Box | None  # a patch that the later cues leave in place, so that it is reported once

    def objects(self, images: np.ndarray) -> Tensor | None:
        """The masks of some of the sample's images: the user's, or else the teacher's."""

    def covering(self, count: int, least: int, most: int) -> tuple[Tensor, np.ndarray, list[str]]:
        """Images to search, and their classes: the first `count`, and more of the rare classes, up to `most` in all.

        Last come the classes that have fewer than `least` among them. A search says nothing about those.
        """

    def ask(self, swap: Swap, images: np.ndarray, same_class: bool = False) -> Replies:
        """For some of the searched images, by their numbers. Nothing is recorded."""

    def measure(self, swap: Swap, briefly: bool = False) -> Finding:
        """The cue's effect, on as many images as settle it."""

    def untested(self) -> Finding: ...

    def measure_too(self, name: str, swap: Swap) -> Finding:
        """Another swap, on the images that measured the cue."""

    def drop_under(self, name: str, swap: Swap) -> Estimate:
        """The accuracy that is lost against unchanged images, on those that were not searched."""

    def save(self, picture: Tensor) -> str:
        """Returns its file among the report's pictures."""
