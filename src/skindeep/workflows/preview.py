"""`preview`: a picture of what probes, methods and corrections do to the user's images."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from skindeep.causes import TRAITS
from skindeep.core.errors import InputError, require
from skindeep.core.folders import PathLike, write_file
from skindeep.core.hardware import autocast, derive_seed, seeded
from skindeep.core.options import Size
from skindeep.core.preprocess import Levels, Preprocess
from skindeep.core.specs import convert
from skindeep.cues.sight import Sight
from skindeep.data.files import looks_like_image
from skindeep.data.imageset import Data, ImageSet, open_data, split_options
from skindeep.data.reader import Reader
from skindeep.data.sources.base import Files, Label
from skindeep.learn.methods import parse_method
from skindeep.learn.methods.adversarial import AdversarialMethod
from skindeep.learn.methods.base import Context, Method
from skindeep.learn.methods.randconv import RandConvMethod
from skindeep.learn.methods.recipe import Recipe
from skindeep.measure.gallery import to_picture
from skindeep.measure.probes import open_probes
from skindeep.measure.probes.alteration import Alteration
from skindeep.measure.probes.base import Probe, SampleProbe
from skindeep.measure.sample import Sample
from skindeep.models.classifier import Classifier, Loaded
from skindeep.models.load import Model, parse_size
from skindeep.models.teacher import Teacher, open_teacher
from skindeep.report.grid import COLUMNS, Strip, Tile, draw_grid
from skindeep.transforms.base import Draws
from skindeep.transforms.randconv import RandConv

_SIGNATURE = "skindeep preview"
_LONGEST_SIDE = 224
_CANDIDATES = 64  # images to read, so that a few unreadable ones do not matter
_MIXES = (0.9, 0.7, 0.5, 0.3, 0.1, 0.0)
_CPU = torch.device("cpu")


@dataclass(frozen=True)
class _Chosen:
    """The first COLUMNS images are shown, and the others may serve as donors."""

    sample: Sample
    labels: list[str]
    digests: np.ndarray

    @property
    def shown(self) -> Tensor:
        return self.sample.images(np.arange(min(COLUMNS, len(self.labels))))


def preview(
    data: Data,
    out: PathLike,
    *,
    probes: Iterable[str] | None = None,
    methods: Iterable[str] | None = None,
    shift: Data | None = None,
    teacher: Model | None = None,
    seed: int = 0,
    size: Size | None = None,
) -> Path:
    """Draw what probes and training methods do to a few images, and return the picture's path.

    Args:
        data: any DATA, or one image file.
        out: the PNG file to write. Only an earlier preview is overwritten.
        probes: the SPECs of probes to show.
        methods: the SPECs of methods to show. With none of these three, it shows the default probes and RandConv.
        shift: images from another site, to show with each of their traits made like DATA's.
        teacher: the MODEL that finds objects for the probe reliance, where DATA has no masks. By default none.
        seed: chooses the images and the random changes.
        size: the side, or height and width, to show images at. By default their own, up to 224 pixels.
    """
    if not probes and not methods and shift is None:
        probes, methods = None, ["randconv"]
    else:
        probes, methods = probes or [], [methods] if isinstance(methods, str) else methods
    asked, recipes = open_probes(probes), {spec: parse_method(spec) for spec in methods or []}
    require(seed >= 0, f"--seed must be at least 0, found {seed}.")
    path = _check_out(Path(out).expanduser())
    images = _open(data)
    preprocess = _preprocess(images, size)
    preprocess = replace(preprocess, levels=images.levels)  # a darker shift must stay darker
    chosen = _choose(images, preprocess, seed)
    if teacher is not None and chosen.sample.masks is None:
        chosen = replace(chosen, sample=_with_objects(chosen.sample, teacher))

    strips = [Strip("original", _tiles(chosen.shown, chosen.labels))]
    with torch.no_grad():
        for spec, probe in asked.items():
            strips += _probe_strips(spec, probe, chosen)
        for spec, recipe in recipes.items():
            with seeded(derive_seed(seed, spec)):
                strips += _method_strips(spec, recipe, chosen.shown, preprocess)
        if shift is not None:
            strips += _trait_strips(chosen, _choose(_open(shift), preprocess, seed))
    subtitle = f"At {preprocess.size[0]}×{preprocess.size[1]} pixels, with seed {seed}."
    if recipes:
        subtitle += " Where a method leaves the range from black to white, its picture is rescaled to fit."
    picture = draw_grid(f"Preview of {images.name}", subtitle, _packed(strips), Software=_SIGNATURE)
    try:
        write_file(path, picture)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot write {path} ({error.strerror}). Choose another --out.") from None
    return path


def _check_out(path: Path) -> Path:
    require(path.suffix.lower() == ".png", f"A preview is a PNG file, so --out must end in .png; found {path}.")
    require(
        not path.exists() or _is_preview(path),
        f"{path} exists, and is no earlier preview. Nothing was overwritten: choose another --out.",
    )
    return path


def _is_preview(path: Path) -> bool:
    try:
        with Image.open(path, formats=["PNG"]) as image:
            return image.info.get("Software") == _SIGNATURE
    except (OSError, ValueError, Image.DecompressionBombError):
        return False


def _open(data: Data) -> ImageSet:
    if isinstance(data, str | os.PathLike):
        location, options = split_options(os.fspath(data))
        path = Path(location).expanduser()
        if path.is_file() and looks_like_image(path):
            white = convert(options.pop("max", None), float | None, "#max=")
            require(not options, f"A single image takes only the option #max=, found #{next(iter(options), '')}=.")
            require(white is None or white > 0, "#max= must be above zero.")
            levels = None if white is None else Levels(0, white, "max")
            return ImageSet(location, Files(path.parent, [path.name], [""]), np.arange(1), levels)
    return open_data(data)


def _preprocess(images: ImageSet, size: Size | None) -> Preprocess:
    channels, *sides = images.first_shape()
    scale = min(1, _LONGEST_SIDE / max(sides))
    fitted = tuple(max(1, round(side * scale)) for side in sides) if size is None else parse_size(size)
    # Most models take gray images as RGB, and RandConv then colors them.
    return Preprocess(fitted, 3 if channels == 1 else channels, (0.5,), (0.5,))


def _choose(images: ImageSet, preprocess: Preprocess, seed: int) -> _Chosen:
    random = np.random.default_rng(seed)
    if (labels := images.labels) is None:
        images = images.limited(_CANDIDATES, seed)
    else:
        images = replace(images, rows=images.rows[np.sort(_in_turn(labels, random)[:_CANDIDATES])])
    reader = Reader(images, preprocess, with_masks=True)
    (batch,) = reader.batches(_CANDIDATES, "Reading")
    order = _in_turn(reader.labels, random)
    names = [str(reader.labels[row]) for row in order]
    masks = None if batch.masks is None else batch.masks[order]
    sample = Sample(batch.pixels[order], np.unique(names, return_inverse=True)[1], _CPU, seed, masks)
    return _Chosen(sample, names, batch.digests[order])


def _with_objects(sample: Sample, given: Model) -> Sample:
    teacher = open_teacher(given, sample.pixels.shape[2:], _CPU)
    if not (isinstance(teacher, Teacher) and teacher.sees_patches):
        return sample
    return replace(sample, masks=Sight(teacher, sample.pixels, sample.truth).objects(sample.pixels))


def _in_turn(labels: list[Label], random: np.random.Generator) -> list[int]:
    """Rows of a few classes, taking turns: the picture shows variety, and a swap finds donors of both kinds."""
    rows = defaultdict(list)
    for row in random.permutation(len(labels)).tolist():
        rows[labels[row]].append(row)
    groups = sorted(rows.values(), key=lambda group: len(group) == 1)[:COLUMNS]
    return [group[turn] for turn in range(_CANDIDATES) for group in groups if turn < len(group)]


def _tiles(images: Iterable[Tensor], captions: Iterable[str] = ()) -> list[Tile]:
    labels = iter(captions)
    return [Tile(next(labels, ""), to_picture(image)) for image in images]


def _probe_strips(spec: str, probe: Probe, chosen: _Chosen) -> list[Strip]:
    shown = chosen.shown
    if isinstance(probe, Alteration):
        _, channels, height, width = shown.shape
        alter = probe.prepare((channels, height, width), _CPU)
        return [Strip(spec, _tiles(alter(shown, chosen.digests[: len(shown)])))]
    if not isinstance(probe, SampleProbe):
        return [Strip(spec, note="This probe changes no pixels.")]
    trials = probe.trials(chosen.sample, spec)
    if all(trial.donors is None for trial in trials):
        some = [trials[index] for index in np.unique(np.linspace(0, len(trials) - 1, COLUMNS).round().astype(int))]
        captions = [trial.condition.removeprefix(f"{spec}/") for trial in some]
        return [Strip(spec, _tiles((trial.render(slice(1))[0] for trial in some), captions))]

    strips, donors = [], None
    for trial in trials:
        columns = trial.positions[trial.positions < len(shown)]
        if trial.shown and trial.donors is not None and len(columns):
            if donors is None or not np.array_equal(donors, trial.donors):
                donors = trial.donors
                tiles = _tiles(chosen.sample.images(donors[: len(columns)]), (chosen.labels[row] for row in donors))
                strips.append(Strip(f"{spec}: another class", _under(columns, tiles)))
            cue = trial.condition.removeprefix(f"{spec}/").split("/")[0]
            tiles = _tiles(trial.render(slice(len(columns))))
            strips.append(Strip(f"{spec}: with its {cue}", _under(columns, tiles)))
    return strips or [Strip(spec, note="A swap needs DATA with two classes, and two images of one class.")]


def _trait_strips(home: _Chosen, site: _Chosen) -> Iterator[Strip]:
    """In an audit, the model's answers choose among several corrections."""
    ours, theirs = (each.sample.images(np.arange(len(each.labels))) for each in (home, site))
    yield Strip("the shift", _tiles(site.shown, site.labels))
    for name, trait in TRAITS.items():
        title = f"{name}: the plainest correction"
        if correction := next(trait.corrections(theirs, ours), None):
            yield Strip(title, _tiles(correction.change(site.shown)))
        else:
            yield Strip(title, note="These images cannot differ in it.")


