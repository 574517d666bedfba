"""Pictures with no one object, such as aerial tiles or tissue. There the border is as much the class as the middle."""

from functools import partial

import numpy as np

from skindeep.core.estimate import Estimate
from skindeep.cues.base import Cue, Scan, Seen
from skindeep.cues.features import OPPONENTS, Quantity
from skindeep.cues.views import SIDE, ImageViews, in_chunks
from skindeep.scanning.results import CueFinding
from skindeep.scanning.sample import ScanSample
from skindeep.scanning.trial import CueTrial
from skindeep.transforms.regions import depth

NO_OBJECT = (
    "These pictures seem to have no one object: the middle tells the class no better than the border, and the teacher "
    "finds no object that stands out."
)
_MIDDLE, _RIM = 1 / 4, 1 / 16  # depths that enclose about equal areas


def keep_advice(cue: str) -> str:
    return f"If the whole picture is the class, as in aerial tiles, this is real evidence: give --keep {cue}."


def middle_tells_more(sample: ScanSample) -> bool:
    """Than the rim, and clearly so, by the same few features."""
    depths = depth(SIDE, SIDE).numpy()
    middle, rim = (_accuracy(sample, region) for region in (depths > _MIDDLE, depths < _RIM))
    return middle.low is None or rim.high is None or middle.low > rim.high


def _accuracy(sample: ScanSample, region: np.ndarray) -> Estimate:
    return CueTrial(Cue("", "", Scan(partial(_see, region))), sample).finding.balanced_accuracy


def _see(region: np.ndarray, views: ImageViews, known: ImageViews) -> Seen:
    colors = (chunk[:, region] @ OPPONENTS for chunk in in_chunks(views.thumbnails))
    values = np.concatenate([np.hstack([part.mean(1), part.std(1)]) for part in colors])
    return Seen([Quantity(column, "is {side} ({bound})") for column in values.round().T])


def without_object(name: str, finding: CueFinding) -> CueFinding:
    """It stays flagged, since this is a guess."""
    if not finding.is_finding:
        return finding
    return finding.replacing(carries_object=True, cause=f"{finding.cause} {NO_OBJECT}", advice=keep_advice(name))
