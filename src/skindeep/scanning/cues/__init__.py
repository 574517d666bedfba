"""The kinds of cue. To add one, write its class and list it here."""

from skindeep.scanning.cues.base import Cue
from skindeep.scanning.cues.border import Border
from skindeep.scanning.cues.color import Color
from skindeep.scanning.cues.file import File
from skindeep.scanning.cues.spectrum import Spectrum

CUES: dict[str, type[Cue]] = {"file": File, "border": Border, "color": Color, "spectrum": Spectrum}
