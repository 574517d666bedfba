"""A linear probe: the backbone stays frozen, and only the head is fitted."""

from dataclasses import dataclass

from skindeep.learn.methods.base import Method


@dataclass
class HeadOnly(Method):
    pass
