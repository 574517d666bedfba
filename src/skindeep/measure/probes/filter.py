"""Probes that are a Fourier mask. Together they make up Jo and Bengio's gap."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor

from skindeep.core.folders import Json
from skindeep.display.units import SPREAD
from skindeep.measure.gallery import unfold_mask
from skindeep.measure.metrics import Figure, Metric, Scope, Shape, constant
from skindeep.measure.observations import CLEAN, Observations
from skindeep.measure.probes.alteration import Alter, Alteration
from skindeep.measure.probes.base import Probe
from skindeep.measure.statistics import Resampled
from skindeep.transforms.fourier import apply_mask, trimmed


def sparse_warnings(audit: Json) -> Iterator[str]:
    if audit["data"]["sparse"]:
        yield "These images are sparse, like MNIST. Fourier filters destroy content there, so a drop is weak evidence."


def gap(correct: np.ndarray) -> Resampled:
    """The highest minus the lowest accuracy on the images that all have; `correct` is (conditions, images)."""
    is_shared = np.isfinite(correct).all(0)
    return Resampled(lambda rows: float(np.ptp(correct[:, rows[is_shared[rows]]].mean(1))), correct.shape[1])


class Filter(Alteration):
    mask_caption = "The mask, with low frequencies in the center. White is kept."

    def gains(self, shape: Shape) -> Tensor:
        """Its mask or, if it has several, the first."""
        raise NotImplementedError

    def prepare(self, shape: Shape, device: torch.device) -> Alter:
        mask = trimmed(self.gains(shape)).to(device)
        return lambda images, _: apply_mask(images, mask)

    def mask_picture(self, shape: Shape) -> Tensor:
        return unfold_mask(self.gains(shape)[0], shape[2])

    def warnings(self, spec: str, audit: Json) -> Iterator[str]:
        return sparse_warnings(audit)

    @staticmethod
    def across(probes: Mapping[str, Probe], scope: Scope) -> Iterator[Figure]:
        filters = {spec: probe for spec, probe in probes.items() if isinstance(probe, Filter)}
        if not filters:
            yield constant(("gap",), None)
            return

        def measure(seen: Observations) -> Resampled:
            return gap(np.stack([seen.correct(condition) for condition in (CLEAN, *filters)]))

        marks = [probe.trained_on(scope.history) for probe in filters.values()]
        yield Metric(
            ("gap",),
            measure,
            SPREAD,
            direction=-1,
            title="gap",
            meaning="highest minus lowest of clean and the filters",
            trained_on=True if True in marks else None if None in marks else False,
            # Two gaps differ only if they span the same filters.
            identity=frozenset((type(probe), *probe.settings(scope.shape).items()) for probe in filters.values()),
        )
