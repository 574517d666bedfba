"""A labelled grid of pictures, as `preview` writes it."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from skindeep.display.figures import MUTED, figure, png_bytes
from skindeep.display.wording import one_line

COLUMNS = 6
# In pixels.
_CELL, _GAP, _CAPTION, _LABELS, _HEADER, _NOTE, _DPI = 224, 10, 30, 250, 90, 70, 130


class Tile(NamedTuple):
    caption: str
    picture: Image.Image | None


class Strip(NamedTuple):
    """A row of at most COLUMNS tiles, or a note on why there are none."""

    title: str
    tiles: Sequence[Tile] = ()
    note: str = ""


def draw_grid(title: str, subtitle: str, strips: Sequence[Strip], **metadata: str) -> bytes:
    """All pictures have one size, and the first tile holds one."""
    first = strips[0].tiles[0].picture
    assert first is not None
    shown = tuple(max(1, side * _CELL // max(first.size)) for side in first.size)
    resampling = Image.Resampling.NEAREST if max(first.size) < _CELL else Image.Resampling.LANCZOS
    heights = [_height(strip, shown[1]) for strip in strips]
    width, height = _LABELS + COLUMNS * (_CELL + _GAP) + _GAP, _HEADER + sum(heights) + _GAP
    canvas = Image.new("RGB", (width, height), "white")
    with figure(width / _DPI, height / _DPI, _DPI, layout=None) as drawing:

        def write(x: float, y: float, text: str, size: int = 9, color: str | None = None, align: str = "left") -> None:
            drawing.text(x / width, 1 - y / height, text, size=size, color=color, ha=align, va="center")

        write(2 * _GAP, 30, _fitted(title, 110), size=13)
        write(2 * _GAP, 60, subtitle, color=MUTED)
        top = _HEADER
        for strip, extent in zip(strips, heights, strict=True):
            write(2 * _GAP, top + extent / 2, _fitted(strip.title, 20, lines=max(1, extent // 28)), size=10)
            write(_LABELS, top + extent / 2, strip.note, color=MUTED)
            for column, tile in enumerate(strip.tiles):
                left = _LABELS + column * (_CELL + _GAP)
                if tile.picture is not None:
                    corner = (left + (_CELL - shown[0]) // 2, top + extent - _GAP - shown[1])
                    canvas.paste(tile.picture.resize((shown[0], shown[1]), resampling), corner)
                write(left + _CELL / 2, top + _CAPTION / 2, _fitted(tile.caption, 22), align="center")
            top += extent
        drawing.figimage(np.asarray(canvas), zorder=-1)
        return png_bytes(drawing, **metadata)


def _height(strip: Strip, picture_height: int) -> int:
    if not strip.tiles:
        return _NOTE
    return max(_NOTE, picture_height + _GAP + (_CAPTION if any(tile.caption for tile in strip.tiles) else 0))


def _fitted(text: str, width: int, lines: int = 1) -> str:
    parts = textwrap.wrap(one_line(text), width) if lines > 1 else [one_line(text)]
    if len(parts) > lines or any(len(part) > width for part in parts):
        parts[lines - 1 :] = [f"{parts[lines - 1][: width - 1]}…"]
    return "\n".join(parts)
