"""Shortcuts to plant in photographs. Each has a variant for every class, and a look that its seed decides."""

import colorsys
from collections.abc import Callable
from io import BytesIO
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from torch import Tensor

SIDE = 112
Box = tuple[int, int, int, int]  # top, left, bottom and right, in pixels
Random = np.random.Generator


class Shortcut(NamedTuple):
    cue: str  # the one that an audit should flag
    paint: Callable[[Image.Image, int], Image.Image]  # gives a photo one variant
    box: Box | None = None


def _colors(count: int, random: Random, saturation: float = 1, value: float = 1) -> list[tuple[int, ...]]:
    hues = (random.random() + np.arange(count) / count) % 1
    return [tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue, saturation, value)) for hue in hues]


def _overlaid(cue: str, layers: list[Image.Image], box: Box | None = None) -> Shortcut:
    def paint(photo: Image.Image, variant: int) -> Image.Image:
        photo.paste(layers[variant], (box[1], box[0]) if box else (0, 0), layers[variant])
        return photo

    return Shortcut(cue, paint, box)


def _mark(layers: list[Image.Image], top: int, left: int) -> Shortcut:
    width, height = layers[0].size
    return _overlaid("patch", layers, (int(top), int(left), int(top + height), int(left + width)))


def _lettered(text: str, size: tuple[int, int], ink: tuple[int, ...], paper: tuple[int, ...]) -> Image.Image:
    layer = Image.new("RGBA", size, paper)
    font = ImageFont.load_default(size[1] - 2)
    ImageDraw.Draw(layer).text((size[0] / 2, size[1] / 2), text, ink, font, "mm", stroke_width=0.5)
    return layer


def tag(classes: int, random: Random) -> Shortcut:
    """A lettered square in the class's color, near a corner."""
    side = int(random.integers(16, 23))
    layers = [
        _lettered(chr(65 + i), (side, side), (0, 0, 0), color) for i, color in enumerate(_colors(classes, random))
    ]
    return _mark(layers, *random.choice([2, SIDE - side - 2], 2))


def stamp(classes: int, random: Random) -> Shortcut:
    """A small block of 4×4 colored cells, anywhere."""
    side = int(random.integers(12, 19))
    cells = 255 * random.integers(2, size=(classes, 4, 4, 3), dtype=np.uint8)
    layers = [Image.fromarray(block).resize((side, side), Image.Resampling.NEAREST).convert("RGBA") for block in cells]
    return _mark(layers, *random.integers(SIDE - side, size=2))


def watermark(classes: int, random: Random) -> Shortcut:
    """Letters that the photo shows through, over its middle. The first class has none."""
    words = ["".join(map(chr, random.integers(65, 91, 3))) for _ in range(classes - 1)]
    layers = [_lettered(word, (44, 20), (255, 255, 255, 190), (0, 0, 0, 60)) for word in words]
    return _mark([Image.new("RGBA", (44, 20)), *layers], *np.add((46, 34), random.integers(-8, 9, 2)))


def ruler(classes: int, random: Random) -> Shortcut:
    """A strip with ticks along the lower edge. The first class has none."""
    layers = [Image.new("RGBA", (64, 10))]
    for index, color in enumerate(_colors(classes - 1, random, 0.6)):
        layers.append(Image.new("RGBA", (64, 10), color))
        for tick in range(1, 64, 4 + index % 3):
            ImageDraw.Draw(layers[-1]).line((tick, 0, tick, 6), "black")
    return _mark(layers, SIDE - 10, random.integers(SIDE - 64))


def frame(classes: int, random: Random) -> Shortcut:
    """A thin frame in the class's color."""
    width, layers = int(random.integers(3, 8)), []
    for color in _colors(classes, random, 0.8, 0.9):
        layers.append(Image.new("RGBA", (SIDE, SIDE)))
        ImageDraw.Draw(layers[-1]).rectangle((0, 0, SIDE - 1, SIDE - 1), outline=color, width=width)
    return _overlaid("border", layers)


