"""The registry of cues. To add one, write its class in a file of its own, and list it here."""

from collections.abc import Sequence

from skindeep.cues.background import Background
from skindeep.cues.base import Cue
from skindeep.cues.border import Border
from skindeep.cues.color import Color
from skindeep.cues.file import File
from skindeep.cues.framing import Framing
from skindeep.cues.grain import Grain
from skindeep.cues.mark import Mark
from skindeep.cues.patch import Patch
from skindeep.cues.spectrum import Spectrum
from skindeep.cues.texture import Texture
from skindeep.cues.tone import Tone

# In the order of the audit: a fixed patch comes first, so that the others can leave it out.
CUES: dict[str, Cue] = {
    cue.name: cue
    for cue in (
        File(),
        Patch(),
        Mark(),
        Border(),
        Background(),
        Framing(),
        Tone(),
        Color(),
        Texture(),
        Grain(),
        Spectrum(),
    )
}

# What a kind of change in training perturbs, so that no probe of those is independent of it.
POINTWISE_CUES = frozenset({Color.name})
FILTER_CUES = POINTWISE_CUES | {Texture.name, Spectrum.name, "low-pass"}


def audited_cues(size: Sequence[int]) -> list[Cue]:
    """Those that images of this height and width can show."""
    return [cue for cue in CUES.values() if cue.is_audited and cue.least_side <= min(size)]


def cue_named(name: str) -> Cue:
    """A stored audit may hold a cue that is not in the registry. It then goes by its name."""
    return CUES.get(name) or type(name, (Cue,), {"name": name, "title": name})()
