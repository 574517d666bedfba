"""The mask figure: each Fourier mask of a study beside the test images that it filters."""

import base64
import io

import torch
from PIL import Image
from torch import Tensor

from skindeep.core.preprocess import Preprocess
from skindeep.core.specs import build
from skindeep.data.reader import Reader, to_float
from skindeep.measure.predictions import CLEAN
from skindeep.measure.probes import parse_probes
from skindeep.measure.probes.base import Filter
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
            impulse = torch.zeros_like(images[:1])
            impulse[..., 0, 0] = 1
            if column.probe in filters:
                gains = filters[column.probe].gains(preprocess.shape)[:1]
                images, impulse = apply_mask(images, gains), apply_mask(impulse, gains)
            mask = torch.fft.fftshift(torch.fft.fft2(impulse).real, dim=(-2, -1))
            pictures[column.name] = [_png(image) for image in (*mask, *images)]
    return pictures


def _png(image: Tensor) -> str:
    pixels = (image.clamp(0, 1) * 255).round().byte()
    buffer = io.BytesIO()
    Image.fromarray((pixels.permute(1, 2, 0) if len(pixels) == 3 else pixels[0]).numpy()).save(buffer, "PNG")
    return base64.b64encode(buffer.getvalue()).decode()
