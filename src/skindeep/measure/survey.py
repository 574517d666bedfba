"""One pass over an image set: every probe's answers, from a single decoding of each image."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from skindeep.copies import signature
from skindeep.core.errors import require
from skindeep.core.messages import each_warning_once, progress
from skindeep.core.pseudonyms import pseudonyms
from skindeep.cues.sight import Sight
from skindeep.data.imageset import ImageSet
from skindeep.data.matching import Match, match_labels
from skindeep.data.reader import Batch, Reader
from skindeep.data.sources.base import Label
from skindeep.measure.bench import Bench
from skindeep.measure.gallery import Gallery
from skindeep.measure.groups import group_values
from skindeep.measure.inference import Predictor, Recorder
from skindeep.measure.metrics import Shape
from skindeep.measure.observations import CLEAN, MOST_SCORED_CLASSES, Observations, Stratum, rows_by_value
from skindeep.measure.probes.alteration import Alter, Alteration, sample_size
from skindeep.measure.probes.base import Probe, SampleProbe
from skindeep.measure.sample import Reservoir, Sample, Trial, random_order
from skindeep.measure.selection import Selection
from skindeep.models.classifier import Classifier
from skindeep.models.teacher import Teacher
from skindeep.transforms.gray import is_gray

_LOOKED_AT, _LEAST_SIDE = 64, 4
_WORTH_A_COPY = 200  # images, for which a faster copy of the model pays
_READ_AT_A_TIME, _OF_EACH_CLASS = 128, 10


@dataclass(frozen=True)
class Survey:
    seen: Observations
    match: Match
    reader: Reader
    source_rows: np.ndarray  # of each image, in the reader's set
    order: np.ndarray  # the rows in random order
    gallery: Gallery = field(default_factory=Gallery)
    is_sparse: bool = False
    has_gray: bool = False
    sample: Sample | None = None  # the first rows of `order`

    def only(self, kept: np.ndarray) -> "Survey":
        """Of the images at which the mask `kept` is true. It comes before `examined`."""
        if kept.all():
            return self
        order = (np.cumsum(kept) - 1)[self.order[kept[self.order]]]
        return replace(self, seen=self.seen.only(kept), source_rows=self.source_rows[kept], order=order, sample=None)

    def shuffled(self, rows: np.ndarray) -> np.ndarray:
        return self.order[np.isin(self.order, rows)]

    def read_again(self, rows: np.ndarray, with_masks: bool = False) -> Batch:
        """`rows` ascend."""
        images = replace(self.reader.images, rows=self.source_rows[rows])
        with each_warning_once(never=[""]):  # the first pass has given them
            (batch,) = Reader(images, self.reader.preprocess, with_masks).batches(len(rows), "Reading more")
        require(len(batch.pixels) == len(rows), f"{images.name} changed while it was being audited.")
        return batch

    def pixels(self, rows: np.ndarray) -> Iterator[Tensor]:
        """Of any rows, in their order, a few at a time."""
        places = np.argsort(self.order)
        for part in (rows[start : start + _READ_AT_A_TIME] for start in range(0, len(rows), _READ_AT_A_TIME)):
            if self.sample is not None and places[part].max() < len(self.sample):
                yield self.sample.pixels[places[part]]
            else:
                ascending, back = np.unique(part, return_inverse=True)
                yield self.read_again(ascending).pixels[back]


def match_to(classifier: Classifier, images: ImageSet, labels: list[Label]) -> Match:
    return match_labels(labels, images.source.order, classifier.classes, classifier.outputs, images.name)


def adopt_names(classifier: Classifier, match: Match) -> Classifier:
    """A model without names keeps those of the first set, so that a shift that numbers them otherwise still fits."""
    return classifier.replacing(classes=None if match.classes is None else list(match.classes))


def output_names(classifier: Classifier) -> list[str]:
    return list(classifier.classes or map(str, range(classifier.outputs)))


def _kept_outputs(classifier: Classifier, images: ImageSet) -> tuple[np.ndarray | None, Match | None]:
    """The outputs whose log-odds to keep; or, where the classes are too many, how the labels match."""
    if classifier.outputs <= MOST_SCORED_CLASSES:
        return np.arange(classifier.outputs), None
    match = match_to(classifier, images, images.labels or [item.label for item in images])
    present = np.unique(list(match.outputs.values()))
    return (present, None) if len(present) <= MOST_SCORED_CLASSES else (None, match)


def survey(
    predictor: Predictor,
    selection: Selection,
    probes: Mapping[str, Probe],
    title: str,
    may_sample: bool = False,
    signs: bool = False,
) -> Survey:
    """With `may_sample`, the probes that alter every image take a sample of a large set. `signs` keeps signatures."""
    classifier, device = predictor.classifier, predictor.device
    images, columns, seed, shape = selection.sampled, selection.columns, selection.seed, classifier.preprocess.shape
    reservoir = Reservoir(min(len(images), _images_held(probes, shape)), seed)
    kept, known = _kept_outputs(classifier, images)
    streamed = {} if may_sample and sample_size(shape, len(images)) < len(images) else _alterations(probes, predictor)
    recorders: dict[str, Recorder] = {}
    with_masks = images.has_masks and any(isinstance(probe, SampleProbe) for probe in probes.values())
    reader = Reader(images, classifier.preprocess, with_masks, signature if signs else None)
    # On a CPU, decoding ahead would only take cores from the model.
    for batch in reader.batches(predictor.batch_size, title, ahead=0 if device.type == "cpu" else 2):
        clean = predictor.prepare(batch.pixels)
        if not recorders:
            exact = predictor.quickened(clean) if len(images) >= _WORTH_A_COPY else predictor
            recorders = {condition: Recorder(exact, len(images), kept) for condition in (CLEAN, *streamed)}
        truth = np.array([known.outputs[label] for label in reader.labels[batch.start :]]) if known else None
        recorders[CLEAN].add(clean, truth)
        for spec, alter in streamed.items():
            recorders[spec].add(alter(clean, batch.digests), truth)
        if probes:
            reservoir.offer(batch)
        if batch.start == 0:  # fail early if the model or the labels are at fault
            recorders[CLEAN].outputs()
            match_to(classifier, images, images.labels or reader.labels)

    match = match_to(classifier, images, reader.labels)
    rows, truth = np.arange(len(reader.rows)), np.array([match.outputs[label] for label in reader.labels])
    seen = Observations(
        [*map(pseudonyms().alias, reader.names)],
        np.array(reader.digests, np.int64),
        [str(label) for label in reader.labels],
        truth,
        {condition: recorder.answers(rows, truth, np.unique(truth)) for condition, recorder in recorders.items()},
        {column: group_values(column, reader.column(column)) for column in columns.groups},
        None if columns.subject is None else np.array(pseudonyms().numbers(reader.subjects(columns.subject))),
        predictor.threshold,
        output_names=output_names(adopt_names(classifier, match)),
    ).expecting([*selection.strata(), *map(Stratum, reader.missing_classes)])
    sample = reservoir.take(seen.truth, device) if probes else None
    return Survey(seen, match, reader, np.array(reader.rows), random_order(seen.digests, seed), sample=sample)


def _alterations(probes: Mapping[str, Probe], predictor: Predictor) -> dict[str, Alter]:
    shape = predictor.classifier.preprocess.shape
    return {spec: one.prepare(shape, predictor.device) for spec, one in probes.items() if isinstance(one, Alteration)}


def _images_held(probes: Mapping[str, Probe], shape: Shape) -> int:
    sizes = (probe.sample_size(shape) for probe in probes.values() if isinstance(probe, SampleProbe))
    return max([Gallery.candidates(shape), *sizes])


def examined(
    result: Survey,
    predictor: Predictor,
    probes: Mapping[str, Probe],
    seed: int,
    teacher: Teacher | None,
    may_round: bool,
) -> Survey:
    """With all that the probes find on a sample of its images."""
    seen, order, shape = result.seen, result.order, predictor.classifier.preprocess.shape
    alterations = _alterations(probes, predictor)
    with_masks = result.reader.images.has_masks and any(isinstance(probe, SampleProbe) for probe in probes.values())

    def read(rows: np.ndarray) -> Sample:
        ascending, back = np.unique(rows, return_inverse=True)
        batch = result.read_again(ascending, with_masks)
        masks = None if batch.masks is None else batch.masks[back]
        return Sample(batch.pixels[back], seen.truth[rows], predictor.device, seed, masks)

    sample = result.sample or read(order[: _images_held(probes, shape)])
    sight = Sight(teacher, sample.pixels, sample.truth) if teacher and teacher.sees_patches else None
    sample, rows = replace(sample, sight=sight), order[: len(sample)]
    result = replace(result, sample=sample, gallery=Gallery())

    with progress("Probing a sample", None) as bar:
        bench = Bench(
            sample, order, seen, predictor, result.gallery, bar, lambda rows: replace(read(rows), sight=sight)
        )
        bench = bench.quickened(may_round)
        if pending := {spec: alter for spec, alter in alterations.items() if spec not in seen.conditions}:
            altered = np.arange(_covering(seen.truth[order], sample_size(shape, len(seen))))
            for part, (positions,) in bench.holding(altered[:, None]):
                for spec, alter in pending.items():
                    part.extend(_altered(spec, alter, part, positions))
        for spec, probe in probes.items():
            if isinstance(probe, Alteration):
                trial = _altered(spec, alterations[spec], bench, np.arange(min(len(rows), len(seen.under(spec).rows))))
                result.gallery.add(trial, sample, rows, seen, probe.mask_picture(shape))
            elif isinstance(probe, SampleProbe):
                seen.notes[spec] = probe.examine(bench.first(probe.sample_size(shape)), spec)
    # A view of every few pixels tells as much, and spares large images a float copy.
    stride = max(1, min(shape[1:]) // 256)
    some = replace(sample, pixels=sample.pixels[..., ::stride, ::stride]).images(np.arange(min(_LOOKED_AT, len(rows))))
    return replace(result, is_sparse=_is_sparse(some), has_gray=shape[0] > 1 and bool(is_gray(some).any()))


def _covering(truth: np.ndarray, count: int) -> int:
    """At least `count` of the first images, and enough to hold some of every class."""
    return max(count, *(int(rows[:_OF_EACH_CLASS][-1]) + 1 for rows in rows_by_value(truth)))


def _altered(spec: str, alter: Alter, bench: Bench, positions: np.ndarray) -> Trial:
    def render(part: slice | np.ndarray) -> Tensor:
        return alter(bench.sample.images(positions[part]), bench.seen.digests[bench.order[positions[part]]])

    return Trial(spec, positions, render, keeps_probabilities=True)


def _is_sparse(images: Tensor) -> bool:
    """Whether most of a typical image is one flat background, as in MNIST or a sketch."""
    if min(images.shape[2:]) < _LEAST_SIDE:
        return False
    values = images.flatten(2)
    flat = (values - values.median(2, keepdim=True).values).abs() < 2 / 255
    return bool(torch.median(flat.float().mean((1, 2))) > 0.6)
