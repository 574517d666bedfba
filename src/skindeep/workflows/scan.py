"""`scan`: look for shortcuts in the data itself, with no model."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from skindeep.core import errors
from skindeep.core.folders import FORMATS, Json, PathLike, as_json, claim, write_json
from skindeep.core.hardware import check_seed
from skindeep.core.messages import warn
from skindeep.core.options import Columns, as_keywords
from skindeep.core.results import Result
from skindeep.core.rules import COUNT, SHARE, check_rules, parse_rules
from skindeep.core.specs import convert
from skindeep.core.version import __version__
from skindeep.data.imageset import Data, ImageSet, open_data
from skindeep.measure.planning import columns_in
from skindeep.report.scan import VAL, overlap_sentences, scan_text, write_scan_report
from skindeep.scanning.copies import CopyIndex
from skindeep.scanning.cues import CUES
from skindeep.scanning.gallery import Gallery
from skindeep.scanning.overlap import compare_sets, find_copies
from skindeep.scanning.reading import Viewer
from skindeep.scanning.results import without_untested
from skindeep.scanning.sample import Sample, choose_rows, take_sample
from skindeep.scanning.survey import Survey, cue_outline
from skindeep.workflows.audit import open_shifts


@dataclass(frozen=True)
class _ReadSet:
    whole: ImageSet
    images: ImageSet  # within --limit
    viewer: Viewer
    sample: Sample
    classes: set[str]

    def to_json(self) -> Json:
        return {
            "source": self.whole.name,
            "images": len(self.images) - len(self.viewer.skipped),
            "skipped": self.viewer.skipped,
            "classes": len(self.classes),
        }

    def fingerprint(self) -> str:
        content = self.sample.signatures.tobytes() + ascii((self.to_json(), self.sample.classes.tolist())).encode()
        return hashlib.sha256(content).hexdigest()[:32]


@as_keywords()
def scan(
    data: Data,
    *,
    out: PathLike | None = None,
    val: Data | None = None,
    shifts: Mapping[str, Data] | None = None,
    limit: int | None = None,
    require: Iterable[str] = (),
    seed: int = 0,
    columns: Columns,
) -> Result:
    """Measure how well the labels of `data` can be told without the object. Keywords mirror the command's flags."""
    rules, seed = parse_rules(require), check_seed(convert(seed, int, "--seed"))
    limit = convert(limit, int | None, "--limit")
    with claim(out, "scan") as output:
        images, others = open_data(data), open_shifts(shifts)
        errors.require(VAL not in others, f"A shift cannot be called {VAL!r}. Rename it, or pass it as --val.")
        others = ({} if val is None else {VAL: open_data(val)}) | others
        for column in filter(None, [*columns.groups, columns.subject]):
            if not images.has_column(column):
                images.column(column)  # refuses, with the nearest name
        check_rules(rules, _outline(others, columns))
        if output:
            sources = {name: other.name for name, other in others.items()}
            output.expect(data=images.name, others=sources, limit=limit, seed=seed, **vars(columns))

        shared = {name: _shared_subjects(images, other, columns.subject) for name, other in others.items()}
        main = _read(images, columns, limit, seed, "Scanning", whole=bool(others))
        survey = Survey(main.sample, main.classes)
        content = survey.result().to_json()
        gallery, index = Gallery(survey), CopyIndex(main.viewer.signatures) if others else None
        content |= {"overlap": {}, "sets": {}}
        warnings, fingerprints = [*main.viewer.warnings], [main.fingerprint()]
        for name, other in others.items():
            assert index is not None
            part = _read(other, columns_in(other, columns), limit, seed, name, whole=True)
            copies = find_copies(index, main.viewer, part.viewer)
            found = compare_sets(survey, images.source.order, part.sample, copies, shared[name])
            gallery.add_copies(name, copies, images, other)
            content["overlap"][name], content["sets"][name] = found.overlap_json(), part.to_json() | found.to_json()
            warnings += [*part.viewer.warnings, *map(warn, _doubts(name, main, part, columns))]
            fingerprints.append(part.fingerprint())

        content = {"format": FORMATS["scan"], "version": __version__, "data": main.to_json(), **content}
        warnings += map(warn, [*content["sample"]["notes"], *overlap_sentences(content)])
        content |= {"warnings": warnings, "subject": columns.subject, "seed": seed, "samples": gallery.to_json()}
        content = as_json(content | {"rules": [rule.check(without_untested(content)) for rule in rules]})
        if output:
            output.expect(images=fingerprints)
            gallery.write(output.path)
            write_json(output.path / "scan.json", content)
            write_scan_report(output.path)
        return Result(content, output.path if output else None, _text=scan_text)


def _read(images: ImageSet, columns: Columns, limit: int | None, seed: int, title: str, whole: bool) -> _ReadSet:
    """Only the search for copies needs the `whole` set."""
    limited = images.limited(limit, seed)
    rows, classes = choose_rows(limited, seed)
    viewer = Viewer(limited if whole else replace(limited, rows=rows), rows, title)
    classes |= {str(label) for label in {*viewer.labels, *(images.labels or ())}}
    return _ReadSet(images, limited, viewer, take_sample(viewer, columns, seed), classes)


def _shared_subjects(data: ImageSet, other: ImageSet, column: str | None) -> list[str] | None:
    if column is None or not other.has_column(column):
        return None
    return np.intersect1d(data.subjects(column), other.subjects(column)).tolist()


def _doubts(name: str, main: _ReadSet, other: _ReadSet, columns: Columns) -> Iterator[str]:
    if columns.subject and not other.whole.has_column(columns.subject):
        yield f"{name} has no column {columns.subject!r}, so its shared subjects were not counted."
    if any(len(part.images) < len(part.whole) for part in (main, other)):
        yield f"Copies in {name} were sought only among the images that --limit kept, so there may be many more."


def _outline(others: Iterable[str], columns: Columns) -> Json:
    """The figures that a rule may name."""
    elsewhere = {"balanced_accuracy": SHARE.with_interval(), "works": SHARE}
    counts = {"images": COUNT, "classes": COUNT}
    return {
        "data": counts,
        **cue_outline(columns.groups),
        "overlap": {name: {"images": COUNT} | ({"subjects": COUNT} if columns.subject else {}) for name in others},
        "sets": dict.fromkeys(
            others,
            counts | {"cues": dict.fromkeys(CUES, elsewhere), "groups": dict.fromkeys(columns.groups, elsewhere)},
        ),
    }
