"""Copies of a picture: in another container, resized, recompressed, mirrored, or turned by quarter turns."""

from skindeep.copies.assignment import assign
from skindeep.copies.matching import Clusters, clusters, pairs
from skindeep.copies.reading import read_signatures
from skindeep.copies.seen import SeenImages
from skindeep.copies.signatures import signature

__all__ = ["Clusters", "SeenImages", "assign", "clusters", "pairs", "read_signatures", "signature"]
