import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from scipy.special import softmax
from sklearn import metrics
from torch import nn

import skindeep
from tests.measure import known


def calibration_error(probabilities, labels):
    top, right = probabilities.max(1), probabilities.argmax(1) == labels
    bins = np.minimum(14, (top * 15).astype(int))
    return sum(abs((right - top)[bins == number].sum()) for number in range(15)) / len(top)


def expected(logits, labels):
    probabilities, present = softmax(logits, 1), np.unique(labels)
    return {
        "balanced_accuracy": metrics.recall_score(labels, logits.argmax(1), labels=present, average="macro"),
        "auroc": np.mean([metrics.roc_auc_score(labels == label, probabilities[:, label]) for label in present]),
        "ece": calibration_error(probabilities, labels),
    }


def values(entry, keys=("balanced_accuracy", "auroc", "ece")):
    assert all(entry[key]["low"] <= entry[key]["value"] <= entry[key]["high"] for key in keys)
    return {key: entry[key]["value"] for key in keys}


class Says(nn.Module):
    """Gives the row of `logits` that the image's first pixel numbers."""

    def __init__(self, logits):
        super().__init__()
        self.table = torch.tensor(logits).float()

    def forward(self, images):
        return self.table[(images[:, 0, 0, 0] * 255).round().long().clamp(0, len(self.table) - 1)]


def said(logits, labels, **options):
    data = [(torch.full((3, 2, 2), row, dtype=torch.uint8), int(label)) for row, label in enumerate(labels)]
    return skindeep.audit(Says(logits), data, probes=[], **options)


def test_the_scores_of_the_clean_set_a_shift_and_a_probe_are_scikit_learns(tmp_path):
    weights, data = known.matrix() / 3, known.dataset(200)
    shifts = {"night": known.dataset(70, seed=1)}
    result = skindeep.audit(known.linear(weights), data, probes=["radial"], shifts=shifts, out=tmp_path).to_dict()
    (pixels, labels), (night, night_labels) = known.arrays(200), known.arrays(70, seed=1)
    for entry, images, truth in (
        (result["clean"] | result, pixels / 255, labels),
        (result["shifts"]["night"], night / 255, night_labels),
        (result["probes"]["radial"], known.low_pass(pixels / 255, 11 / 32), labels),
    ):
        logits = known.logits(images, weights)
        assert values(entry) == pytest.approx(expected(logits, truth), abs=1e-6)
        assert entry["balanced_accuracy"]["value"] == pytest.approx(
            metrics.balanced_accuracy_score(truth, logits.argmax(1))
        )
        if "confusion" in entry:
            matrix = metrics.confusion_matrix(truth, logits.argmax(1))
            assert [list(row.values()) for row in entry["confusion"].values()] == matrix.tolist()
            precision, recall, *_ = metrics.precision_recall_fscore_support(truth, logits.argmax(1))
            for label, own in enumerate(entry["per_class"].values()):
                specificity = metrics.recall_score(truth == label, logits.argmax(1) == label, pos_label=False)
                found = values(own, ("precision", "recall", "specificity")).values()
                assert list(found) == pytest.approx([precision[label], recall[label], specificity])
            assert sum(b["images"] for b in entry["reliability"]) == len(truth) and len(entry["reliability"]) == 15
    stored = pq.read_table(tmp_path / "predictions.parquet", filters=[("shift", "=", "night")]).to_pydict()
    probabilities = softmax(known.logits(night / 255, weights), 1)
    np.testing.assert_allclose(stored["score"], probabilities.max(1), atol=1e-5)
    np.testing.assert_allclose(stored["label_score"], probabilities[np.arange(70), night_labels], atol=1e-5)
    np.testing.assert_allclose(stored["probabilities"], probabilities, atol=1e-5)


