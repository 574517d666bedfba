"""Copies of a picture: in another container, resized, recompressed, mirrored, or turned by quarter turns."""

from skindeep.copies.assignment import assign
from skindeep.copies.matching import Clusters, clusters, pairs
from skindeep.copies.reading import read_signatures
from skindeep.copies.seen import short_hashes, was_seen
from skindeep.copies.signatures import signature

__all__ = ["Clusters", "assign", "clusters", "pairs", "read_signatures", "short_hashes", "signature", "was_seen"]
