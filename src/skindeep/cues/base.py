"""What a cue is: something other than the object that can give the class away. See docs/extending.md."""

from collections.abc import Callable, Iterable, Mapping
from typing import ClassVar, NamedTuple, Protocol

import numpy as np
from torch import Tensor

from skindeep.core.estimate import Estimate
from skindeep.core.specs import convert
from skindeep.cues.finding import CLASS_MARGIN, Finding
from skindeep.cues.sight import Sight
from skindeep.cues.traits import Trait
from skindeep.cues.views import ImageViews
from skindeep.display.blocks import Section
from skindeep.transforms.base import Draws
from skindeep.transforms.regions import Box

Swap = Callable[[Tensor, Tensor], Tensor]  # from images and their donors
Setting = bool | tuple[float, ...]  # the value of a key of the method `cure`


class Replies(NamedTuple):
    right: np.ndarray
    label_score: np.ndarray  # the probability of the label


class Tester(Protocol):
    """The model and the audited images, for a cue that has to choose what it swaps."""

    searched: int  # so many images are set aside for choosing, and never measure what was chosen
    pixels: Tensor  # of a random sample, with each image's class
    truth: np.ndarray
    has_masks: bool  # the user's own
    sight: Sight | None

    def objects(self, images: np.ndarray) -> Tensor | None:
        """The masks of some of the sample's images: the user's, or else the teacher's."""

    def ask(self, swap: Swap, images: np.ndarray, same_class: bool = False) -> Replies:
        """For some of the searched images, by their numbers. Nothing is recorded."""

    def measure_too(self, name: str, swap: Swap) -> Finding:
        """Another swap, on the images that measured the cue."""

    def drop_under(self, name: str, swap: Swap) -> Estimate:
        """The accuracy that is lost against unchanged images, on those that were not searched."""

    def save(self, picture: Tensor) -> str:
        """Returns its file among the report's pictures."""


