"""`split`: training, validation and test sets with no leak between them."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from skindeep.copies import read_signatures
from skindeep.copies.assignment import Assignment, share_out
from skindeep.copies.manifests import ManifestWriter, write_csv
from skindeep.copies.matching import equal_pixels, joined
from skindeep.core.errors import require, some
from skindeep.core.folders import FORMATS, Json, PathLike, atomic, claim, write_json
from skindeep.core.hardware import check_seed
from skindeep.core.messages import warn
from skindeep.core.options import Columns
from skindeep.core.privacy import without_paths
from skindeep.core.results import Result
from skindeep.core.specs import convert
from skindeep.core.version import __version__
from skindeep.data.imageset import Data, ImageSet, open_data
from skindeep.data.reader import Reader
from skindeep.data.subjects import keep_private
from skindeep.display.wording import text_table

SET_ASIDE, LOOK_ALIKES = "set_aside.csv", "look_alikes.csv"
_CONFLICT, _REPEAT = "the same pixels have another label", "exact copy"
_CLASSES_SHOWN = 20


def split(
    data: Data,
    *,
    out: PathLike,
    val: float = 0.1,
    test: float = 0.1,
    subject: str | None = None,
    groups: Sequence[str] = (),
    seed: int = 0,
) -> Result:
    """Write `train`, `val` and `test` manifests that share no subject, no copy of an image, and no look-alikes.

    Args:
        data: The labelled images, in any form of DATA. They are only read.
        out: The folder for the manifests: CSV where `data` is a set of files, and Parquet otherwise.
        val: The validation set's share of the images. 0 leaves it out.
        test: The test set's share. 0 leaves it out.
        subject: A column whose rows with one value, such as one patient's, stay together.
        groups: Columns, such as the site, each of whose values gets its share in every set.
        seed: Another seed gives another split. The order of the rows does not matter.

    >>> import tempfile, numpy as np, skindeep
    >>> images = np.random.default_rng(0).integers(0, 256, (40, 16, 16, 3), np.uint8)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     result = skindeep.split(list(zip(images, ["cat", "dog"] * 20)), out=folder)
    >>> result.to_dict()["sets"]["test"]["classes"]
    {'cat': 2, 'dog': 2}
    """
    shares, columns = _shares(val, test), Columns(groups, subject)
    seed = check_seed(convert(seed, int, "--seed"))
    require(out is not None, "split writes files, so it needs out=.")
    images = open_data(data)
    _check_before_reading(images, columns, Path(out).expanduser())
    with claim(out, "split") as output:
        assert output is not None
        keep_private(subject, [images])
        output.expect(data=images.name, shares=shares, seed=seed, format=FORMATS["split"], **vars(columns))
        read = read_signatures(images)
        writer = ManifestWriter(replace(images, rows=np.array(read.rows)), read.labels, output.path)
        listed = ascii((writer.columns, read.skipped)).encode()
        output.expect(images=hashlib.sha256(b"".join(each[:8] for each in read.signatures) + listed).hexdigest()[:32])

        labels, exact = np.array([str(label) for label in read.labels], object), equal_pixels(read.signatures)
        reasons = _reasons_to_set_aside(exact, labels, read.names)
        kept = np.flatnonzero(reasons == "")
        require(len(kept), f"Every image of {images.name} is also filed under another label, so none is left.")
        subjects = read.subjects(subject) if subject else None
        values = {name: read.column(name) for name in columns.groups}
        assigned = share_out(
            [read.signatures[position] for position in kept],
            list(shares.values()),
            labels[kept],
            groups=[column[kept] for column in values.values()],
            # An image that is filed under two subjects ties them, though it is kept only once.
            subjects=None if subjects is None else joined(exact, subjects)[kept],
            seed=seed,
        )
        parts = {name: kept[assigned.parts == number] for number, name in enumerate(shares)}
        require(
            all(map(len, parts.values())),
            f"{images.name} has too few independent images for {some(shares)}, since copies"
            f"{' and subjects' if subject else ''} stay together. Add data, or leave a set out with a share of 0.",
        )
        writer.write(parts)
        names = writer.columns["path"] if writer.suffix == ".csv" else read.names
        _list_set_aside(output.path / SET_ASIDE, names, read, exact, reasons)
        _list_look_alikes(output.path / LOOK_ALIKES, names, read, kept, assigned, list(shares))

        content: Json = {
            "format": FORMATS["split"],
            "version": __version__,
            "data": {"source": images.name, "images": len(read.rows)},
            "sets": {
                name: {
                    "data": f"{name}{writer.suffix}{writer.options()}",
                    "images": len(rows),
                    "share": len(rows) / len(kept),
                    "subjects": None if subjects is None else len(set(subjects[rows])),
                    "classes": _counts(labels, rows),
                    "groups": {group: _counts(column, rows) for group, column in values.items()},
                }
                for name, rows in parts.items()
            },
            "near_copies": len(kept) - len(np.unique(assigned.look_alikes)),
            "taken_for_distinct": int(assigned.taken_for_distinct.sum()),
            "set_aside": {
                "exact_copies": int((reasons == _REPEAT).sum()),
                "conflicting_labels": int((reasons == _CONFLICT).sum()),
                "unreadable": len(read.skipped),
            },
            "subject": subject,
            "seed": seed,
        }
        warnings = filter(None, [assigned.warning(images.name), *_shortfalls(content["sets"], shares)])
        content = without_paths(content | {"warnings": list(map(warn, warnings))})
        write_json(output.path / "split.json", content)
        return Result(content, output.path, _text=partial(_text, content, output.path), _rows=_rows)


def _shares(val: float, test: float) -> dict[str, float]:
    held_out = {"val": convert(val, float, "--val"), "test": convert(test, float, "--test")}
    require(
        min(held_out.values()) >= 0 and sum(held_out.values()) < 1,
        f"--val and --test are shares from 0, such as 0.1, with a sum below 1; found {val} and {test}.",
    )
    return {"train": 1 - sum(held_out.values())} | {name: share for name, share in held_out.items() if share}


def _check_before_reading(images: ImageSet, columns: Columns, out: Path) -> None:
    for name in columns.groups:
        images.column(name)
    if columns.subject:
        images.subjects(columns.subject)
        require(columns.subject not in columns.groups, "One column cannot be both the --subject and a --group.")
    folder = Path(images.name.partition("#")[0]).expanduser()
    require(
        images.source.locator or not (folder.is_dir() and out.resolve().is_relative_to(folder.resolve())),
        f"{out} lies within {folder}, which would then no longer open as DATA. Choose another --out.",
    )


def _reasons_to_set_aside(exact: np.ndarray, labels: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """Empty for an image that is kept. Of exact copies, that is the one whose name sorts first."""
    reasons = np.full(len(labels), _REPEAT, object)
    by_name = np.argsort(np.array(names, object), kind="stable")
    reasons[by_name[np.unique(exact[by_name], return_index=True)[1]]] = ""
    reasons[_labels_differ(exact, labels)] = _CONFLICT
    return reasons


def _labels_differ(clusters: np.ndarray, labels: Iterable[object]) -> np.ndarray:
    """For each image, whether its cluster has several labels."""
    return np.bincount([cluster for cluster, _ in set(zip(clusters.tolist(), labels, strict=True))])[clusters] > 1


def _list_set_aside(path: Path, names: Sequence[object], read: Reader, exact: np.ndarray, reasons: np.ndarray) -> None:
    """Conflicts come first, since someone has to settle them."""
    rows = np.flatnonzero(reasons != "")
    rows = rows[np.lexsort((exact[rows], reasons[rows] != _CONFLICT))]
    originals = {exact[row]: names[row] for row in np.flatnonzero(reasons == "").tolist()}
    lines: list[tuple[object, ...]] = [
        (names[row], read.labels[row], reasons[row], exact[row], originals.get(exact[row]), read.rows[row])
        for row in rows.tolist()
    ]
    lines += [(entry["path"], "", f"unreadable: {entry['reason']}", "", "", "") for entry in read.skipped]
    _write_list(path, ("path", "label", "reason", "cluster", "copy_of", "row"), lines)


def _list_look_alikes(
    path: Path, names: Sequence[object], read: Reader, kept: np.ndarray, assigned: Assignment, sets: Sequence[str]
) -> None:
    """Clusters with several labels come first, since one of those may be wrong."""
    clusters = assigned.look_alikes
    order = np.lexsort((clusters, ~_labels_differ(clusters, (read.labels[row] for row in kept))))
    order = order[np.bincount(clusters)[clusters[order]] > 1]
    lines = [
        (names[row], read.labels[row], sets[part], cluster, read.rows[row])
        for row, part, cluster in zip(kept[order], assigned.parts[order], clusters[order], strict=True)
    ]
    _write_list(path, ("path", "label", "set", "cluster", "row"), lines)


def _write_list(path: Path, header: Sequence[str], lines: Sequence[tuple[object, ...]]) -> None:
    if lines:
        with atomic(path) as scratch:
            write_csv(scratch, dict(zip(header, map(list, zip(*lines, strict=True)), strict=True)))


def _counts(values: np.ndarray, rows: np.ndarray) -> dict[str, int]:
    return dict.fromkeys(sorted(set(values.tolist())), 0) | Counter(values[rows].tolist())


def _shortfalls(sets: Json, shares: dict[str, float]) -> Iterator[str]:
    for name, part in sets.items():
        if lacking := [label for label, count in part["classes"].items() if not count]:
            yield f"{name} has no image of {some(lacking)}: there are too few independent images or subjects."
        if not 0.5 <= part["share"] / shares[name] <= 2:
            yield (
                f"{name} has {part['share']:.0%} of the images, not {shares[name]:.0%}, since copies and subjects stay "
                "together, and each class needs an image in each set."
            )


def _rows(content: Json) -> Iterator[Json]:
    for name, part in content["sets"].items():
        yield from ({"set": name, "label": label, "images": count} for label, count in part["classes"].items())


def _text(content: Json, out: Path) -> str:
    sets, aside = content["sets"], content["set_aside"]
    parts, labels = list(sets.values()), list(sets["train"]["classes"])
    rows = [["", *sets], ["Images", *(f"{part['images']:,} ({part['share']:.0%})" for part in parts)]]
    if content["subject"]:
        rows.append(["Subjects", *(f"{part['subjects']:,}" for part in parts)])
    if len(labels) <= _CLASSES_SHOWN:
        rows += [[f"  {label}", *(f"{part['classes'][label]:,}" for part in parts)] for label in labels]

    notes = []
    if content["near_copies"]:
        notes.append(f"Look-alikes stay in one set, and are listed in {out / LOOK_ALIKES}.")
    kinds = {"exact_copies": "exact repeats", "conflicting_labels": "equal pixels with different labels"}
    if found := [f"{kinds.get(kind, kind)}: {count:,}" for kind, count in aside.items() if count]:
        notes.append(f"Set aside, and listed in {out / SET_ASIDE} ({'; '.join(found)}).")
    if not content["subject"]:
        notes.append("No --subject was given, so different images of one patient or object may be in different sets.")
    written = [f"{name}: {out / part['data']}" for name, part in sets.items()]
    return "\n\n".join(filter(None, [text_table(rows), "\n".join(notes), "\n".join(written)]))
