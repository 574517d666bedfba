"""What an audit measures, for `audit` and `harden` alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch

from skindeep.core.options import Columns
from skindeep.core.pseudonyms import TrainingSubjects
from skindeep.core.rules import Rule
from skindeep.cues.base import Cue
from skindeep.cues.own import chosen_cues
from skindeep.data.imageset import ImageSet
from skindeep.measure.planning import columns_in
from skindeep.measure.probes.base import Probe
from skindeep.measure.probes.reliance import with_cues
from skindeep.measure.selection import Selection
from skindeep.models.load import Model
from skindeep.models.teacher import NoTeacher, Teacher
from skindeep.scanning.results import CueScan


@dataclass(frozen=True)
class AuditPlan:
    """All that is asked of a model."""

    sets: Mapping[str, ImageSet]  # whole, so that what the limit leaves out is known
    probes: Mapping[str, Probe]
    device: torch.device
    seed: int = 0
    columns: Columns = field(default_factory=Columns)
    rules: Sequence[Rule] = ()
    precision: str = "auto"
    batch_size: int | None = None
    limit: int | None = None
    threshold: float | None = None
    finding: str | None = None
    gives_advice: bool = False
    flags: Sequence[str] | None = None  # that describe the model and the data; None if a shell could not give them
    trained_on: np.ndarray | None = None  # hashes of the images to leave out, in place of the classifier's own
    trained_subjects: TrainingSubjects | None = None  # these go with `trained_on`
    teacher: Model | Teacher | NoTeacher | None = None  # as the user names it, or opened already
    phrases: Sequence[str] | None = None  # the user's own; None to describe nothing
    explains: bool = True  # seek the causes of each shift's fall
    may_sample: bool = False  # the probes that alter every image may take a sample of a large set
    scan: CueScan | None = None  # of the training data, in place of one of the audited images
    cues: Mapping[str, Cue] = field(default_factory=chosen_cues)

    def __post_init__(self) -> None:
        object.__setattr__(self, "probes", with_cues(self.probes, self.cues.values()))

    @property
    def scans(self) -> bool:
        return any(probe.tests_cues for probe in self.probes.values())

    @property
    def has_rule_on_probes(self) -> bool:
        of_images = ("clean.", "data.", "groups.", "per_class.", "scan.", "shifts.", "look_alikes.")
        return any(not rule.path.startswith(of_images) or ".probes." in rule.path for rule in self.rules)

    @cached_property
    def selections(self) -> dict[str, Selection]:
        return {
            name: Selection(images, columns_in(images, self.columns) if name else self.columns, self.limit, self.seed)
            for name, images in self.sets.items()
        }