@pytest.mark.parametrize(("outputs", "classes", "scale"), [(2, 2, 8), (5, 3, 1), (300, 7, 2), (300, 100, 2)])
def test_ties_confident_answers_and_some_of_many_classes(outputs, classes, scale):
    random = np.random.default_rng(0)
    labels = random.permutation(outputs)[np.arange(200) % classes]
    logits = random.normal(size=(200, outputs)) + np.eye(outputs)[labels]
    logits = (scale * logits).astype(np.float32).astype(float)
    logits[100:120] = logits[99]
    assert values(said(logits, labels).to_dict()["clean"]) == pytest.approx(expected(logits, labels), abs=1e-6)


@pytest.mark.parametrize("classes", [1, 101])
def test_auroc_is_null_for_one_class_and_past_a_hundred(classes, tmp_path):
    logits, labels = np.random.default_rng(0).normal(size=(101, 150)), np.arange(101) % classes
    result = said(logits, labels, require="clean.auroc>=0.1", out=tmp_path)
    assert result.to_dict()["clean"]["auroc"] == {"value": None, "low": None, "high": None} and not result.passed
    found = pq.read_table(tmp_path / "predictions.parquet")["label_score"]
    np.testing.assert_allclose(found, softmax(logits, 1)[np.arange(101), labels], atol=1e-6)


def test_a_threshold_moves_the_answers_but_not_auroc_or_calibration(tmp_path):
    random = np.random.default_rng(0)
    labels = (np.arange(200) < 30) * 1
    logits = np.c_[np.zeros(200), random.normal(2 * labels - 2)]
    plain, eager = said(logits, labels, out=tmp_path / "a"), said(logits, labels, threshold=0.2, out=tmp_path / "b")
    alarms = softmax(logits, 1)[:, 1] >= 0.2
    own = eager.to_dict()["per_class"]["1"]
    assert (own["recall"]["value"], own["specificity"]["value"]) == (alarms[:30].mean(), (~alarms[30:]).mean())
    assert f"takes {alarms[30:].sum()} of 170 0 images for 1" in str(eager)
    assert str(eager).startswith("Balanced accuracy is")
    compared = skindeep.compare(plain.out, eager.out).to_dict()
    assert [compared["differences"]["clean"][key]["value"] for key in ("auroc", "ece")] == pytest.approx([0, 0])
    assert compared["differences"]["per_class"]["1"]["recall"]["low"] > 0 and "thresholds" in compared["warnings"][-1]
    with pytest.raises(skindeep.InputError, match="another threshold"):
        said(logits, labels, threshold=0.2, out=plain.out)


@pytest.mark.parametrize(("outputs", "threshold", "message"), [(3, 0.5, "two classes"), (2, 50, "between 0 and 1")])
def test_a_threshold_that_cannot_apply_is_refused(outputs, threshold, message):
    with pytest.raises(skindeep.InputError, match=message):
        said(np.eye(outputs), range(outputs), threshold=threshold)


def test_a_model_that_always_gives_the_common_class_is_told_so_and_one_that_finds_the_rare_class_is_not():
    labels = (np.arange(200) < 4) * 1
    (warning,) = said(np.tile([1.0, 0], (200, 1)), labels).to_dict()["warnings"]
    assert all(words in warning for words in ("98.0%", "imbalanced", "Balanced accuracy is 50.0%", "0–255", "BGR"))
    assert said(np.eye(2)[(np.arange(200) < 60) * 1], labels).to_dict()["warnings"] == []


def test_errors_that_go_to_one_class_are_named_and_scattered_ones_are_not():
    labels = np.arange(90) % 3
    data = [(torch.full((3, 2, 2), row, dtype=torch.uint8), int(label)) for row, label in enumerate(labels)]
    probes = {
        "haze": lambda images: torch.where(images < 60 / 255, 2 / 255, images),  # image 2 is an eel
        "slip": lambda images: images + 1 / 255,
    }
    shifts = {"night": [(data[1][0], label) for _, label in data]}
    result = skindeep.audit(Says(np.eye(3)[labels]), data, probes=probes, shifts=shifts, classes=known.CLASSES)
    assert "Under haze, 20 of 30 0 images become 2, and in all 40 of the 60 that are not 2." in str(result)
    assert "On the shift night, 30 of 30 0 images become 1" in str(result)
    assert result.to_dict()["probes"]["slip"]["errors_go_to"] is None