def _under(columns: np.ndarray, tiles: list[Tile]) -> list[Tile]:
    placed = dict(zip(columns.tolist(), tiles, strict=True))
    return [placed.get(column, Tile("", None)) for column in range(COLUMNS)]


def _method_strips(spec: str, recipe: Recipe, shown: Tensor, preprocess: Preprocess) -> Iterator[Strip]:
    classifier = Classifier("preview", Loaded(nn.Identity(), {}), preprocess)

    def tiles(inputs: Iterable[Tensor], captions: Iterable[str] = ()) -> list[Tile]:
        return _tiles((_in_range(classifier.denormalize(image)) for image in inputs), captions)

    # With few images, the spare columns show further draws.
    inputs = classifier.normalize(shown[torch.arange(COLUMNS) % len(shown)])
    if any(type(method).augment is not Method.augment for method in recipe.methods):
        context = Context(classifier, Draws(COLUMNS, _CPU), autocast(_CPU, "fp32"))
        yield Strip(
            spec, tiles(recipe.augment(recipe.stage(inputs.clone(), lambda unmoved: unmoved, context), context))
        )
    elif any(isinstance(method, AdversarialMethod) for method in recipe.methods):
        yield Strip(spec, note="This method makes its images from the gradients of a model, so none can be shown here.")
    else:
        yield Strip(spec, note="This method changes no pixels.")

    for method in recipe.methods:
        if isinstance(method, RandConvMethod):
            results = {size: RandConv((size,), mix=False)(inputs[0]) for size in sorted(set(method.sizes))}
            sized = tiles([inputs[0], *results.values()], ["input", *(f"k = {size}" for size in results)])
            for start in range(0, len(sized), COLUMNS):
                yield Strip("randconv: each kernel size", sized[start : start + COLUMNS])
            if method.mix:
                mixed = (torch.lerp(results[max(results)], inputs[0], share) for share in _MIXES)
                title = f"randconv: k = {max(results)}, mixed with α of the input"
                yield Strip(title, tiles(mixed, (f"α = {share:g}" for share in _MIXES)))


def _in_range(image: Tensor) -> Tensor:
    low, high = image.min().clamp(max=0), image.max().clamp(min=1)
    return (image - low) / (high - low)


def _packed(strips: list[Strip]) -> list[Strip]:
    """For a single image, put the original and the probes that give one picture side by side."""
    if len(strips[0].tiles) > 1:
        return strips
    is_single = [len(strip.tiles) == 1 and (strip is strips[0] or not strip.tiles[0].caption) for strip in strips]
    singles = [Tile(s.title, s.tiles[0].picture) for s, single in zip(strips, is_single, strict=True) if single]
    rest = [strip for strip, single in zip(strips, is_single, strict=True) if not single]
    return [Strip("", singles[start : start + COLUMNS]) for start in range(0, len(singles), COLUMNS)] + rest
