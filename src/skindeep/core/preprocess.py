"""What a model expects of its input. It travels with the weights, in runs and exports."""

from dataclasses import asdict, dataclass, replace
from typing import Literal

from PIL import Image

from skindeep.core.errors import require
from skindeep.core.folders import Json

MAX_SIDE = 4096
Storage = Literal["8-bit", "fractions", "deep"]  # fractions are floats in [0, 1]


@dataclass(frozen=True)
class Levels:
    """The stored values that become 0 and 1."""

    black: float
    white: float
    # "data" is the depth that the images use. "max" is the user's #max=, and "window" their #min= and #max=.
    origin: Literal["data", "max", "window"] = "data"
    stored: Storage = "deep"  # a model's levels apply to the sets that are stored as its training set was


SIXTEEN_BITS = Levels(0, 65535)


@dataclass(frozen=True)
class Preprocess:
    """Resize, then crop the center to `size`; `mean` and `std` apply to floats in [0, 1], red first."""

    size: tuple[int, ...] = ()  # (height, width); empty until the data settles it
    channels: int = 3
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    resize: tuple[int, ...] = ()  # (shorter side,) or (height, width); empty resizes the whole image to `size`
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos", "box", "hamming"] = "bilinear"
    crop_rounding: Literal["nearest", "down"] = "nearest"  # torchvision and transformers differ by a pixel
    native: bool = False  # `size` was taken from the data, so any other size is refused
    bgr: bool = False  # the channels are reversed as the last step, after normalization
    levels: Levels | None = None  # of the training images, unless their type settled them

    def __post_init__(self) -> None:
        sides_fit = len(self.size) in (0, 2) and all(1 <= side <= MAX_SIDE for side in self.size)
        require(sides_fit, f"--size takes N or HxW, from 1 to {MAX_SIDE}; found {'x'.join(map(str, self.size))}.")
        for name, values in (("mean", self.mean), ("std", self.std)):
            require(
                len(values) in (1, self.channels),
                f"--{name} has {len(values)} values, but the model takes {self.channels} channel(s).",
            )
            require(
                all(abs(value) <= 2 for value in values),
                f"--{name} applies to pixels in [0, 1]: divide {', '.join(map(str, values))} by 255.",
            )
        require(min(self.std) > 0, "--std must be above zero.")
        require(self.channels == 3 or not self.bgr, f"--bgr needs 3 channels, and the model takes {self.channels}.")

    def describe(self) -> Json:
        """As stored, without `bgr` and `levels` where they are off. A model's fingerprint hashes this."""
        return {key: value for key, value in asdict(self).items() if value or key not in ("bgr", "levels")}

    def geometry_only(self) -> "Preprocess":
        """For a wrapper around a classifier, which normalizes and reverses channels itself."""
        return replace(self, mean=(0.0,), std=(1.0,), bgr=False)

    def uncropped(self) -> "Preprocess":
        """The whole image is resized, so that nothing at its edges is lost."""
        return replace(self, resize=())

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.channels, self.size[0], self.size[1]

    def _resized(self, height: int, width: int) -> tuple[int, ...]:
        target, shorter = self.resize or self.size, min(height, width)
        return (target[0] * height // shorter, target[0] * width // shorter) if len(target) == 1 else target

    def crops_again(self, height: int, width: int) -> bool:
        """Whether an image that already has the model's size would be enlarged, and lose its edges."""
        return (height, width) == self.size and self._resized(height, width) != self.size

    def fit(self, image: Image.Image) -> Image.Image:
        height, width = self.size
        target = self._resized(image.height, image.width)
        require(max(target) <= 16 * MAX_SIDE, f"An image of {image.width}×{image.height} pixels is too thin to crop.")
        image = image.resize((target[1], target[0]), Image.Resampling[self.interpolation.upper()])
        spare = (image.height - height, image.width - width)
        top, left = (round(pixels / 2) if self.crop_rounding == "nearest" else pixels // 2 for pixels in spare)
        return image.crop((left, top, left + width, top + height)) if any(spare) else image
