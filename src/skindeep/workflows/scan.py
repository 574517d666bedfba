"""`scan`: look for shortcuts in the data itself, with no model."""

import hashlib
import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from skindeep.copies import read_signatures
from skindeep.core import errors
from skindeep.core.folders import FORMATS, Json, PathLike, claim, write_json
from skindeep.core.hardware import check_seed, pick_device
from skindeep.core.messages import each_warning_once, warn
from skindeep.core.options import Columns
from skindeep.core.privacy import short_path, without_paths
from skindeep.core.pseudonyms import pseudonyms
from skindeep.core.results import Result
from skindeep.core.rules import COUNT, SHARE, check_rules, parse_rules
from skindeep.core.specs import convert
from skindeep.core.version import __version__
from skindeep.cues.base import Cue
from skindeep.cues.own import chosen_cues, request_of
from skindeep.cues.sight import FITTED_ON
from skindeep.data.imageset import Data, ImageSet, open_data, shared_levels
from skindeep.data.reader import Reader
from skindeep.data.subjects import keep_private
from skindeep.measure.planning import columns_in
from skindeep.models.load import Model
from skindeep.models.teacher import NoTeacher, Teacher, open_teacher, seeing_patches
from skindeep.report.scan import VAL, overlap_sentences, scan_text, write_scan_report
from skindeep.scanning.gallery import ScanPictures
from skindeep.scanning.overlap import classes_in_data, find_duplicates, shared_images
from skindeep.scanning.results import OtherSet, ScannedSet, ScanRecord, Transfer
from skindeep.scanning.sample import Ranking, ScanSample, fits, rank, read_sample
from skindeep.scanning.survey import Trials, cue_outline, scanned_cues
from skindeep.scanning.taught import Taught, read_taught
from skindeep.scanning.trial import CueTrial
from skindeep.workflows.audit import open_shifts

_FIRST_TAUGHT, _FIRST_OF_A_CLASS = 140, 16  # images


@dataclass(frozen=True)
class _ReadSet:
    whole: Reader
    ranking: Ranking
    sample: ScanSample
    summary: ScannedSet

    def fingerprint(self) -> str:
        return hashlib.sha256(b"".join(self.whole.signatures) + ascii(self.whole.labels).encode()).hexdigest()[:32]


