"""How figures are worded and drawn. It knows no probe, cue or folder."""
