"""Even sampling of classes, or of pairs of a class and a group."""

from dataclasses import dataclass

from skindeep.learn.methods.base import Method


@dataclass
class Balanced(Method):
    samples_evenly = True
