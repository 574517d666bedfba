"""The methods that change no image and no loss."""

from dataclasses import dataclass

from skindeep.learn.methods.base import Method


@dataclass
class Erm(Method):
    """Plain training."""


@dataclass
class Balanced(Method):
    samples_evenly = True


@dataclass
class HeadOnly(Method):
    """A linear probe: the backbone stays frozen, and only the head is fitted."""
