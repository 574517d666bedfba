"""What a frozen network gave for an image, kept on disk for later commands.

Features can be turned back into a likeness of their image. So an entry is named and encrypted by two different hashes
of the pixels, and only someone who holds that very image can find or read it.
"""

import hashlib
import os
import zlib
from contextlib import suppress
from pathlib import Path
from secrets import token_hex

import numpy as np

MOST_BYTES = 1 << 30
_NONCE, _CHECK, _BLOCK = 16, 4, 4096  # bytes; a file takes at least a block
_SUFFIX = ".features"


def cache_folder() -> Path | None:
    """None if it is turned off."""
    given = os.environ.get("SKINDEEP_CACHE") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "skindeep")
    return None if str(given).strip().lower() == "none" else Path(os.path.expanduser(given), "teacher")  # noqa: PTH111


class FeatureCache:
    """An entry appears whole or not at all, so processes may share a folder. One that is damaged counts as absent."""

    def __init__(self, folder: Path, network: str, most_bytes: int = MOST_BYTES) -> None:
        """`network` stands for all that the features depend on, but for the image."""
        self._folder, self._network, self._most_bytes = folder, network.encode(), most_bytes
        self._room = 0  # what may be written before the folder is measured again

    def get(self, image: bytes) -> bytes | None:
        path, key = self._place(image)
        with suppress(OSError):
            stored = path.read_bytes()
            plain = _crypted(stored[_NONCE:], key + stored[:_NONCE])
            if len(plain) > _CHECK and plain[:_CHECK] == _checksum(plain[_CHECK:]):
                os.utime(path)
                return plain[_CHECK:]
        return None

    def put(self, image: bytes, features: bytes) -> None:
        (path, key), nonce = self._place(image), os.urandom(_NONCE)
        stored = nonce + _crypted(_checksum(features) + features, key + nonce)
        with suppress(OSError):  # a full or read-only disk only costs time
            if self._room < len(stored) + _BLOCK:
                self._make_room(len(stored) + _BLOCK)
            self._room -= len(stored) + _BLOCK
            draft = path.with_stem(token_hex(16))  # if it is left behind, it is evicted like any entry
            draft.write_bytes(stored)
            draft.replace(path)

    def _place(self, image: bytes) -> tuple[Path, bytes]:
        secret = hashlib.sha256(self._network + image).digest()
        name, key = (hashlib.sha256(purpose + secret).digest() for purpose in (b"name", b"key"))
        return self._folder / f"{name.hex()}{_SUFFIX}", key

    def _make_room(self, needed: int) -> None:
        """Evict the entries that were used longest ago."""
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        entries = []
        for path in self._folder.glob(f"*{_SUFFIX}"):
            with suppress(FileNotFoundError):  # another process has evicted it
                entries.append(((facts := path.stat()).st_mtime_ns, facts.st_size + _BLOCK, path))
        taken = self._room = max(needed, self._most_bytes // 16)
        for _, size, path in sorted(entries, reverse=True):
            if (taken := taken + size) > self._most_bytes:
                path.unlink(missing_ok=True)


def _crypted(data: bytes, key: bytes) -> bytes:
    """SHAKE128 as a stream cipher, which is its own inverse."""
    stream = hashlib.shake_128(key).digest(len(data))
    return (np.frombuffer(data, np.uint8) ^ np.frombuffer(stream, np.uint8)).tobytes()


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(_CHECK)