class Cue:
    """A cue is scanned if it has `features`, audited if it has `swap`, and cured if it has `augment`.

    `swap` and `augment` get batches of pixels in [0, 1]. They must be different changes, or the audit of a cured
    model would only repeat its training.
    """

    name: ClassVar[str]  # its key in scan.json, audit.json, rules, `cure` and --keep
    title: ClassVar[str]  # as in "The model leans on the border."
    meaning: ClassVar[str] = ""  # a sentence that follows that one, if the title does not explain itself
    carries_object: ClassVar[bool] = False  # it is often real evidence, so a flag may be no fault
    needs_masks = False  # in `swap`, images and donors then bring the object's mask as a last channel
    needs_teacher: ClassVar[bool] = False
    uses_teacher: ClassVar[bool] = False  # where there is one, so it is tried on fewer images
    described_by: ClassVar[tuple[str, ...]] = ()  # the families of phrases.toml that can put it into words

    # The scan

    scan_margin: ClassVar[float] = 1 / 3  # of balanced accuracy, as a share of the way from chance to 100%
    scan_advice: ClassVar[str] = "Collect every class under the same conditions, or run skindeep harden."
    scan_caption: ClassVar[str] = "examples"  # what `isolate` shows

    def features(self, views: ImageViews, known: ImageViews) -> list[Trait]:
        """What the scan's learner sees. `known` is DATA, which fixes any scale when another set is measured."""
        raise NotImplementedError

    def isolate(self, views: ImageViews) -> np.ndarray:
        """Pictures of the cue."""
        return views.thumbnails

    def descriptions(self, views: ImageViews) -> list[str] | None:
        """Each image's value in words, for a cue that no picture shows."""
        return None

    def notes(self, views: ImageViews) -> Iterable[str]:
        """What the features leave out."""
        return ()

    # The audit

    margin: ClassVar[float] = 0.05
    class_margin: ClassVar[float] = CLASS_MARGIN
    part_of: ClassVar[str] = ""  # the cue under which it is stored, and whose status it shares in
    scanned_as: ClassVar[tuple[str, ...]] = ()  # other cues of the scan that show the same thing
    least_side: ClassVar[int] = 1  # smaller images cannot show it
    if_unchanged: ClassVar[str] = "these images hardly differ in it"  # empty if a swap that changes nothing clears it
    if_too_few: ClassVar[str] = "it needs two classes, and two images of one class"
    blur: ClassVar[int] = 4  # a change that averages out over squares of this side counts as none
    details: ClassVar[Mapping[str, object]] = {}  # the keys that `review` adds, each with what a rule may ask of it
    is_suspect = True  # false if the search has ruled it out, so that it is measured only to be shown

    def swap(self, images: Tensor, donors: Tensor) -> Tensor:
        """Give each image this cue from its donor, and keep the rest."""
        raise NotImplementedError

    def fitted(self, tester: Tester) -> "Cue":
        """The cue as it is to be swapped in these images, judged from them alone."""
        return self

    def search(self, tester: Tester, spared: Box | None) -> "Cue | None":
        """The same by the model's answers, or None if it cannot be. `spared` holds a patch that is reported apart."""
        return self

    def review(self, finding: Finding, tester: Tester) -> Finding:
        """Add details, or follow up on what was measured."""
        return finding

    def claims(self, finding: Finding) -> Box | None:
        """A mark that later cues leave in place, so that it is reported once."""
        return None

    def phrase(self, finding: Finding) -> str:
        return self.title

    def remarks(self, finding: Finding) -> Iterable[str]:
        """Sentences beside its figures."""
        return ()

    def sections(self, finding: Finding) -> Iterable[Section]:
        """For the page, beside the swaps that changed the model's answer."""
        return ()

    # The cure

    before_crop: ClassVar[bool] = False  # it needs marks and masks in their places
    region: ClassVar[str] = ""  # "objects" or "marks": in `augment`, images bring its mask as a last channel
    needs_host: ClassVar[bool] = False  # `augment` leaves the device, so no CUDA graph can record it
    is_default: ClassVar[bool] = False  # the method `cure` changes it unless told not to
    strong_from: ClassVar[float] = 0.3  # this far past its margin it does most of the work, and no image may keep it
    cured_with: ClassVar[str] = ""  # what images get, if not the cue from other images
    is_harmless: ClassVar[bool] = False  # its cure costs no accuracy, so every image gets it
    also_perturbs: ClassVar[frozenset[str]] = frozenset()  # other cues and probes that its cure resembles

    def augment(self, images: Tensor, donors: Tensor, draws: Draws) -> Tensor:
        """Make the cue useless in training. Take all random numbers from `draws`."""
        raise NotImplementedError

    def augment_gently(self, images: Tensor, donors: Tensor, draws: Draws) -> Tensor:
        """For a view that must get the same answer as the unchanged image."""
        return self.augment(images, donors, draws)

    def is_rough(self, finding: Finding) -> bool:
        """Whether other shortcuts show in its test too. It is then cured only mildly, and not beside a strong cue."""
        return False

    def treatment(self, finding: Finding, is_mild: bool, has_masks: bool) -> Mapping[str, Setting]:
        """The keys of `cure` that a flag calls for. A mild one leaves a pretrained model some of its evidence."""
        return {self.name: True}

    def set_to(self, value: str) -> "Cue | None":
        """The cue as a key of `cure` sets it, or None if that turns it off."""
        return self if convert(value, bool, f"{self.name} in method cure") else None

    def can_be_tested(self, has_masks: bool, has_teacher: bool) -> bool:
        return has_teacher or not (self.needs_teacher or (self.needs_masks and not has_masks))

    @property
    def perturbs(self) -> frozenset[str]:
        return self.also_perturbs | {self.name}

    def _overrides(self, hook: str) -> bool:
        return getattr(type(self), hook) is not getattr(Cue, hook)

    @property
    def is_scanned(self) -> bool:
        return self._overrides("features")

    @property
    def is_audited(self) -> bool:
        return self._overrides("swap")

    @property
    def is_searched(self) -> bool:
        return self._overrides("search")

    @property
    def is_curable(self) -> bool:
        return self._overrides("augment")
