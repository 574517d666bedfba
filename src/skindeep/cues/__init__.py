"""The built-in cues. Each is a record in a file of its own."""

from skindeep.cues import background, border, color, file, framing, grain, mark, patch, spectrum, texture, tone
from skindeep.cues.base import Cue

# In the order of the audit: a fixed patch comes first, so that the others can leave it out.
CUES: dict[str, Cue] = {
    each.CUE.name: each.CUE
    for each in (file, patch, mark, border, background, framing, tone, color, texture, grain, spectrum)
}