def scan(
    data: Data,
    *,
    out: PathLike | None = None,
    val: Data | None = None,
    shifts: Mapping[str, Data] | None = None,
    cues: Iterable[Cue] = (),
    keep: Iterable[str] = (),
    groups: Sequence[str] = (),
    subject: str | None = None,
    limit: int | None = None,
    require: Iterable[str] = (),
    teacher: Model | None = None,
    seed: int = 0,
    device: str | torch.device | None = None,
) -> Result:
    """Measure how well the labels of `data` can be told without the object, and look for copies.

    Args:
        data: Labelled images: a folder, a manifest, Parquet files, arrays, a DataFrame, a Dataset or a DataLoader.
        out: The folder for the results. Without it, nothing is written.
        val: The validation images, to check for images and subjects that `data` has too.
        shifts: Labelled images from other cameras, sites or seasons, by name. Each cue is tried on them.
        cues: Your own, from `skindeep.cue`, to test beside the built-in ones.
        keep: Cues that are real evidence. They are measured, but are no finding.
        groups: Columns, such as the site, to test as cues.
        subject: The column that names the patient, plant or part. A subject's images count as one.
        limit: Measure the cues on at most so many images of each set. Copies are still sought among all.
        require: Rules such as "cues.file.flagged<=0". `result.passed` says whether all held.
        teacher: The frozen MODEL that finds objects and marks, or "none". By default a small DINOv2.
        seed: Picks the sample and the folds.
        device: Where the teacher runs: "cpu", "cuda", "cuda:1" or "mps". By default the best present.

    Example:
        >>> import numpy as np, skindeep
        >>> noise = np.random.default_rng(0).integers(256, size=(40, 24, 24, 3), dtype=np.uint8)
        >>> data = [(image, "cat") for image in noise[:20]] + [(image[:20], "dog") for image in noise[20:]]
        >>> skindeep.scan(data).to_dict()["cues"]["file"]["cause"]
        'Every cat image is 24×24, and no dog image is.'
    """
    rules, seed = parse_rules(require), check_seed(convert(seed, int, "--seed"))
    limit, columns = convert(limit, int | None, "--limit"), Columns(groups, subject)
    errors.require(limit is None or limit >= 1, f"--limit must be at least 1, found {limit}.")
    chosen, target = chosen_cues(cues, keep), pick_device(device)
    with claim(out, "scan") as output:
        images, others = open_data(data), open_shifts(shifts)
        errors.require(VAL not in others, f"A shift cannot be called {VAL!r}. Rename it, or pass it as --val.")
        others = ({} if val is None else {VAL: open_data(val)}) | others
        for column in filter(None, [*columns.groups, subject]):
            if not images.has_column(column):
                images.column(column)  # refuses, with the nearest name
        check_rules(rules, _outline(others, chosen, columns))
        if levels := shared_levels([images, *others.values()]):  # or a dark set would be brightened
            images, others = images.on_scale(levels), {name: one.on_scale(levels) for name, one in others.items()}
        keep_private(subject, [images, *others.values()])
        if output:
            sources = {name: other.name for name, other in others.items()}
            named = os.fspath(teacher) if isinstance(teacher, str | os.PathLike) else None
            asked = vars(columns) | request_of(chosen)
            output.expect(data=images.name, others=sources, teacher=named, limit=limit, seed=seed, **asked)
        shared = {name: _shared_subjects(images, other, subject) for name, other in others.items()}
        pseudonyms().notes["shared"] = shared

        main = _read(images, columns, limit, seed, "Scanning")
        guide = _teacher(teacher, main.sample, target)
        taught = guide if isinstance(guide, NoTeacher) else _taught(main, guide, chosen, subject, seed, limit)
        trials = Trials(main.sample, taught if isinstance(taught, NoTeacher) else taught.sample(main.sample), chosen)
        trials = trials.settled(main.ranking, columns)
        pictures, sets = ScanPictures(trials), dict[str, OtherSet]()
        pictures.add_duplicates("", main.summary, images)
        warnings, fingerprints = [*main.whole.warnings], [main.fingerprint()]
        for name, other in others.items():
            part = _read(other, columns_in(other, columns), limit, seed, name)
            seen, known = part.sample, columns_in(other, columns).subject
            if not isinstance(taught, NoTeacher):
                seen = read_taught(part.whole, taught.sight, known, seed, limit).sample(seen)
            ids = shared[name]
            sets[name] = _compare(trials, main, part, seen, None if ids is None else pseudonyms().numbers(ids))
            if subject and ids is None:
                warnings.append(warn(f"{name} has no column {subject!r}, so its shared subjects were not counted."))
            pictures.add_copies(name, sets[name].copies, images, other)
            pictures.add_duplicates(name, part.summary, other)
            warnings += part.whole.warnings
            fingerprints.append(part.fingerprint())

        source = images.name.removeprefix(f"{Path.cwd()}{os.sep}") if isinstance(data, str | os.PathLike) else None
        found = ScanRecord(
            **trials.result().field_values(),
            format=FORMATS["scan"],
            version=__version__,
            seed=seed,
            teacher=None
            if isinstance(guide, NoTeacher)
            else {"name": guide.name, "device": target.type, "precision": guide.precision},
            data=main.summary,
            sets=sets,
            subject=subject,
            split_command=_split_command(source and short_path(source), columns),
            samples=pictures.index,
        )
        warnings += map(warn, [*found.sample.notes, *overlap_sentences(found)])
        content = found.to_json()
        content = without_paths(content | {"warnings": warnings, "rules": [rule.check(content) for rule in rules]})
        write = partial(_write, content, pictures)
        if output:
            output.expect(images=fingerprints)
            write(output.path)
        # The terminal gets a command that runs as it stands. The stored one lacks the user's folders.
        text = partial(scan_text, found.replacing(split_command=_split_command(source, columns)))
        return Result(content, output.path if output else None, _text=text, _report=write)


def _teacher(given: Model | None, sample: ScanSample, device: torch.device) -> Teacher | NoTeacher:
    size = np.median([(fact.height, fact.width) for fact in sample.views.facts], 0).astype(int).tolist()
    return seeing_patches(open_teacher(given, size, device))


