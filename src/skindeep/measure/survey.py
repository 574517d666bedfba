"""One pass over an image set: every probe's answers, from a single decoding of each image."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from skindeep.core.messages import progress
from skindeep.data.imageset import ImageSet
from skindeep.data.matching import Match, match_labels
from skindeep.data.reader import Reader
from skindeep.data.sources.base import Label
from skindeep.measure.gallery import Gallery
from skindeep.measure.inference import Predictor, collect
from skindeep.measure.observations import CLEAN, Answers, Predictions
from skindeep.measure.probes.base import Alter, Alteration, Filter, Held, Probe, SampleProbe, Trial
from skindeep.measure.sample import Sample
from skindeep.models.classifier import Classifier


@dataclass
class Survey:
    predictions: Predictions
    match: Match
    reader: Reader
    gallery: Gallery = field(default_factory=Gallery)
    sparse: bool = False


def match_to(classifier: Classifier, images: ImageSet, labels: list[Label]) -> Match:
    return match_labels(labels, images.source.order, classifier.classes, classifier.outputs, images.name)


def adopt_names(classifier: Classifier, match: Match) -> Classifier:
    """A model without names keeps those of the first set, so that a shift that numbers them otherwise still fits."""
    return classifier.replacing(classes=None if match.classes is None else list(match.classes))


def survey(predictor: Predictor, images: ImageSet, probes: Mapping[str, Probe], seed: int, title: str) -> Survey:
    classifier, device = predictor.classifier, predictor.device
    shape = classifier.preprocess.shape
    alterations = {spec: p.prepare(shape, device) for spec, p in probes.items() if isinstance(p, Alteration)}
    sampled = {spec: probe for spec, probe in probes.items() if isinstance(probe, SampleProbe)}
    sample = Sample(max([Gallery.candidates(shape), *(p.sample_size(shape) for p in sampled.values())]), seed)

    # Made once: a small tensor kept for each batch would fragment the heap, and memory would grow with the set.
    answers = {name: torch.empty(len(images), dtype=torch.int64, device=device) for name in (CLEAN, *alterations)}
    reader = Reader(images, classifier.preprocess)
    # On a CPU, decoding ahead would only take cores from the model.
    for batch in reader.batches(predictor.batch_size, title, ahead=0 if device.type == "cpu" else 2):
        clean, part = predictor.prepare(batch.pixels), slice(batch.start, len(reader.rows))
        answers[CLEAN][part] = predictor(clean)
        for spec, alter in alterations.items():
            answers[spec][part] = predictor(alter(clean, batch.digests))
        if probes:
            sample.offer(batch)
        if batch.start == 0:  # fail early if the model or the labels are at fault
            collect(answers[CLEAN][part])
            match_to(classifier, images, reader.labels)

    match, rows = match_to(classifier, images, reader.labels), np.arange(len(reader.rows))
    predictor.classifier = adopt_names(classifier, match)
    predictions = Predictions(
        reader.names,
        np.array(reader.digests, np.int64),
        [str(label) for label in reader.labels],
        np.array([match.outputs[label] for label in reader.labels]),
        {condition: Answers(rows, collect(outputs[: len(rows)])) for condition, outputs in answers.items()},
    )
    result = Survey(predictions, match, reader)
    if not probes:
        return result

    rows, pixels = sample.take()
    held = Held(pixels, predictions.truth[rows], device, seed)
    result.sparse = _is_sparse(held.images(np.arange(min(64, len(rows)))))
    for spec, alter in alterations.items():
        probe, trial = probes[spec], _replay(spec, alter, held, predictions.digests[rows])
        result.gallery.add(trial, held, rows, predictions, probe.gains(shape)[0] if isinstance(probe, Filter) else None)
    trials = []
    for spec, sample_probe in sampled.items():
        size = sample_probe.sample_size(shape)
        trials += sample_probe.trials(replace(held, pixels=pixels[:size], truth=held.truth[:size]), spec)
    with progress("Probing a sample", sum(len(trial.positions) for trial in trials)) as bar:
        for trial in trials:
            outputs = predictor.over(len(trial.positions), trial.render, bar.update)
            predictions.conditions[trial.condition] = Answers(rows[trial.positions], outputs)
            if trial.shown:
                result.gallery.add(trial, held, rows, predictions)
    return result


def _replay(spec: str, alter: Alter, held: Held, digests: np.ndarray) -> Trial:
    positions = np.arange(len(digests))
    return Trial(spec, positions, lambda part: alter(held.images(positions[part]), digests[part]))


def _is_sparse(images: Tensor) -> bool:
    """Whether most of a typical image is one flat background, as in MNIST or a sketch."""
    values = images.flatten(2)
    flat = (values - values.median(2, keepdim=True).values).abs() < 2 / 255
    return bool(torch.median(flat.float().mean((1, 2))) > 0.6)
