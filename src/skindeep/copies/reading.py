"""The signatures of a whole image set, for work without a model."""

from skindeep.copies.signatures import signature
from skindeep.data.imageset import ImageSet
from skindeep.data.reader import Reader


def read_signatures(images: ImageSet, title: str = "Looking for copies") -> Reader:
    """A finished pass, whose `signatures`, `rows`, `names` and `labels` describe the readable images."""
    reader = Reader(images)
    reader.signatures = [found for _, found in reader.each(lambda _, shown: signature(shown.image), title)]
    return reader
