"""Shifts of one known trait. They share no code with the corrections."""

from collections.abc import Callable
from io import BytesIO

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from scipy import ndimage

Shift = Callable[[Image.Image], Image.Image]
_random = np.random.default_rng(0)


def _of_values(change: Callable[[np.ndarray], np.ndarray]) -> Shift:
    return lambda image: Image.fromarray((255 * change(np.asarray(image) / 255).clip(0, 1)).round().astype(np.uint8))


def _hue(image: Image.Image) -> Image.Image:
    hue, *rest = image.convert("HSV").split()
    return Image.merge("HSV", (hue.point(lambda level: (level + 110) % 256), *rest)).convert("RGB")


def _jpeg(image: Image.Image) -> Image.Image:
    image.save(file := BytesIO(), "JPEG", quality=7)
    return Image.open(file).convert("RGB")


def _zoomed(factor: float) -> Shift:
    """Below 1, the edges are drawn outwards."""

    def zoomed(image: Image.Image) -> Image.Image:
        side = image.width
        padded = Image.fromarray(np.pad(np.asarray(image), [(side, side), (side, side), (0, 0)], "edge"))
        low, high = side * (1.5 - 0.5 / factor), side * (1.5 + 0.5 / factor)
        return padded.resize(image.size, Image.Resampling.LANCZOS, (low, low, high, high))

    return zoomed


def _behind_hand(color: tuple[float, ...], grain: float = 0) -> Shift:
    def repaint(pixels: np.ndarray) -> np.ndarray:
        skin = ndimage.gaussian_filter(pixels[..., 0] - pixels[..., 2], 1) > 0.07
        cover = ndimage.gaussian_filter(ndimage.binary_fill_holes(skin).astype(float), 0.6)[..., None]
        return cover * pixels + (1 - cover) * (color + _random.normal(0, grain, cover.shape))

    return _of_values(repaint)


def _behind_ink(level: float) -> Shift:
    """Of a sketch, whose closed outlines stay white inside."""

    def repaint(pixels: np.ndarray) -> np.ndarray:
        drawn = ndimage.binary_fill_holes(ndimage.binary_dilation(pixels[..., 0] < 0.9))
        return np.where(drawn[..., None], pixels, level)

    return _of_values(repaint)


def _behind_digit(backdrop: Callable[[int], np.ndarray]) -> Shift:
    return _of_values(lambda ink: ink + (1 - ink) * backdrop(len(ink)))


def _noise(spread: float, channels: int) -> Shift:
    return _of_values(lambda pixels: pixels + _random.normal(0, spread, (*pixels.shape[:2], channels)))


# For each model, the planted trait and a name.
SHIFTS: dict[str, dict[tuple[str, str], Shift]] = {
    "photos": {
        ("color", "green cast"): _of_values(lambda x: x * (0.45, 1.2, 0.55)),
        ("color", "turned hues"): _hue,
        ("tone", "overexposed"): lambda image: ImageEnhance.Brightness(image).enhance(3),
        ("sharpness", "JPEG"): _jpeg,
        ("sharpness", "box blur"): lambda image: image.filter(ImageFilter.BoxBlur(2)),
        ("scale", "farther"): _zoomed(0.55),
        ("scale", "nearer"): _zoomed(1.9),
    },
    "hands": {
        ("color", "purple stain"): _of_values(lambda x: 1 - (1 - x) * (0.5, 1.5, 0.3)),
        ("color", "swapped channels"): _of_values(lambda x: x[..., [1, 2, 0]]),
        ("tone", "gamma 3.5"): _of_values(lambda x: x**3.5),
        ("backdrop", "green cloth"): _behind_hand((0.1, 0.5, 0.2), 0.03),
        ("backdrop", "dark wall"): _behind_hand((0.1, 0.1, 0.12)),
        ("sharpness", "noise"): _noise(0.1, 3),
        ("scale", "nearer"): _zoomed(1.5),
    },
    "house numbers": {
        ("color", "orange light"): _of_values(lambda x: x * (1.5, 0.8, 0.15) + (0.25, 0, 0)),
        ("tone", "haze"): _of_values(lambda x: 0.7 + 0.25 * x),
        ("sharpness", "noise"): _noise(0.12, 3),
        ("scale", "farther"): _zoomed(0.6),
    },
    "sketches": {
        ("color", "blueprint"): lambda image: ImageOps.colorize(image.convert("L"), (120, 150, 255), (20, 40, 150)),
        ("tone", "negative"): ImageOps.invert,
        ("backdrop", "gray desk"): _behind_ink(0.45),
        ("sharpness", "blur"): lambda image: image.filter(ImageFilter.GaussianBlur(2)),
        ("scale", "farther"): _zoomed(0.5),
    },
    "digits": {
        ("color", "red ink"): _of_values(lambda x: x * (0.7, 0.05, 0.05)),
        ("tone", "faded"): _of_values(lambda x: 0.3 + 0.3 * x),
        ("tone", "negative"): ImageOps.invert,
        ("backdrop", "gradient"): _behind_digit(lambda side: np.linspace(0.4, 0.7, side)[:, None, None]),
        ("backdrop", "any color"): _behind_digit(lambda _: _random.uniform(0.2, 0.8, 3)),
        ("sharpness", "noise"): _noise(0.5, 1),
        ("scale", "farther"): _zoomed(0.6),
    },
}
