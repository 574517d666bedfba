"""BatchNorm's statistics from the site."""

from copy import deepcopy
from dataclasses import replace

import numpy as np

from skindeep.data.reader import to_float
from skindeep.hardening.prepare import Case
from skindeep.hardening.treatment import Remedy, Treatment
from skindeep.learn.batch_norm import frozen_norms, recalibrate
from skindeep.learn.store import Store
from skindeep.models.classifier import Classifier
from skindeep.models.layers import batch_norms
from skindeep.results.comparison import NamedAudit

_FEWEST, _BATCH, _MOST = 16, 64, 256  # images. Fewer give noisy statistics


def _add(case: Case, before: NamedAudit, so_far: Treatment) -> Treatment | None:
    if so_far.site is None or not case.is_careful or case.batch_size < _FEWEST or not batch_norms(case.student):
        return None
    reason = "BatchNorm takes its statistics from batches that are half the site's."
    return so_far.because(reason, site=replace(so_far.site, moves_norms=True))


def with_statistics_of(site: Store, model: Classifier) -> Classifier | None:
    """A copy that sees the site as the model sees home, but no longer works at home."""
    if len(site) < _FEWEST or not batch_norms(model):
        return None
    copy, rows = deepcopy(model), np.random.default_rng(0).permutation(len(site))[:_MOST]
    batches = site.fetch(np.array_split(rows, max(1, len(rows) // _BATCH)))
    recalibrate(copy, frozen_norms(copy), (copy.normalize(to_float(pixels)) for pixels, _, _ in batches))
    return copy


REMEDY = Remedy("BatchNorm from the site", _add)
