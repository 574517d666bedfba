"""All of the picture but its object."""

from collections.abc import Mapping

from torch import Tensor

from skindeep.cues.base import Cue, Setting
from skindeep.cues.border import Border
from skindeep.cues.finding import Finding
from skindeep.transforms.base import Draws
from skindeep.transforms.regions import swap_background


class Background(Cue):
    name, title = "background", "the background"
    needs_masks = before_crop = True
    scanned_as = (Border.name,)
    if_unchanged = "these images hardly differ in background"
    also_perturbs = Border.also_perturbs | {Border.name}

    def swap(self, images: Tensor, donors: Tensor) -> Tensor:
        return swap_background(images[:, :-1], donors[:, :-1], images[:, -1:] > 0, donors[:, -1:] > 0)

    def augment(self, images: Tensor, donors: Tensor, draws: Draws) -> Tensor:
        """The audit marks its figure as trained on."""
        return self.swap(images, donors)

    def treatment(self, finding: Finding, is_mild: bool, has_masks: bool) -> Mapping[str, Setting]:
        return {self.name if has_masks else Border.name: True}
