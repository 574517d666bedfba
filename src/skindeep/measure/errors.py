"""Where a model's errors go, and how sure it is of them. Each is in the form that `audit.json` stores."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from skindeep.core.folders import Json
from skindeep.display.wording import percent
from skindeep.measure.observations import CLEAN, MOST_SCORED_CLASSES, Observations
from skindeep.measure.scores import CALIBRATION_BINS, accuracy, balanced_accuracy, top_probabilities
from skindeep.measure.statistics import wilson

# A class attracts errors if its share of the others' images rises this much, and twice as much as any other's.
_LEAST_RISE, _LEAD = 0.1, 2


def _names(seen: Observations) -> list[str]:
    """Each output's name, as the data spells it where it can."""
    spelled = {int(seen.truth[rows[0]]): label for label, rows in seen.classes.items()}
    return [spelled.get(output, name) for output, name in enumerate(seen.output_names)]


def confusion(seen: Observations) -> Json:
    """Counts by label, then by prediction. Among many classes, zeros are left out."""
    names, outputs = _names(seen), seen.under(CLEAN).outputs
    zeros = dict.fromkeys(seen.classes, 0) if len(seen.classes) <= MOST_SCORED_CLASSES else {}
    return {
        label: zeros | Counter(names[output] for output in np.sort(outputs[rows]).tolist())
        for label, rows in seen.classes.items()
    }


def reliability(seen: Observations) -> list[Json]:
    top, right, bins = top_probabilities(seen)
    return [
        {
            "images": int(inside.sum()),
            "confidence": float(top[inside].mean()) if inside.any() else None,
            "accuracy": float(right[inside].mean()) if inside.any() else None,
        }
        for inside in (bins == number for number in range(CALIBRATION_BINS))
    ]


def _false_answers(seen: Observations, condition: str) -> tuple[np.ndarray, np.ndarray]:
    """For each output: how many images of other classes got it, and how many there are."""
    answers, count = seen.under(condition), len(seen.output_names)
    truth = seen.truth[answers.rows]
    taken = np.bincount(answers.outputs[answers.outputs != truth], minlength=count)
    return taken, len(truth) - np.bincount(truth, minlength=count)


def attracting_class(seen: Observations, condition: str, clean: Observations) -> Json | None:
    """The one class, if any, to which a probe or a shift sends the images of others."""
    (taken, others), (usual, usual_others) = _false_answers(seen, condition), _false_answers(clean, CLEAN)
    usual_share = usual / np.maximum(1, usual_others)
    rise = taken / np.maximum(1, others) - usual_share
    second, output = np.argsort(rise, kind="stable")[-2:]
    if rise[output] < max(_LEAST_RISE, _LEAD * rise[second]):
        return None
    if taken[output] < 3 or wilson(taken[output] / others[output], others[output])[0] <= usual_share[output]:
        return None
    given = seen.spread(condition, seen.under(condition).outputs == output)
    sources = {
        label: int(np.nansum(given[rows])) for label, rows in seen.classes.items() if seen.truth[rows[0]] != output
    }
    label = max(sources, key=sources.__getitem__)
    return {
        "prediction": _names(seen)[output],
        "label": label,
        "images": sources[label],
        "of": int(np.isfinite(given[seen.classes[label]]).sum()),
        "all_labels": {"images": int(taken[output]), "of": int(others[output]), "clean_share": usual_share[output]},
    }


def attraction_sentences(where: str, found: Json | None) -> Iterator[str]:
    if found:
        taken, name = found["all_labels"], found["prediction"]
        sentence = f"{where}, {found['images']:,} of {found['of']:,} {found['label']} images become {name}"
        if taken["of"] > found["of"]:
            sentence += f", and in all {taken['images']:,} of the {taken['of']:,} that are not {name}"
        yield f"{sentence}. Of the clean images, {percent(taken['clean_share'])} did."


def _near_chance(seen: Observations) -> bool:
    """Whether the answers are hardly better than the same answers dealt out at random, by image and by class."""
    answers, right, outputs = seen.under(CLEAN).outputs, seen.correct(), len(seen.output_names)

    def is_near(weights: np.ndarray) -> bool:
        true, given = (np.bincount(x, weights / weights.sum(), outputs) for x in (seen.truth, answers))
        chance = float(true @ given) if len(seen.classes) > 1 else 1 / outputs
        return float(np.average(right, weights=weights)) - chance < 0.15 * (1 - chance)

    return is_near(np.ones(len(seen))) and is_near(1 / np.bincount(seen.truth)[seen.truth])


def chance_warning(seen: Observations) -> Iterator[str]:
    if not _near_chance(seen):
        return
    label, rows = max(seen.classes.items(), key=lambda item: len(item[1]))
    plain, balanced = percent(accuracy(seen).value), percent(balanced_accuracy(seen).value)
    found = f"Clean accuracy is {plain}, near chance, so the other figures mean little. Check"
    if len(rows) / len(seen) >= 1.5 / len(seen.classes) and not seen.absent_in():
        found = (
            f"Clean accuracy is {plain}, but the classes are imbalanced: {percent(len(rows) / len(seen))} of the "
            f"images are {label}. Balanced accuracy is {balanced}, near chance. The model may ignore the rare classes"
            f"{' (try --threshold)' if len(seen.output_names) == 2 else ''}. Or else check"
        )
    yield (
        f"{found} the labels and their order (--classes), the weights, and the preprocessing: --size, "
        "--mean and --std; input in 0–255 (give --std 1/255); blue first, as in BGR (--bgr)."
    )
