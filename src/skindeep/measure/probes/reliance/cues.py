"""The cues whose pull is measured, and when each is flagged."""

from dataclasses import dataclass

from skindeep.measure.observations import Observations
from skindeep.measure.probes.reliance.pairs import pull_of


@dataclass(frozen=True)
class Kind:
    """A cue is flagged when the whole interval of its pull lies above the threshold. See docs/shortcuts.md."""

    key: str  # in audit.json and in conditions
    name: str  # as in "The model leans on color."
    threshold: float
    class_threshold: float  # higher where the other is low, since one of many classes passes that by chance
    scanned_as: tuple[str, ...]
    if_unchanged: str = ""  # why the swap may change too little to tell
    blur: int = 4  # a change that averages out over squares of this side is noise
    resembles: str = ""  # the perturbation in training that makes a low pull no evidence, if not its key

    def is_above_threshold(self, seen: Observations, spec: str, label: str | None) -> bool | None:
        low = pull_of(seen, f"{spec}/{self.key}", label).estimate(seen.subjects).low
        return None if low is None else low > (self.threshold if label is None else self.class_threshold)


COLOR = Kind("color", "color", 0.2, 0.2, ("color",), "these images hardly differ in color")
TEXTURE = Kind("texture", "texture", 0.15, 0.15, ("spectrum", "file"), "these images have hardly any texture", blur=1)
GRAIN = Kind("grain", "grain", 0.05, 0.2, (), resembles="texture")  # a second swap for texture
BORDER = Kind("border", "the border", 0.05, 0.2, ("border",), "these images have no backdrop or frame that differs")
PATCH = Kind("patch", "a fixed patch", 0.05, 0.2, ())
BACKGROUND = Kind("background", "the background", 0.05, 0.2, ("border",), "these images hardly differ in background")
KINDS = {kind.key: kind for kind in (COLOR, TEXTURE, BORDER, PATCH, BACKGROUND)}

# Below this side, blocks of 8 pixels hold the object's shape, and are too few to rank.
SMALLEST_GRAINY_SIDE = 64
# A swap that changes fewer of the images tells nothing by a low pull.
LEAST_CHANGED = 0.5
# A patch must pull this many times as much as its surroundings.
PATCH_LEAD = 2
TINT_THRESHOLD = 0.1
