"""What audit.json holds about the causes of a shift's fall. The figures are balanced accuracies."""

from skindeep.core.estimate import Estimate
from skindeep.core.records import IfAny, Record


class Cause(Record):
    trait: str
    recovered: Estimate
    description: str
    after: list[str] = []  # the trait that was undone first, if this one wins nothing alone


class Explanation(Record):
    causes: list[Cause] = []  # clear gains, the largest first
    explained: Estimate | None = None  # by all of them together
    fall: Estimate | None = None  # null where it is not clear, so that no cause was sought
    possible_cause: IfAny[Cause] = None  # the images were too few to tell
    pictures: dict[str, list[str]] = {}  # files of like classes, under "clean", "site" and "corrected"
