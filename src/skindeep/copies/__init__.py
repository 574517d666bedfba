"""Images with equal pixels, and look-alikes: resized, recompressed, mirrored, turned, or frames of one scene."""

from skindeep.copies.assignment import share_out
from skindeep.copies.matching import clusters, match
from skindeep.copies.reading import read_signatures
from skindeep.copies.seen import match_hashes, short_hashes
from skindeep.copies.signatures import signature

__all__ = ["clusters", "match", "match_hashes", "read_signatures", "share_out", "short_hashes", "signature"]
