"""Why a model falls on a shift: each trait in which the images may differ is undone, and the gain is measured."""

from skindeep.causes.diagnosis import Diagnosis, diagnose
from skindeep.causes.explanation import Cause, Explanation
from skindeep.causes.samples import Labelled
from skindeep.causes.search import TRAITS

__all__ = ["TRAITS", "Cause", "Diagnosis", "Explanation", "Labelled", "diagnose"]
