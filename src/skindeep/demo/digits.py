"""The demo's digits, drawn from the fonts that matplotlib ships, so that nothing is downloaded."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
from matplotlib import get_data_path
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

SIDE = 32
_CANVAS = 2 * SIDE
_FONTS = (
    *("DejaVuSans", "DejaVuSans-Bold", "DejaVuSans-Oblique", "DejaVuSansMono", "DejaVuSansMono-BoldOblique"),
    *("DejaVuSerif", "DejaVuSerif-Bold", "DejaVuSerif-Italic", "STIXGeneral", "STIXGeneralBol", "STIXGeneralBolIta"),
    *("cmb10", "cmss10", "cmtt10"),
)


@cache
def _glyph(font: str, digit: int, stroke: int) -> Image.Image:
    face = ImageFont.truetype(Path(get_data_path(), "fonts", "ttf", f"{font}.ttf"), 54)
    left, top, right, bottom = face.getbbox(str(digit))
    canvas = Image.new("L", (_CANVAS, _CANVAS))
    corner = ((_CANVAS - left - right) / 2, (_CANVAS - top - bottom) / 2)
    ImageDraw.Draw(canvas).text(corner, str(digit), fill=255, font=face, stroke_width=stroke)
    return canvas


def _ink(digit: int, random: Generator) -> np.ndarray:
    """How much of each pixel the digit covers, in a random font and pose: (H, W, 1)."""
    glyph = _glyph(_FONTS[random.integers(len(_FONTS))], digit, int(random.integers(1, 3)))
    angle, shear = random.uniform(-0.25, 0.25, 2)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    matrix = turn @ np.array([[1, shear], [0, 1]]) * random.uniform(0.85, 1.2, 2)
    offset = _CANVAS / 2 * (1 - matrix.sum(1)) + random.uniform(-5, 5, 2)
    affine = np.column_stack([matrix, offset]).ravel().tolist()
    posed = glyph.transform(glyph.size, Image.Transform.AFFINE, affine, Image.Resampling.BILINEAR)
    return np.asarray(posed.reduce(_CANVAS // SIDE))[..., None] / 255


def _white_on_black(random: Generator) -> tuple[np.ndarray, np.ndarray]:
    return np.ones(3), np.zeros(3)


def _colored(random: Generator) -> tuple[np.ndarray, np.ndarray]:
    while True:
        ink, paper = random.random((2, 3))
        if np.linalg.norm(ink - paper) > 0.7:  # or nobody could read it
            return ink, paper


def _pattern(random: Generator) -> np.ndarray:
    """Stripes over colored blotches, around zero."""
    rows, columns = np.mgrid[:SIDE, :SIDE]
    angle, period, phase = random.uniform((0, 3, 0), (np.pi, 8, 2 * np.pi))
    stripes = np.sin(2 * np.pi * (rows * np.sin(angle) + columns * np.cos(angle)) / period + phase)
    coarse = Image.fromarray(random.integers(256, size=(6, 6, 3), dtype=np.uint8))
    blotches = np.asarray(coarse.resize((SIDE, SIDE), Image.Resampling.BICUBIC)) / 255 - 0.5
    return stripes[..., None] * random.uniform(-0.18, 0.18, 3) + 0.3 * blotches


def _textured(random: Generator) -> tuple[np.ndarray, np.ndarray]:
    ink, paper = _colored(random)
    return ink + _pattern(random), paper + _pattern(random)


STYLES: dict[str, Callable[[Generator], tuple[np.ndarray, np.ndarray]]] = {
    "white-on-black": _white_on_black,
    "colored": _colored,
    "textured": _textured,
}


def generate_digits(style: str, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """uint8 images (N, 32, 32, 3) and their labels, with the ten digits in turn."""
    random, labels = np.random.default_rng(seed), np.arange(count) % 10
    images = np.empty((count, SIDE, SIDE, 3), np.uint8)
    for row, digit in enumerate(labels.tolist()):
        cover, (ink, paper) = _ink(digit, random), STYLES[style](random)
        images[row] = (255 * (cover * ink + (1 - cover) * paper).clip(0, 1)).round()
    return images, labels
