"""The registry of cues. To add one, write its class in a file of its own, and list it here."""

from skindeep.cues.background import Background
from skindeep.cues.base import Cue
from skindeep.cues.border import Border
from skindeep.cues.color import Color
from skindeep.cues.file import File
from skindeep.cues.grain import Grain
from skindeep.cues.spectrum import Spectrum
from skindeep.cues.texture import Texture

# In the order in which they are tested: a mark comes first, so that the others can leave it out.
CUES: dict[str, Cue] = {
    cue.name: cue
    for cue in (
        File(),
        Border(),
        Background(),
        Color(),
        Texture(),
        Grain(),
        Spectrum(),
    )
}
