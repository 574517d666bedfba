"""One pass over an image set, which keeps a view of the sampled images and a signature of every one."""

from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from itertools import islice

import numpy as np
from torch import get_num_threads

from skindeep.core.messages import progress
from skindeep.core.preprocess import Preprocess
from skindeep.cues.views import SIDE, FileFacts, View, thumbnail_of, view_of
from skindeep.data.files import Unreadable
from skindeep.data.imageset import ImageSet
from skindeep.data.levels import Reach
from skindeep.data.reader import Reader, is_heavy
from skindeep.data.sources.base import Item
from skindeep.scanning.copies import signatures

_BATCH, _THREADS = 64, 8


class Viewer(Reader):
    """It skips, warns and refuses as any reader does."""

    def __init__(self, images: ImageSet, sampled_rows: np.ndarray, title: str) -> None:
        super().__init__(images, Preprocess())
        self._sampled = set(sampled_rows.tolist())
        self.facts: dict[int, FileFacts] = {}  # of the sampled images, by position among the readable ones
        self.thumbnails = np.empty((len(self._sampled), SIDE, SIDE, 3), np.uint8)  # in the same order
        self.details = np.empty((len(self._sampled), SIDE, SIDE), np.uint8)
        self._reaches: list[Reach] = []
        self.signatures = self._read_all(title)

    def _read_all(self, title: str) -> np.ndarray:
        pairs, found = zip(self.images.rows.tolist(), self.images, strict=True), []
        with progress(title, len(self.images)) as bar, ThreadPoolExecutor(min(_THREADS, get_num_threads() + 1)) as pool:
            while batch := list(islice(pairs, _BATCH)):
                rows, items = zip(*batch, strict=True)
                results = list((pool.map if is_heavy(items[0]) else map)(self._attempt, rows, items))
                if thumbnails := [t for t in map(self._record, rows, items, results) if t is not None]:
                    found.append(signatures(np.stack(thumbnails)))
                bar.update(len(batch))
        self._conclude(reduce(Reach.widened, self._reaches) if self._reaches else None)
        return np.concatenate(found)

    def _attempt(self, row: int, item: Item) -> View | np.ndarray | str:
        try:
            return (view_of if row in self._sampled else thumbnail_of)(item, self.images.white)
        except Unreadable as error:
            return str(error)

    def _record(self, row: int, item: Item, result: View | np.ndarray | str) -> np.ndarray | None:
        if isinstance(result, str):
            self._skip(item.name, result)
            return None
        if isinstance(result, View):
            self.thumbnails[len(self.facts)], self.details[len(self.facts)] = result.thumbnail, result.detail
            self.facts[len(self.rows)] = result.facts
            self._reaches += [result.reach] if result.reach else []
        self.rows.append(row)
        self.names.append(item.name)
        self.labels.append(item.label)
        return result.thumbnail if isinstance(result, View) else result
