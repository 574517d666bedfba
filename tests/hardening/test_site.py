"""Learning from the site, where the colors of the two classes are reversed."""

import json

import numpy as np
import pytest
import torch
from PIL import Image

import skindeep
from tests.hardening.test_harden import MODEL, harden
from tests.learn.tiny import weights


def part(file, rows):
    return f"{file}#rows={rows}"


def test_half_of_the_site_judges_and_the_control_gets_the_other_half_too(files, tmp_path):
    result = harden(files, shifts=None, site=files[2], unlabelled=files[2], keep="color", out=tmp_path)
    found = result.to_dict()
    before, control, after = (found[name]["shifts"]["site"] for name in ("before", "control", "after"))
    assert (after["images"], after["left_out"], found["cure"]["unlabelled"]) == (40, 0, None)
    assert before["accuracy"] == 0 and min(control["accuracy"], after["accuracy"]) > 0.9
    assert found["recommended"] == "control" and not found["beat_control"]
    runs = [json.loads((folder / "run.json").read_text()) for folder in (tmp_path, tmp_path / "control")]
    assert runs[0]["site"] == runs[1]["site"] and runs[0]["site"]["images"] == found["site"]["labelled"] == 40
    assert str(result).startswith(
        f"Recommended: the control. It goes from 0.0% to {control['accuracy']:.1%} on the shift site"
    )
    assert set(result.predictions["model"].to_pylist()) == {"before", "control", "after"}


def test_a_shift_chooses_nothing_and_doubtful_images_are_named(files):
    asked = {"site": part(files[2], "0:10"), "unlabelled": part(files[2], "10:40"), "steps": 4}
    first, second = (harden(files, shifts={"new": shift}, **asked) for shift in (part(files[2], "40:"), files[1]))
    assert torch.equal(weights(first.model), weights(second.model))
    found = first.to_dict()
    assert found["cure"]["unlabelled"] == 30 and len(set(found["site"]["label_first"])) == 10
    assert list(found["site"]["learning_curve"]) == ["0", "1", "2", "4"] and "Label these first" in str(first)
    assert all(one.keys() >= {"name", "chosen", "seconds"} and one["evidence"] for one in found["remedies"])
    assert sum(one["chosen"] for one in found["remedies"] if one["stage"] == "average") == 1


def test_the_control_votes_on_pseudo_labels_but_not_on_the_curve_of_labels_that_it_knows(files):
    asked = {"site": part(files[2], "0:10"), "unlabelled": part(files[2], "10:40"), "shifts": {"new": files[1]}}
    short, long = (harden(files, steps=steps, **asked).to_dict() for steps in (1, 30))
    assert [one["name"] for one in long["remedies"] if one["stage"] == "vote"] == ["pseudo-labels by the control"]
    assert short["site"]["learning_curve"] == long["site"]["learning_curve"]
    assert long["site"]["learning_curve"]["0"] == 0  # the colors are reversed, and the start goes by them


def test_the_site_is_halved_by_subject(files, tmp_path):
    for name, file, first in (("home", files[0], 0), ("site", files[2], 100)):
        np.savez(tmp_path / f"{name}.npz", **np.load(file), plant=first + np.arange(80) // 8)
    home, site = (f"{tmp_path}/{name}.npz#label=labels" for name in ("home", "site"))
    found = skindeep.harden(MODEL, home, site=site, subject="plant", steps=1).to_dict()["after"]["shifts"]["site"]
    assert (found["images"], found["subjects"], found["left_out"]) == (40, 5, 0)


def test_a_site_with_an_unknown_class_is_refused(files, tmp_path):
    np.savez(tmp_path / "a.npz", images=np.load(files[2])["images"], labels=np.arange(80) % 3)
    with pytest.raises(skindeep.InputError, match="a.npz"):
        harden(files, site=tmp_path / "a.npz")


def test_no_id_of_the_sites_subjects_is_passed_on(files, tmp_path):
    for name, file, first in (("home", files[0], 100), ("site", files[2], 200)):
        rows, stored = ["path,label,patient"], np.load(file)
        for row, (pixels, label) in enumerate(zip(stored["images"], stored["labels"], strict=True)):
            Image.fromarray(pixels).save(tmp_path / f"MRN9{first + row // 4}-{row}.png")
            rows.append(f"MRN9{first + row // 4}-{row}.png,{label},MRN9{first + row // 4}")
        (tmp_path / f"{name}.csv").write_text("\n".join(rows))
    asked = {"site": part(tmp_path / "site.csv", "0:40"), "unlabelled": tmp_path / "site.csv", "out": tmp_path / "out"}
    result = skindeep.harden(MODEL, tmp_path / "home.csv", subject="patient", steps=1, **asked)
    assert result.to_dict()["cure"]["unlabelled"] == 40 and result.to_dict()["site"]["label_first"]
    files = [file for file in result.out.rglob("*.json*") if file != result.out / "subjects.json"]
    assert not any("MRN9" in text for text in (str(result), *(file.read_text() for file in files)))
