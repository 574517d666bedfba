"""One pass over an image set, which keeps a view of the sampled images and a signature of every one."""

from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from itertools import islice

import numpy as np
from torch import get_num_threads

from skindeep.core.messages import progress
from skindeep.core.preprocess import Preprocess
from skindeep.data.files import Unreadable
from skindeep.data.imageset import ImageSet
from skindeep.data.levels import Reach
from skindeep.data.reader import Reader, is_heavy
from skindeep.data.sources.base import Item
from skindeep.scanning.copies import signatures
from skindeep.scanning.views import View, thumbnail_of, view_of

_BATCH, _THREADS = 64, 8


class Viewer(Reader):
    """It skips, warns and refuses as any reader does."""

    def __init__(self, images: ImageSet, sampled_rows: np.ndarray, title: str) -> None:
        super().__init__(images, Preprocess())
        self._sampled = set(sampled_rows.tolist())
        self.views: dict[int, View] = {}  # by position among the readable images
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
        reaches = [view.reach for view in self.views.values() if view.reach]
        self._conclude(reduce(Reach.widened, reaches) if reaches else None)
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
            self.views[len(self.rows)] = result
        self.rows.append(row)
        self.names.append(item.name)
        self.labels.append(item.label)
        return result.thumbnail if isinstance(result, View) else result
