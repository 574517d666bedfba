"""Writing chosen rows of an image set as tables that open as DATA: CSV for files, and Parquet for the rest."""

import csv
import io
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tifffile
from PIL import Image

from skindeep.core.errors import InputError, blame_input
from skindeep.core.folders import atomic
from skindeep.core.names import name_key
from skindeep.data.cells import as_text, as_texts, is_missing_label
from skindeep.data.decode import picture
from skindeep.data.imageset import ImageSet
from skindeep.data.sources.base import Item, Label, Raw
from skindeep.data.sources.locate import IMAGE_SUFFIX, Locator

Cells = dict[str, list[object]]  # by column
_FORMULA = re.compile(r"'*[=+\-@]")
_NUMBER = re.compile(r"-?\d+(\.\d+)?([eE][-+]?\d+)?")
_PICTURE = pa.struct({"bytes": pa.binary(), "path": pa.string()})
_ROWS_AT_ONCE = 100


class ManifestWriter:
    """`labels` has one for each row of `images`. Rows are chosen by their position in it."""

    def __init__(self, images: ImageSet, labels: Sequence[Label], folder: Path) -> None:
        self._images, self._folder = images, folder.resolve()
        self._resolved = cache(Path.resolve)
        source = images.source
        self.suffix = ".csv" if source.locator else ".parquet"
        self.columns: Cells = {"label": list(labels)}
        if source.locator:
            items = list(_with_masks(images))
            self.columns = {"path": [self._path(item.raw) for item in items], **self.columns}
            if images.masks:
                self.columns["mask"] = ["|".join(map(self._path, item.masks)) for item in items]
        own = ["path" if source.locator else "image", "label", *(["mask"] if images.masks else [])]
        self._taken, self._pictures = set(own), {}
        image_column = getattr(source, "image_column", None)
        for column in source.columns:
            cells = source.cells(column, images.rows)
            cells = cells if column == image_column else self._moved(cells)
            key = name_key(column)
            is_repeat = column == image_column or as_texts(cells) == as_texts(self.columns.get(key, ()))
            if not (key in own and is_repeat):
                self.columns[self._free(column)] = cells
        for column in source.picture_columns:
            if column != image_column and not (images.masks and name_key(column) == "mask"):
                self._pictures[self._free(column)] = column

    def _free(self, column: str) -> str:
        while name_key(column) in self._taken:
            column = f"source_{column}"
        self._taken.add(name_key(column))
        return column

    def _path(self, file: Raw) -> str:
        """From the manifest's folder, so that it opens from anywhere, and the two can move together."""
        assert isinstance(file, Path)
        file = self._resolved(file.parent) / file.name
        return Path(os.path.relpath(file, self._folder) if file.drive == self._folder.drive else file).as_posix()

    def _moved(self, cells: list[object]) -> list[object]:
        """A column of masks, or of other image files, must still find them from the new folder."""
        source, first = self._images.source, next(filter(None, as_texts(cells)), "")
        if not IMAGE_SUFFIX.search(first):
            return cells
        beside = [Locator(source.where.parent)] if isinstance(source.where, Path) else []
        locators = [*beside, *([source.locator] if source.locator else [])]

        def moved(cell: object) -> object:
            paths = (one.root / name for one in locators if as_text(cell) and (name := one.find(as_text(cell))))
            return next(map(self._path, paths), cell)

        # Names that are no files, as of a camera's originals, stay as they are without a search for each.
        return cells if moved(first) is first else list(map(moved, cells))

    def options(self) -> str:
        """What follows a manifest's name in DATA, so that it reads as its source did."""
        images, options = self._images, dict[str, object]()
        if levels := images.chosen_levels:
            options = {"min": levels.black if levels.origin == "window" else None, "max": levels.white}
        if any(is_missing_label(str(label)) for label in set(self.columns["label"])):
            options["label"] = "label"  # so that a class such as NA is not read as a blank
        if self._pictures:
            options["image"] = "image"
        if images.masks:
            options["mask"] = "mask"
            if images.masks.background or "mask_background=" in images.name:
                options["mask_background"] = images.masks.background
        return "".join(f"#{key}={as_text(value)}" for key, value in options.items() if value is not None)

    def write(self, parts: Mapping[str, np.ndarray]) -> None:
        """`parts` maps each file's stem to its ascending positions."""
        paths = {self._folder / f"{name}{self.suffix}": positions for name, positions in parts.items()}
        with ExitStack() as stack:  # no file appears until all are whole
            for path, positions in paths.items():
                scratch = stack.enter_context(atomic(path))
                if self.suffix == ".csv":
                    write_csv(scratch, self.cells(positions))
                else:
                    self._write_parquet(scratch, positions)

    def cells(self, positions: np.ndarray) -> Cells:
        return {name: [cells[place] for place in positions.tolist()] for name, cells in self.columns.items()}

    def _write_parquet(self, path: Path, positions: np.ndarray) -> None:
        images = replace(self._images, rows=self._images.rows[positions])
        names = ["image", *(["mask"] if images.masks else []), *self._pictures]
        features: dict[str, object] = {name: {"_type": "Image"} for name in names}
        columns = dict(self.columns)
        if order := images.source.order:
            numbers: dict[object, int] = {name: number for number, name in enumerate(order)}
            columns["label"] = [numbers.get(label) for label in columns["label"]]
            features["label"] = {"_type": "ClassLabel", "names": list(order)}
        table = pa.table({name: _as_arrow(cells) for name, cells in columns.items()}).take(positions)
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        schema = pa.schema([*((name, _PICTURE) for name in names), *table.schema], metadata)

        others = (images.source.pictures(column, images.rows) for column in self._pictures.values())
        rows = (
            [_stored(item.raw, item.name), *map(_stored, item.masks), *(_stored(raw) for _, raw in rest)]
            for item, *rest in zip(_with_masks(images), *others, strict=True)
        )
        with pq.ParquetWriter(path, schema) as writer:
            for start in range(0, len(positions), _ROWS_AT_ONCE):
                pictures = [pa.array(cells, _PICTURE) for cells in zip(*islice(rows, _ROWS_AT_ONCE), strict=True)]
                writer.write_table(pa.table([*pictures, *table.slice(start, _ROWS_AT_ONCE).columns], schema=schema))


