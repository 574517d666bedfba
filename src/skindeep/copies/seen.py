"""The short hashes by which a run remembers its training images."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

import numpy as np

from skindeep.copies.matching import nearest_copies
from skindeep.copies.signatures import as_records, record
from skindeep.core.errors import blame_input, require
from skindeep.core.folders import write_file

_HASH = record(waves=32, detail_bytes=20)
_HEADER = b"skindeep image hashes 1\n"


def _hashes(signatures: Sequence[bytes]) -> np.ndarray:
    records, hashes = as_records(signatures), np.empty(len(signatures), _HASH)
    for name in _HASH.names or ():
        hashes[name] = records[name][(slice(None), *map(slice, _HASH[name].shape))]
    return hashes


@dataclass(frozen=True, eq=False)
class SeenImages:
    """64 bytes for each distinct image, with no name, label or order. They do not hold where anything lies in it."""

    FILE: ClassVar[str] = "seen.bin"
    _hashes: np.ndarray = field(default_factory=lambda: np.empty(0, _HASH), repr=False)

    def __len__(self) -> int:
        return len(self._hashes)

    def adding(self, signatures: Sequence[bytes]) -> "SeenImages":
        hashes = np.concatenate([self._hashes, _hashes(signatures)])
        return SeenImages(hashes[np.unique(hashes["digest"], return_index=True)[1]])

    def contains(self, signatures: Sequence[bytes]) -> np.ndarray:
        """For each image, whether it or a copy was seen. Each call builds an index, so ask for a whole set at once."""
        return nearest_copies(_hashes(signatures), self._hashes) >= 0

    def save(self, folder: Path) -> None:
        write_file(folder / self.FILE, _HEADER + len(self).to_bytes(8) + self._hashes.tobytes())

    @classmethod
    def load(cls, folder: Path) -> "SeenImages":
        """Empty for a folder without the file, such as the run of an earlier release."""
        path = folder / cls.FILE
        if not path.exists():
            return cls()
        with blame_input(f"Cannot read {path}"):
            content, start = path.read_bytes(), len(_HEADER) + 8
        count = int.from_bytes(content[len(_HEADER) : start])
        require(
            content.startswith(_HEADER) and len(content) == start + count * _HASH.itemsize,
            f"{path} is damaged, or comes from a later release. Restore it, or upgrade skindeep.",
        )
        return cls(np.frombuffer(content, _HASH, offset=start))
