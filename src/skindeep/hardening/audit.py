"""The audits of a hardening. All are on the same images, so that they can be paired."""

from dataclasses import replace

from skindeep.core.options import Columns, ModelOptions
from skindeep.hardening.prepare import Case
from skindeep.measure.planning import columns_in
from skindeep.models.classifier import Classifier
from skindeep.models.teacher import NoTeacher, seeing_patches
from skindeep.results.comparison import NamedAudit
from skindeep.scanning.survey import scan_cues
from skindeep.scanning.taught import read_taught
from skindeep.workflows.audit import run_audit
from skindeep.workflows.compare import open_audit


def scanned(case: Case) -> Case:
    """One scan, of the training data, serves the cure and all audits."""
    columns, seed, guide = case.exam.columns, case.exam.seed, seeing_patches(case.teacher)
    groups = [name for name in columns.groups if name != columns.subject]
    known = columns_in(case.training, Columns(groups, columns.subject))
    taught = guide if isinstance(guide, NoTeacher) else read_taught(case.training, guide, known.subject, seed)
    return replace(
        case, exam=replace(case.exam, scan=scan_cues(case.training, known, seed, taught=taught, cues=case.exam.cues))
    )


def audit(case: Case, name: str, model: Classifier, **changes: object) -> NamedAudit:
    """`changes` are to the fields of the case's `AuditPlan`."""
    exam = replace(case.exam, **changes)  # type: ignore[arg-type]
    return open_audit(run_audit(model, ModelOptions(), exam, case.folder and case.folder / "audits" / name), name)
