import io

import numpy as np
from PIL import Image, ImageDraw


def scene(seed, side=48):
    """Smooth blobs, unlike those of any other seed."""
    blobs = np.random.default_rng(seed).integers(0, 256, (6, 6, 3), np.uint8)
    return Image.fromarray(blobs).resize((side, side), Image.BICUBIC)


def jpeg(image, quality):
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


def part(seed, side=128, play=2):
    """A plate with a hole, under a fixed camera: its own place and noise, and in odd seeds a scratch."""
    random, image = np.random.default_rng(seed), Image.new("L", (side, side), 40)
    draw, middle = ImageDraw.Draw(image), side // 2 + random.integers(-play, play + 1, 2)
    draw.rectangle([*(middle - side // 3), *(middle + side // 3)], 180)
    draw.ellipse([*(middle - side // 8), *(middle + side // 8)], 40)
    if seed % 2:
        start = middle + random.integers(side // 6, side // 4, 2)
        draw.line([*start, *(start + 6)], 70)
    return Image.fromarray((image + random.normal(0, 3, (side, side))).clip(0, 255).astype(np.uint8))
