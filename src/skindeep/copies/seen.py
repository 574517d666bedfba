"""The short hashes by which a run remembers its training images."""

from collections.abc import Sequence

import numpy as np

from skindeep.copies.matching import Matches, match_records
from skindeep.copies.signatures import as_records, record
from skindeep.core.errors import require

_HASH = record(waves=32, detail_bytes=20)


def short_hashes(signatures: Sequence[bytes], earlier: np.ndarray | None = None) -> np.ndarray:
    """A row of 64 bytes for each distinct image, here or in `earlier`. They keep no name, label or order."""
    hashes = np.concatenate([_from_stored(earlier), _shortened(signatures)])
    return hashes[np.unique(hashes["digest"], return_index=True)[1]].view(np.uint8).reshape(-1, _HASH.itemsize)


def match_hashes(signatures: Sequence[bytes], hashes: np.ndarray | None) -> Matches:
    """Images against a run's hashes. Each call builds an index: ask for a set at once."""
    return match_records(_shortened(signatures), _from_stored(hashes))


def _shortened(signatures: Sequence[bytes]) -> np.ndarray:
    records, hashes = as_records(signatures), np.empty(len(signatures), _HASH)
    for name in _HASH.names or ():
        hashes[name] = records[name][(slice(None), *map(slice, _HASH[name].shape))]
    return hashes


def _from_stored(hashes: np.ndarray | None) -> np.ndarray:
    if hashes is None:
        return np.empty(0, _HASH)
    require(
        hashes.dtype == np.uint8 and hashes.shape[1:] == (_HASH.itemsize,),
        "The model's hashes of its training images are damaged, or come from a later release. Upgrade skindeep.",
    )
    return np.ascontiguousarray(hashes).view(_HASH).ravel()
