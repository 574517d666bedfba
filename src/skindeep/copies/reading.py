"""The signatures of a whole image set, for work without a model."""

from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from torch import get_num_threads

from skindeep.copies.signatures import signature
from skindeep.core.messages import progress
from skindeep.core.preprocess import Preprocess
from skindeep.data.decode import shown
from skindeep.data.files import Unreadable
from skindeep.data.imageset import ImageSet
from skindeep.data.reader import Reader, is_heavy
from skindeep.data.sources.base import Item


def read_signatures(images: ImageSet, title: str = "Looking for copies") -> Reader:
    """A finished pass, whose `signatures`, `rows`, `names` and `labels` describe the readable images."""

    def attempt(item: Item) -> bytes | str:
        try:
            return signature(shown(item, images.white).image)
        except Unreadable as error:
            return str(error)

    reader, rest = Reader(images, Preprocess()), zip(images.rows.tolist(), images, strict=True)
    reader.signatures = []
    with progress(title, len(images)) as bar, ThreadPoolExecutor(min(8, get_num_threads() + 1)) as pool:
        while batch := list(islice(rest, 64)):
            rows, items = zip(*batch, strict=True)
            results = (pool.map if is_heavy(items[0]) else map)(attempt, items)
            for row, item, result in zip(rows, items, results, strict=True):
                if isinstance(result, str):
                    reader._skip(item.name, result)
                    continue
                reader.rows.append(row)
                reader.names.append(item.name)
                reader.labels.append(item.label)
                reader.signatures.append(result)
            bar.update(len(batch))
    reader._conclude(None)
    return reader
