"""The registry of cues. To add one, write its class in a file of its own, and list it here."""

from collections.abc import Sequence

from skindeep.cues.background import Background
from skindeep.cues.base import Cue
from skindeep.cues.border import Border
from skindeep.cues.color import Color
from skindeep.cues.file import File
from skindeep.cues.grain import Grain
from skindeep.cues.patch import Patch
from skindeep.cues.spectrum import Spectrum
from skindeep.cues.texture import Texture

# In the order of the audit: a mark comes first, so that the others can leave it out.
CUES: dict[str, Cue] = {
    cue.name: cue
    for cue in (
        File(),
        Patch(),
        Border(),
        Background(),
        Color(),
        Texture(),
        Grain(),
        Spectrum(),
    )
}


def audited_cues(size: Sequence[int], has_masks: bool = True) -> list[Cue]:
    """Those that images of this height and width can show."""
    cues = (cue for cue in CUES.values() if cue.is_audited and cue.least_side <= min(size))
    return [cue for cue in cues if has_masks or not cue.needs_masks]


def cue_named(name: str) -> Cue:
    """A stored audit may hold a cue that is not in the registry. It then goes by its name."""
    return CUES.get(name) or type(name, (Cue,), {"name": name, "title": name})()