def _with_masks(images: ImageSet) -> Iterator[Item]:
    return images.masks.attach(iter(images), images.rows) if images.masks else iter(images)


def _as_arrow(cells: list[object]) -> pa.Array:
    try:
        return pa.array(cells)
    except (pa.ArrowException, OverflowError):  # of mixed types, or Python objects
        return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())


def _stored(raw: Raw, name: str = "") -> dict[str, object]:
    """A file's bytes as they are. Pixels are stored without loss, in their own depth."""
    path = None if re.fullmatch(r"((row|item) \d+)?", name) else name
    if isinstance(raw, bytes | Path):
        with blame_input(f"Cannot copy {name or 'a mask'}"):
            return {"bytes": raw if isinstance(raw, bytes) else raw.read_bytes(), "path": path}
    image, file = picture(Item(name, raw, "")), io.BytesIO()
    if isinstance(image, np.ndarray):
        bands = image.shape[2]
        if image.dtype not in (np.uint8, bool) or bands > 4:
            kind, alpha = "rgb" if bands in (3, 4) else "minisblack", ["unassalpha"] if bands in (2, 4) else None
            image, planes = (image, "contig") if bands > 1 else (image[..., 0], None)
            tifffile.imwrite(file, image, photometric=kind, extrasamples=alpha, planarconfig=planes, metadata=None)
            return {"bytes": file.getvalue(), "path": path}
        image = image * np.uint8(255) if image.dtype == bool else image
        image = Image.fromarray(image[..., 0] if bands == 1 else image)
    if image.mode not in ("1", "L", "LA", "P", "RGB", "RGBA"):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    image.save(file, "PNG", compress_level=1)
    return {"bytes": file.getvalue(), "path": path}


def write_csv(path: Path, columns: Cells) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        for row in [list(columns), *zip(*columns.values(), strict=True)]:
            try:
                writer.writerow(map(_as_cell, row))
            except UnicodeEncodeError:
                raise InputError(f"{row[0]!a} is not valid UTF-8, so no manifest can list it. Rename it.") from None


def _as_cell(value: object) -> str:
    """An apostrophe keeps a spreadsheet from running text as a formula. The reader of manifests drops it again."""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    text = value.strip() if isinstance(value, str) else as_text(value)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
