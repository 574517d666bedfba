"""From a run as it was asked for, to a loop that is ready for its first step."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch

from skindeep.copies import match_hashes, short_hashes
from skindeep.core.errors import InputError, require, some
from skindeep.core.folders import as_json
from skindeep.core.hardware import pick_precision
from skindeep.core.messages import warn
from skindeep.core.options import Columns, ModelOptions
from skindeep.core.privacy import without_paths
from skindeep.core.pseudonyms import TrainingSubjects, pseudonyms
from skindeep.core.version import __version__
from skindeep.data.imageset import ImageSet, shared_levels
from skindeep.data.matching import match_labels
from skindeep.data.subjects import keep_private
from skindeep.learn.adaptation import adapt_head, assign_labels
from skindeep.learn.groups import cell_warnings, cells_of
from skindeep.learn.guidance import MAX_UNLABELLED, Guidance
from skindeep.learn.guides import check_guides
from skindeep.learn.head import has_plain_head
from skindeep.learn.loop import Loop, Watch
from skindeep.learn.methods import parse_method
from skindeep.learn.methods.recipe import Recipe
from skindeep.learn.objective import Objective, parse_filters
from skindeep.learn.ranks import Ranks
from skindeep.learn.record import RunRecord, inheriting
from skindeep.learn.settings import Settings, check_settings, is_careful, model_defaults, resolve_settings
from skindeep.learn.site import SiteGuidance, SiteImages
from skindeep.learn.store import Store
from skindeep.learn.trainer import Trainer
from skindeep.learn.validation import Change, EvaluationSet
from skindeep.models.classifier import Classifier
from skindeep.models.description import describe
from skindeep.models.load import Model, load_model
from skindeep.models.teacher import NoTeacher, Teacher, open_teacher, seeing_patches


@dataclass(frozen=True)
class Plan:
    """A run as asked for, before any default is filled in."""

    model: Model
    data: Sequence[ImageSet]
    settings: Mapping[str, object]
    options: ModelOptions = field(default_factory=ModelOptions)
    val: ImageSet | None = None
    val_change: Callable[[Recipe], Change] | None = None  # what the validation images go through first
    watch: Watch | None = None
    keep_head: bool = False
    columns: Columns = field(default_factory=Columns)
    warnings: Sequence[str] = ()  # given already, and to be recorded
    unlabelled: ImageSet | None = None
    teacher: Model | None = None  # it guides the training
    finder: Teacher | NoTeacher | None = None  # it finds marks; by default `teacher`, or the default one
    slices: Collection[int] = ()  # rows of the data that are drawn as a group of their own
    recipe: Recipe | None = None  # the methods themselves, which the setting `method` then only names
    site: SiteImages | None = None  # in place of `unlabelled`
    finish: Callable[[Classifier], Classifier] | None = None  # from the trained model to the one to deliver


class Prepared(NamedTuple):
    loop: Loop
    record: RunRecord


def prepare(plan: Plan, device: torch.device, ranks: Ranks, earlier: RunRecord | None = None) -> Prepared:
    """Read the model and the data. `earlier` is the run that this one resumes."""
    given = inheriting(plan.settings, earlier) if earlier else plan.settings
    asked = check_settings(given)
    keep_private(plan.columns.subject, [*plan.data, plan.val, plan.unlabelled])
    recipe, precision = (
        plan.recipe or parse_method(asked.method),
        pick_precision(asked.precision, device, training=True),
    )
    classifier = load_model(plan.model, plan.options, device, plan.data[0].first_shape, asked.seed, to_train=True)
    recipe = recipe.careful() if is_careful(given, recipe, classifier) else recipe
    keeps_crop = plan.options.resize is not None or bool(earlier and earlier["preprocessing"]["resize"])
    classifier = for_training(classifier, plan.data, keeps_crop)
    require(
        not recipe.needs_masks or all(part.has_masks for part in plan.data),
        f"{asked.method} needs masks. Add #mask=COLUMN or #mask=FOLDER to DATA.",
    )
    finder = _finder(plan, asked, classifier) if recipe.needs_marks else None
    teacher = check_guides(plan.unlabelled, plan.teacher, classifier, plan.data[0], asked)
    store = Store(plan.data, classifier.preprocess, device, recipe.needs_masks)
    sample = plan.unlabelled and plan.unlabelled.limited(MAX_UNLABELLED, asked.seed)
    unlabelled = Store([sample], classifier.preprocess, device) if sample else None
    learned = [part for part in (store, unlabelled, plan.site and plan.site.store) if part]
    warnings = [*plan.warnings, *(warning for part in learned for warning in part.warnings)]
    if plan.keep_head:
        classifier = assign_labels(classifier, store)
    else:
        classifier, about_head = adapt_head(classifier, store, plan.options.classes is not None, asked.seed)
        warnings += about_head
    if finder:
        store.find_marks(finder)
    filtered = [probe.resembles for probe in parse_filters(asked.filters) if probe]
    classifier = classifier.replacing(
        history=classifier.history.adding(recipe.perturbs.union(*filtered)),
        training_hashes=short_hashes([one for part in learned for one in part.signatures], classifier.training_hashes),
        training_subjects=_training_subjects(classifier, learned),
    )
    cells = cells_of(store, plan.columns if recipe.samples_evenly else Columns(), plan.slices)
    warnings += cell_warnings(cells, "training", "Each is drawn as often as a large one, and may be learned by heart")

    def read(images: ImageSet) -> EvaluationSet:
        # Before the slow read, where the labels are known already.
        match_labels(images.labels or [], images.source.order, classifier.classes, classifier.outputs, images.name)
        tested = Store([images], classifier.preprocess, device)
        assign_labels(classifier, tested)
        warnings.extend(tested.warnings)
        return EvaluationSet(tested, None, None, *_held_out(tested, classifier, plan, warnings))

    val = None
    if plan.val is not None:
        val = read(plan.val)
        known = plan.columns if all(map(plan.val.has_column, plan.columns.groups)) else Columns()
        by_cell = cells_of(val.store, known) if known.groups or recipe.samples_evenly else None
        val = replace(val, change=plan.val_change(recipe) if plan.val_change else None, cells=by_cell)
        warnings += cell_warnings(by_cell, "validation", "One chooses the weights only if it is clearly the worst")

    settings = resolve_settings(given, recipe, classifier, len(store))
    settings = _suited(settings, recipe, classifier, plan, warnings)
    reason = "as given" if "lr" in given else model_defaults(given, recipe, classifier)[1]
    classifier = classifier.replacing(trained=True)
    guidance: Guidance | None = SiteGuidance(store, plan.site, precision) if plan.site else None
    if unlabelled is not None or teacher is not None:
        guidance = Guidance(store, unlabelled, teacher, classifier.outputs, settings.length, precision)
    trainer = Trainer(Objective(classifier, recipe, settings, store, cells, precision, ranks, guidance))
    about_inputs = {
        "model": classifier.name,
        "data": store.describe(),
        "val": val and val.store.describe(),
        "unlabelled": unlabelled and unlabelled.describe(),
        "site": plan.site and plan.site.store.describe(),
        "teacher": teacher and {"name": teacher.name, "fingerprint": teacher.fingerprint()},
        "warnings": warnings,
    }
    record: RunRecord = as_json(
        {
            **describe(classifier),
            "finished": False,
            "architecture": without_paths(classifier.architecture),
            "settings": asdict(settings),
            "given": earlier.get("given", []) if earlier else sorted(plan.settings),
            "lr_reason": earlier.get("lr_reason", "as the run began") if earlier else reason,
            "groups": plan.columns.groups,
            "subject": plan.columns.subject,
            "frozen_batch_norms": len(trainer.frozen),
            "seed": settings.seed,
            "views": recipe.views.count,
            "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
            "precision": precision,
            "processes": ranks.world,
            "versions": {"skindeep": __version__, "torch": torch.__version__},
            **without_paths(about_inputs),
        }
    )
    return Prepared(Loop(trainer, val=val, watch=plan.watch), record)


def for_training(classifier: Classifier, data: Sequence[ImageSet], keeps_crop: bool) -> Classifier:
    """On the scale of the data, and seeing each image whole: a hub's central crop would cut off what lies outside.

    A crop stays if the user asks for it, or if a run was trained with it.
    """
    own = classifier.preprocess
    levels = shared_levels(part.on_scale(own.levels) for part in data) or own.levels
    scales = {part.on_scale(levels).levels for part in data}
    require(len(scales) == 1, "All parts of the training data must have the same #max=.")
    own = own if keeps_crop or classifier.training_hashes is not None else own.uncropped()
    return classifier.replacing(preprocess=replace(own, levels=levels))


def _training_subjects(classifier: Classifier, learned: Sequence[Store]) -> TrainingSubjects:
    """With those of its earlier training. They are stored with the pseudonyms, since they are ids."""
    known, readers = pseudonyms(), (reader for store in learned for reader in store.readers)
    ids = (one.subjects(known.column) for one in readers if known.column and one.images.has_column(known.column))
    subjects = TrainingSubjects(frozenset(one for part in ids for one in part.tolist()))
    subjects = subjects.adding(classifier.training_subjects or TrainingSubjects())
    known.trained_on = known.trained_on.adding(subjects)
    return subjects


def _finder(plan: Plan, asked: Settings, student: Classifier) -> Teacher:
    finder = plan.finder or open_teacher(
        plan.teacher, student.preprocess.size, student.device, asked.precision, asked.teacher_size
    )
    if isinstance(finder := seeing_patches(finder), NoTeacher):
        raise InputError(f"{asked.method} needs a teacher to find the marks, and {finder.reason}.")
    return finder


def _held_out(tested: Store, classifier: Classifier, plan: Plan, warnings: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Which images are new to the model, and of a new subject; and which only look like a training image."""
    matches, name = match_hashes(tested.signatures, classifier.training_hashes), tested.readers[0].images.name
    seen, alike = matches.equal, matches.alike
    if (subject := plan.columns.subject) and (trained := classifier.training_subjects):
        ids = tested.subjects(subject)
        seen, alike = seen | np.isin(ids, list(trained.certain)), alike | np.isin(ids, list(trained.possible))
    if count := (alike & ~seen).sum():
        counted = (
            "Its accuracy may be too high" if (alike | seen).all() else "The lower score, with them or without, counts"
        )
        warnings.append(warn(f"{count:,} of the {len(seen):,} images of {name} look like training images. {counted}."))
    cause = "were seen in training" + ", or their subjects were" * bool(subject)
    if seen.all():
        warnings.append(warn(f"All images of {name} {cause}, so its accuracy is too high."))
    elif seen.any():
        lost = set(map(str, tested.labels)) - set(map(str, np.array(tested.labels)[~seen]))
        rest = f" None is left of: {some(sorted(lost))}." if lost else ""
        warnings.append(warn(f"{seen.sum():,} of the {len(seen):,} images of {name} {cause}, and are left out.{rest}"))
    return ~seen, alike


def _suited(settings: Settings, recipe: Recipe, classifier: Classifier, plan: Plan, warnings: list[str]) -> Settings:
    """Without what this model or method cannot do."""
    if recipe.first_round and recipe.first_round >= settings.length:
        warnings.append(warn(f"The run ends before {settings.method} makes any image. Lower every=, or train longer."))
    if settings.fit_head and not has_plain_head(classifier):
        warnings.append(warn("The model's scores are not those of one trainable last layer, so steps train its head."))
        return replace(settings, fit_head=False)
    if settings.fit_head and recipe.head_only:
        if unused := sorted(plan.settings.keys() & {"steps", "epochs", "lr"}):
            warnings.append(warn(f"head is fitted in one pass, so it has no use for: {some(unused)}."))
        return replace(settings, steps=1, epochs=None, warmup=0, val_every=1, average=0.0)
    return settings
