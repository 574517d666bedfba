"""Figures in one style, drawn without pyplot so that a caller's own figures and settings are left alone."""

import base64
import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from matplotlib import style
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from PIL import Image

from skindeep.core.messages import printable

# Okabe and Ito's palette, which color-blind readers can tell apart.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
INK, MUTED, LINE = "#1b2430", "#5d6877", "#dde2e8"

_STYLE = {
    "text.parse_math": False,
    "text.color": INK,
    "font.size": 9,
    "axes.prop_cycle": f"cycler(color={[color[1:] for color in COLORS]})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "axes.titlesize": 10,
    "axes.axisbelow": True,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "grid.color": LINE,
    "legend.frameon": False,
}


def color_of(number: int) -> str:
    return COLORS[number % len(COLORS)]


@contextmanager
def figure(width: float, height: float, dpi: int = 180, layout: Any = "constrained") -> Iterator[Figure]:
    """A figure of this size in inches. Call `png_bytes` inside the block, since ticks are made only when drawn."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield Figure((width, height), dpi, layout=layout)


def legend(owner: Any, handles: Sequence[Artist], labels: Sequence[str], **options: Any) -> None:
    """A legend on a figure or its axes. Matplotlib's own leaves out a label that starts with an underscore."""
    drawn = owner.legend(handles, ["label"] * len(labels), **options)
    for text, label in zip(drawn.get_texts(), labels, strict=True):
        text.set_text(printable(label))


def png_bytes(drawing: Figure, **metadata: str) -> bytes:
    file = io.BytesIO()
    drawing.savefig(file, format="png", metadata=metadata)
    return file.getvalue()


def image_bytes(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "PNG")
    return file.getvalue()


def data_uri(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"
