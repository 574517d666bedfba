"""Casts, stains, saturation and turned hues."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from skindeep.causes.tone import matching_curve
from skindeep.causes.trait import Change, Correction, Trait, thinned
from skindeep.transforms.gray import is_gray

# Orthonormal: lightness, red against cyan, and green against blue.
_AXES = np.array([[1, 1, 1], [2, -1, -1], [0, 1, -1]]) / np.sqrt([[3], [6], [2]])
_HUES = ("redder", "yellower", "greener", "more cyan", "bluer", "more purple")
_FLOOR = 0.01**2  # of a variance, so that a gray set's rounding is not blown up into color
_MOST_PIXELS = 20_000


def _pixels(images: Tensor) -> np.ndarray:
    pixels = thinned(images).movedim(1, -1).reshape(-1, 3).cpu().numpy()
    return pixels[np.random.default_rng(0).integers(len(pixels), size=_MOST_PIXELS)].astype(float)


def _root(matrix: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(values) @ vectors.T


def _transport(given: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The linear map that gives one covariance the other, and moves colors least (Pitié and Kokaram, 2007)."""
    root = _root(np.cov(given.T) + _FLOOR * np.eye(3))
    inverse = np.linalg.inv(root)
    return inverse @ _root(root @ (np.cov(wanted.T) + _FLOOR * np.eye(3)) @ root) @ inverse


def _alignment(given: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Turns the main axes of one cloud of colors onto the other's, as from one stain to another, with one gain."""
    (spreads, axes), (wanted_spreads, wanted_axes) = (np.linalg.eigh(np.cov(cloud.T)) for cloud in (given, wanted))
    wanted_axes *= np.where((axes * wanted_axes).sum(0) < 0, -1, 1)
    return wanted_axes @ axes.T * np.sqrt(wanted_spreads[-1] / (spreads[-1] + _FLOOR))


def _turn(degrees: float, mirror: int = 1) -> np.ndarray:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return _AXES.T @ np.array([[1, 0, 0], [0, cos, -sin * mirror], [0, sin, cos * mirror]]) @ _AXES


def _best_turn(given: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Of the hue circle. Mirrored, it also undoes swapped channels."""
    given, wanted = given[:2000], wanted[:2000]
    directions = np.hstack([_turn(degrees) @ _AXES[1:2].T for degrees in range(0, 180, 45)])
    target = np.sort(wanted @ directions, 0)
    turns = [_turn(degrees, mirror) for mirror in (1, -1) for degrees in range(0, 360, 15)]
    return min(turns, key=lambda turn: np.abs(np.sort(given @ (turn.T @ directions), 0) - target).mean())


def _linear(matrix: np.ndarray, given: np.ndarray, wanted: np.ndarray) -> Change:
    """With the offset that makes the means equal."""
    weights, offset = torch.tensor(matrix.T), torch.tensor(wanted.mean(0) - matrix @ given.mean(0))
    return lambda images: (images.movedim(1, -1) @ weights.to(images) + offset.to(images)).movedim(-1, 1).clamp(0, 1)


def _tint(images: Tensor) -> Tensor:
    means = thinned(images).mean((2, 3), keepdim=True) + 0.01
    return means / means.mean(1, keepdim=True)


def _corrections(site: Tensor, home: Tensor) -> Iterator[Correction]:
    if site.shape[1] != 3 or (is_gray(thinned(site)).all() and is_gray(thinned(home)).all()):
        return
    given, wanted = _pixels(site), _pixels(home)
    words, turn, tint = _describe(given, wanted), _best_turn(given, wanted), _tint(home).mean(0)
    for matrix in (_transport(given, wanted), _alignment(given, wanted), _transport(given @ turn.T, wanted) @ turn):
        yield Correction(_linear(matrix, given, wanted), words)
    # Light on dark, as with a fluorescent stain. A mere negative is a matter of tone.
    if np.linalg.norm(_AXES[1:] @ (given.mean(0) + wanted.mean(0))) > 0.1:
        yield Correction(_linear(-_alignment(given, wanted), given, wanted), words)
    curves = [matching_curve(site[:, [channel]], home[:, [channel]]) for channel in range(3)]
    yield Correction(lambda images: torch.stack([curves[c](images[:, c]) for c in range(3)], 1), words)
    yield Correction(lambda images: (images * tint / _tint(images)).clamp(0, 1), words)
    # The sets may be alike as wholes, with the classes' colors swapped.
    yield Correction(_linear(_turn(180), given, wanted), words)


def _describe(given: np.ndarray, wanted: np.ndarray) -> str:
    there, here = given @ _AXES[1:].T, wanted @ _AXES[1:].T
    red, green = there.mean(0) - here.mean(0)
    vividness, usual = (np.linalg.norm(tints, axis=1).mean() for tints in (there, here))
    if vividness < 0.6 * usual:
        return "The site's colors are paler than yours."
    if np.hypot(red, green) > max(0.04, np.linalg.norm(there.std(0)) - np.linalg.norm(here.std(0))):
        return f"The site's images are {_HUES[round(np.arctan2(green, red) / np.pi * 3) % 6]} than yours."
    if vividness > 1.5 * usual:
        return "The site's colors are stronger than yours."
    return "The model does better with the site's colors changed."


COLOR = Trait("color", "Correcting the colors", _corrections, recolors=True)
