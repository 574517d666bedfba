"""Copies of a picture: in another container, resized, recompressed, mirrored, or turned by quarter turns."""

from skindeep.copies.assignment import Assignment, assign, share_out
from skindeep.copies.matching import Clusters, Matches, clusters, match
from skindeep.copies.reading import read_signatures
from skindeep.copies.seen import match_hashes, short_hashes, was_seen
from skindeep.copies.signatures import signature

__all__ = [
    "Assignment",
    "Clusters",
    "Matches",
    "assign",
    "clusters",
    "match",
    "match_hashes",
    "read_signatures",
    "share_out",
    "short_hashes",
    "signature",
    "was_seen",
]
