import shlex
import shutil

import matplotlib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import skindeep
from skindeep.display.figures import figure, legend, png_bytes
from skindeep.display.wording import span, text_table
from skindeep.report.advice import advice
from skindeep.report.findings import first_screen, largest_drop
from skindeep.report.readings import Readings
from skindeep.results.audit import AuditRecord
from tests.measure import known


def test_the_largest_clear_drop_is_named_as_sensitivity(full_audit):
    content = full_audit.to_dict()
    content["probes"]["radial"] |= {"drop": 0.1, "drop_interval": [0.05, 0.15]}
    content["probes"]["random"] |= {"drop": 0.2, "drop_interval": [0.15, 0.25]}
    (sentence,) = largest_drop(Readings.of(AuditRecord.from_json(content)))
    assert "under random" in sentence
    assert "20.0 points (95% interval 15.0 to 25.0)" in sentence
    assert "sensitivity, not guilt" in sentence


def test_the_next_command_survives_the_shell(full_audit):
    content = full_audit.to_dict()
    content["model"] |= {"name": "my run's $HOME", "kind": "built-in"}
    content["request"]["flags"] = ["--size", "16"]
    content["data"]["source"] = "a b.parquet#domain=photo"
    words = shlex.split(advice(AuditRecord.from_json(content), True).command)
    assert words[:3] == ["skindeep", "harden", "my run's $HOME"]
    assert words[words.index("--val") + 1] == "a b.parquet#domain=photo"
    assert words[words.index("--shift") + 1] == f"<s>={content['shifts']['<s>']['source']}"
    assert "--keep CUE" in " ".join(advice(AuditRecord.from_json(content), True).notes) and "--size" in words


def test_the_advice_for_a_module_is_python_and_an_export_gets_no_command(full_audit):
    assert "skindeep.harden(model, " in str(full_audit) and "skindeep harden" not in str(full_audit)
    content = full_audit.to_dict()
    content["request"]["trainable"] = False
    assert advice(AuditRecord.from_json(content), True).command == ""


def test_a_model_with_no_finding_gets_no_advice_to_cure_it(run_audit):
    result = run_audit(probes=["noise"])
    assert "harden" not in str(result) + (result.out / "report.html").read_text() and "add --shift" in str(result)


def test_a_fall_with_no_cause_shows_both_sets_and_is_not_trained_out():
    labels = np.random.default_rng(0).integers(3, size=200).tolist()
    relabelled = [(image, label) for (image, _), label in zip(known.dataset(200, seed=1), labels, strict=True)]
    result = skindeep.audit(known.linear(), known.dataset(), shifts={"far": relabelled}, probes=[])
    screen, far = first_screen(result.record), result.to_dict()["shifts"]["far"]
    assert (far["causes"], far["explained"]) == ([], None) and "deeper than the surface" in screen.findings[0].evidence
    assert [card.caption for card in screen.findings[0].cards] == ["Yours", "The site's"]
    assert "train that out" not in screen.text and "site=shifts['far']" in screen.advice.command


def test_the_advised_command_runs(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(known.__file__, tmp_path)
    data = known.save(tmp_path / "a b.npz")
    arrays = dict(np.load(data))
    np.savez(night := tmp_path / "night.npz", **arrays | {"labels": np.roll(arrays["labels"], 1)})
    flags = ["--probe", "noise", "--mean", "0.5", "--shift", f"night={night}", "--out", tmp_path / "audit"]
    printed = cli("audit", f"{tmp_path}/known.py:linear", data, *flags).stdout
    words = shlex.split(next(line for line in printed.splitlines() if line.startswith("  skindeep")))
    words = [data if word == "TRAINING_DATA" else word for word in words[1:-1]]
    assert "--mean" in words and cli(*words, tmp_path / "hardened", "--steps", 1).returncode == 0


@given(st.lists(st.text(st.characters(max_codepoint=127)), min_size=1, max_size=5))
def test_no_name_breaks_a_row_of_the_terminal_table(names):
    lines = text_table([[name, "1.0"] for name in names]).split("\n")
    assert len(lines) == len(names)
    assert len({len(line) for line in lines}) == 1
    assert all(line.isprintable() for line in lines)


def test_figures_keep_labels_as_text_and_leave_the_callers_settings():
    with matplotlib.rc_context({"text.usetex": True}):
        with figure(2, 2) as drawing:
            axes = drawing.subplots()
            legend(axes, axes.plot([1, 2]), ["_$x^$"])  # as mathematics, this would not parse
            assert png_bytes(drawing).startswith(b"\x89PNG")
            assert [text.get_text() for text in axes.get_legend().get_texts()] == ["_$x^$"]
        assert matplotlib.rcParams["text.usetex"]


@pytest.mark.parametrize(
    ("interval", "text"),
    [
        ((-0.034, -0.0003), "-3.4 to -0.03"),
        ((0.00002, 0.02), "+0.002 to +2.0"),
        ((-0.01, 0), "-1.0 to +0.0"),
        ((-1e-17, 0.001), "+0.0 to +0.1"),
    ],
)
def test_an_interval_shows_on_which_side_of_zero_it_ends(interval, text):
    assert span(interval, signed=True) == text
