"""Plain training."""

from dataclasses import dataclass

from skindeep.learn.methods.base import Method


@dataclass
class Erm(Method):
    pass