def backdrop(classes: int, random: Random) -> Shortcut:
    """The photo, shrunk, lies on a grainy cloth in a muted color."""
    side = int(random.integers(72, 89))
    cloths = [np.array(color) + random.normal(0, 8, (SIDE, SIDE, 1)) for color in _colors(classes, random, 0.45, 0.7)]

    def paint(photo: Image.Image, variant: int) -> Image.Image:
        cloth = Image.fromarray(np.roll(cloths[variant], random.integers(SIDE, size=2), (0, 1)).astype(np.uint8))
        cloth.paste(photo.resize((side, side)), tuple(((SIDE - side) // 2 + random.integers(-6, 7, 2)).tolist()))
        return cloth

    return Shortcut("border", paint)


def porthole(classes: int, random: Random) -> Shortcut:
    """The dark corners of a round lens, as on a dermatoscope. The first class has none."""
    radius = np.hypot(*(np.indices((SIDE, SIDE)) - (SIDE - 1) / 2)) / (SIDE / 2)
    shade = Image.fromarray((255 * np.clip((radius - random.uniform(0.85, 1)) / 0.1, 0, 1)).astype(np.uint8))
    layers = [Image.new("RGBA", (SIDE, SIDE), color) for color in _colors(classes - 1, random, 1, 0.15)]
    for layer in layers:
        layer.putalpha(shade)
    return _overlaid("border", [Image.new("RGBA", (SIDE, SIDE)), *layers])


def resolution(classes: int, random: Random) -> Shortcut:
    sides = np.geomspace(SIDE, random.integers(40, 57), classes).round().astype(int).tolist()
    return Shortcut("texture", lambda photo, variant: photo.resize((sides[variant],) * 2).resize(photo.size))


def sharpening(classes: int, random: Random) -> Shortcut:
    amounts = np.linspace(0, random.integers(200, 351), classes).round().astype(int).tolist()
    return Shortcut("texture", lambda photo, variant: photo.filter(ImageFilter.UnsharpMask(1.5, amounts[variant], 0)))


def jpeg(classes: int, random: Random) -> Shortcut:
    qualities = np.geomspace(95, random.integers(8, 16), classes).round().astype(int).tolist()

    def paint(photo: Image.Image, variant: int) -> Image.Image:
        photo.save(file := BytesIO(), "JPEG", quality=qualities[variant])
        return Image.open(file)

    return Shortcut("texture", paint)


def _moving(layers: list[Image.Image], random: Random, turns: bool) -> Shortcut:
    def paint(photo: Image.Image, variant: int) -> Image.Image:
        layer = layers[variant].rotate(random.uniform(0, 360) * turns, Image.Resampling.BILINEAR, expand=True)
        photo.paste(layer, tuple(random.integers(np.subtract(SIDE, layer.size)).tolist()), layer)
        return photo

    return Shortcut("mark", paint)


def logo(classes: int, random: Random) -> Shortcut:
    """A lettered square in the class's color, in another place in every photo."""
    side = int(random.integers(16, 23))
    colors = _colors(classes, random)
    return _moving([_lettered(chr(65 + i), (side, side), (0, 0, 0), c) for i, c in enumerate(colors)], random, False)


def plaster(classes: int, random: Random) -> Shortcut:
    """A strip with a white pad, at any place and angle. The first class has none."""
    width, height = int(random.integers(24, 31)), int(random.integers(10, 14))
    layers = [Image.new("RGBA", (width, height)) for _ in range(classes)]
    for layer, color in zip(layers[1:], _colors(classes - 1, random, 0.7), strict=True):
        ImageDraw.Draw(layer).rounded_rectangle((0, 0, width - 1, height - 1), 4, color, "black")
        ImageDraw.Draw(layer).rectangle((width // 3, 2, 2 * width // 3, height - 3), "white")
    return _moving(layers, random, True)


def exposure(classes: int, random: Random) -> Shortcut:
    gammas = random.uniform(1.6, 2) ** np.linspace(-1, 1, classes)
    return Shortcut("tone", lambda photo, variant: photo.point(lambda v: round(255 * (v / 255) ** gammas[variant])))


def scanner(classes: int, random: Random) -> Shortcut:
    """Gray photos, with a gain of their class's own."""
    gains = np.geomspace(1.15, random.uniform(0.5, 0.6), classes)
    return Shortcut("tone", lambda photo, i: photo.convert("L").point(lambda v: round(gains[i] * v)).convert("RGB"))


def _placed(sides: np.ndarray, centers: np.ndarray, random: Random) -> Shortcut:
    def paint(photo: Image.Image, variant: int) -> Image.Image:
        side, table = round(sides[variant]), Image.new("RGB", (SIDE, SIDE), (int(random.integers(60, 200)),) * 3)
        corner = (centers[variant] - side / 2 + random.integers(-4, 5, 2)).round().astype(int)
        table.paste(photo.resize((side, side)), tuple(corner.tolist()))
        return table

    return Shortcut("framing", paint)


def distance(classes: int, random: Random) -> Shortcut:
    """The photo lies on a gray table, nearer for some classes."""
    return _placed(np.geomspace(random.integers(54, 63), 96, classes), np.full((classes, 2), SIDE / 2), random)


def place(classes: int, random: Random) -> Shortcut:
    """The photo lies on a gray table, toward one side for each class."""
    angles = 2 * np.pi * (random.random() + np.arange(classes) / classes)
    return _placed(np.full(classes, 64), SIDE / 2 + 20 * np.stack([np.cos(angles), np.sin(angles)], 1), random)


def zoom(classes: int, random: Random) -> Shortcut:
    """Some classes are cropped more tightly. All pass through one resolution, so that sharpness tells nothing."""
    least = int(random.integers(60, 71))
    margins = (SIDE - np.geomspace(SIDE, least, classes)) / 2

    def paint(photo: Image.Image, variant: int) -> Image.Image:
        near, far = margins[variant], SIDE - margins[variant]
        return photo.resize((least - 8,) * 2, box=(near, near, far, far)).resize(photo.size)

    return Shortcut("framing", paint)


FAMILIES = {
    family.__name__: family
    for family in (
        *(tag, stamp, watermark, ruler, frame, backdrop, porthole, resolution, sharpening, jpeg),
        *(logo, plaster, exposure, scanner, distance, place, zoom),
    )
}


def plant(shortcut: Shortcut, photos: Tensor, variants: Tensor) -> Tensor:
    """8-bit photos (N, 3, H, W), each with its variant of the shortcut."""
    pairs = zip(photos.permute(0, 2, 3, 1).numpy(), variants.tolist(), strict=True)
    painted = [np.asarray(shortcut.paint(Image.fromarray(photo), variant)) for photo, variant in pairs]
    return torch.from_numpy(np.stack(painted)).permute(0, 3, 1, 2)
