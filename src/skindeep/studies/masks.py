"""The mask figure: each Fourier mask of a study beside the test images that it filters."""

import base64

import torch

from skindeep.core.preprocess import Preprocess
from skindeep.core.specs import build
from skindeep.data.reader import Reader, to_float
from skindeep.display.figures import image_bytes
from skindeep.measure.gallery import to_picture, unfold_mask
from skindeep.measure.observations import CLEAN
from skindeep.measure.probes import parse_probes
from skindeep.measure.probes.filter import Filter
from skindeep.studies.inputs import opened
from skindeep.studies.layout import Layout
from skindeep.transforms.fourier import apply_mask

_SAMPLES = 7


def mask_pictures(layout: Layout) -> dict[str, list[str]]:
    """For each column, PNG files in base64: its mask with the zero frequency in the middle, then the samples."""
    record = next(filter(None, (job.record() for job in layout.jobs.values() if job.tests)), None)
    columns = [column for column in layout.grid.tested if layout.test_parts(column)]
    probes = parse_probes(column.probe for column in columns if column.probe != CLEAN)
    filters = {spec: probe for spec, probe in probes.items() if isinstance(probe, Filter)}
    tests = {column.test for column in columns if column.probe in filters}
    pictures = {}
    for column in columns:
        if record and column.test in tests and column.probe in (CLEAN, *filters):
            preprocess = build(Preprocess, record["preprocessing"], "the stored preprocessing")
            reader = Reader(opened(layout.test_parts(column)[0]), preprocess)
            images = to_float(next(reader.batches(_SAMPLES, "Sampling")).pixels)
            gains = torch.ones(1, 1, images.shape[2], images.shape[3] // 2 + 1)
            if column.probe in filters:
                gains = filters[column.probe].gains(preprocess.shape)[:1]
                images = apply_mask(images, gains)
            shown = (unfold_mask(gains[0], images.shape[3]), *images)
            pictures[column.name] = [base64.b64encode(image_bytes(to_picture(image))).decode() for image in shown]
    return pictures