def _taught(
    main: _ReadSet, teacher: Teacher, cues: Mapping[str, Cue], subject: str | None, seed: int, limit: int | None
) -> Taught:
    """The teacher takes most of a scan's time, so it first sees fewer images. Often those settle its cues."""
    few = max(_FIRST_TAUGHT, _FIRST_OF_A_CLASS * len(main.sample.class_names))
    if 1.5 * few <= min(FITTED_ON, limit or FITTED_ON, len(main.sample.classes)):
        taught = read_taught(main.whole, teacher, subject, seed, few)
        sample = taught.sample(main.sample)
        trials = (CueTrial(cue, sample) for cue in cues.values() if cue.scan and cue.scan.needs_teacher)
        if all(trial.finding.status.flagged is not None for trial in trials):
            return taught
    return read_taught(main.whole, teacher, subject, seed, limit)


def _write(content: Json, pictures: ScanPictures, folder: Path) -> None:
    pictures.write(folder)
    write_json(folder / "scan.json", content)
    write_scan_report(folder)


def _read(images: ImageSet, columns: Columns, limit: int | None, seed: int, title: str) -> _ReadSet:
    earlier = None if fits(images, limit) else read_signatures(images, title)
    ranking = rank(images, seed, limit, earlier)
    with each_warning_once(never=[""]) if earlier else nullcontext():
        sample, reader = read_sample(ranking, ranking.size, columns, title)
    whole, classes = earlier or reader, len(sample.class_names) + len(sample.absent_classes)
    count = min(len(whole.rows), limit or len(images))
    summary = ScannedSet(
        source=short_path(images.name),
        images=count,
        skipped=whole.skipped,
        classes=classes,
        duplicates=find_duplicates(whole),
    )
    return _ReadSet(whole, ranking, sample, summary)


def _compare(
    trials: Trials, main: _ReadSet, other: _ReadSet, taught: ScanSample, subjects: list[int] | None
) -> OtherSet:
    def classes(known: ScanSample, sample: ScanSample) -> np.ndarray:
        names = classes_in_data(sample.class_names, main.whole)
        tested = {known.class_names[number]: number for number in known.tested.tolist()}
        return np.array([tested.get(names.get(name, ""), -1) for name in sample.class_names])[sample.classes]

    def transfer(trial: CueTrial) -> Transfer:
        sample = taught if trial.scan.needs_teacher else other.sample
        return trial.transfer(sample, classes(trial.sample, sample))

    count = len(set(classes(trials.sample, other.sample).tolist()) - {-1})
    copies, crowded = shared_images(main.whole, other.whole)
    return OtherSet(
        **other.summary.field_values(),
        chance=1 / count if count > 1 else None,
        cues={name: transfer(trial) for name, trial in trials.cues.items()},
        groups={name: transfer(trial) for name, trial in trials.groups.items() if name in other.sample.views.columns},
        copies=copies,
        crowded=crowded,
        shared_subjects=subjects,
    )


def _shared_subjects(data: ImageSet, other: ImageSet, column: str | None) -> list[str] | None:
    if column is None or not other.has_column(column):
        return None
    return np.unique(data.column(column)[np.isin(data.subjects(column), other.subjects(column))]).tolist()


def _split_command(source: str | None, columns: Columns) -> str:
    if source is None:
        given = {"out": "split", "subject": columns.subject, "groups": list(columns.groups)}
        return f"skindeep.split(data, {', '.join(f'{key}={value!r}' for key, value in given.items() if value)})"
    flags = [*(["--subject", columns.subject] if columns.subject else [])]
    flags += [word for name in columns.groups for word in ("--group", name)]
    return shlex.join(["skindeep", "split", "./" * source.startswith("-") + source, "--out", "split", *flags])


def _outline(others: Iterable[str], chosen: Mapping[str, Cue], columns: Columns) -> Json:
    """The figures that a rule may name."""
    elsewhere = {"balanced_accuracy": SHARE.with_interval(), "works": SHARE}
    copies = {"images": COUNT, "conflicts": COUNT}
    counts = {"images": COUNT, "classes": COUNT, "duplicates": copies}
    cues = {"cues": dict.fromkeys(scanned_cues(chosen), elsewhere), "groups": dict.fromkeys(columns.groups, elsewhere)}
    return {
        "data": counts,
        **cue_outline(chosen, columns.groups),
        "overlap": dict.fromkeys(others, copies | {"equal": COUNT} | ({"subjects": COUNT} if columns.subject else {})),
        "sets": dict.fromkeys(others, counts | cues),
    }
