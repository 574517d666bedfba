"""The reports as Chromium shows them."""

import json
import shutil

import pytest

import skindeep
from skindeep.measure.probes import PROBES
from skindeep.report.audit import audit_text, write_audit_report
from skindeep.report.compare import compare_text, write_compare_report
from skindeep.report.study import write_study_report
from skindeep.results.audit import AuditRecord
from tests.report.conftest import CLASSES
from tests.studies.test_study_report import STORED


def rows_of(page, table):
    return [" ".join(row.split()) for row in page.locator(f"{table} tbody tr").all_inner_texts()]


def edited(result, kind, folder, edit):
    shutil.copytree(result.out, folder, dirs_exist_ok=True)
    content = result.to_dict()
    edit(content)
    (folder / f"{kind}.json").write_text(json.dumps(content))
    return content


def test_audit_report_shows_the_stored_figures(full_audit, open_report):
    page, content = open_report(full_audit.out), full_audit.to_dict()
    lead = page.inner_text(".lead")
    assert lead == "On the shift <s>, accuracy falls from 100.0% to 33.3%."
    shift, color, *others = page.locator(".finding .highlight").all()
    assert any(f"Accuracy on the class {name} is 0.0%." in shift.inner_text() for name in CLASSES[1:])
    assert "The model leans on color" in color.inner_text()
    assert (shift.locator("img").count(), color.locator("img").count()) == (12, 9) and len(others) <= 1
    assert (
        page.locator(".finding").bounding_box()["height"] < 800
        and page.inner_text(".finding").count("Clean accuracy") == 1
    )
    clean, shift, radial, *_ = rows_of(page, ".accuracy")
    assert clean == "clean 60 images 100.0% 94.0 to 100.0"  # Wilson's lower end is 60 / (60 + 1.96²)
    assert shift.startswith("shift <s> 60 images 33.3%")
    assert radial.startswith("radial fine detail removed")
    assert page.inner_text("body").count("outside skindeep") == str(full_audit).count("outside skindeep") == 1
    assert rows_of(page, ".confusion")[3:] == ["<b> 20 0 0", "=1+1 20 0 0", "$x$ 20 0 0"]
    assert rows_of(page, ".scores")[1].startswith("shift <s> 33.3%")
    assert "flagged" in next(row for row in rows_of(page, ".reliance") if row.startswith("color"))
    assert "on a sample of 60 images" in page.inner_text(".chart")
    assert page.locator(".mask img").count() == 2
    assert page.locator("img[alt=donor]").count() == sum(
        len(entry["flipped"]) for key, entry in content["samples"].items() if key.startswith("reliance")
    )
    assert page.locator("img[alt=donor]").count() > 0
    assert [page.locator("h2", has_text=title).count() for title in ("Fourier heat map", "Reliability")] == [1, 1]


def test_warnings_and_failed_rules_come_before_the_finding(full_audit, open_report):
    page = open_report(full_audit.out)
    warnings = page.locator(".warning").all_inner_texts()
    assert warnings == ["The rule shifts.<s>.accuracy>=0.9 failed.", *full_audit.to_dict()["warnings"]]
    assert page.locator(".warning").last.bounding_box()["y"] < page.locator(".finding").bounding_box()["y"]


def test_names_stay_text(full_audit, open_report):
    page = open_report(full_audit.out)
    assert sorted(page.locator(".classes tbody th").all_inner_texts()) == sorted(CLASSES)
    assert "<b>/<u>broken.png" in page.inner_text("#skipped")
    assert "<i>longlong" in page.inner_text(".cards:has(img[alt=donor]) small")
    assert page.locator("s, .cards i, #skipped u, .classes b").count() == 0


@pytest.mark.parametrize("probes", [[], *([name] for name in PROBES if name != "shape-bias")], ids=str)
def test_each_probe_alone_and_none(probes, run_audit, open_report):
    # Three images leave reliance without donors, and so with null figures.
    result = run_audit(probes=probes, limit=3)
    page = open_report(result.out)
    assert "Clean accuracy is 100.0% on" in page.inner_text(".finding")
    assert all(name in page.inner_text("body") or name in ("sweep", "heatmap", "reliance") for name in probes)
    assert ("cannot show what the model leans on" in page.inner_text("body")) == (probes == ["reliance"])
    assert "Clean accuracy is 100.0% on" in audit_text(result.record)


def test_a_thousand_classes_and_shape_bias(full_audit, open_report, tmp_path):
    def edit(content):
        one = content["per_class"]["<b>"]
        content["per_class"] = {f"class {n}": one | {"accuracy": 1 - n / 1000} for n in range(1000)}
        content["model"]["classes"], content["data"]["classes"] = 21_841, 1000
        about = {"kind": "shape-bias", "settings": {}, "trained_on": True, "images": 10, "interval": [0.1, 0.5]}
        figures = {"shape_bias": 0.25, "shape_share": 0.2, "texture_share": 0.6, "per_class": {"cat": None}}
        content["probes"]["shape-bias"] = about | figures

    edited(full_audit, "audit", tmp_path, edit)
    write_audit_report(audit := AuditRecord.read(tmp_path), tmp_path)
    page = open_report(tmp_path)
    assert page.locator(".classes tbody th:visible").all_inner_texts() == [f"class {n}" for n in range(999, 979, -1)]
    assert page.locator(".classes tbody th", has_text="class").count() == 1000
    assert rows_of(page, ".shape-bias") == ["All classes 25.0% 10.0 to 50.0", "cat –"]
    assert "named the shape for 20.0% and the texture for 60.0%" in page.inner_text(".finding")
    assert "skindeep harden" not in page.inner_text("body") + audit_text(audit)
    subset = "The model chose among all its 21,841 classes, though the data holds only 1,000."
    assert subset in page.inner_text("body")
    assert subset in audit_text(audit)


@pytest.fixture(scope="module")
def wrong(run_audit, photos):
    # At 16 pixels r=5.5 is the default radial filter under another name. The model gets two classes of three wrong.
    options = {"probes": ["radial:r=5.5", "sweep", "jpeg"], "shifts": {"<s>": str(photos / "red")}}
    return run_audit("<b>", (0, 2, 1), **options)


@pytest.fixture(scope="module")
def comparison(wrong, full_audit, run_audit, tmp_path_factory):
    return skindeep.compare(wrong, run_audit("bare", probes=[]), full_audit, out=tmp_path_factory.mktemp("compare"))


def test_compare_report_pairs_probes_by_settings_and_leaves_gaps(comparison, open_report):
    page = open_report(comparison.out)
    assert page.inner_text("h1") == "<b>, bare and _$right$"
    assert page.inner_text(".lead").endswith(
        "clean images: 100.0% balanced accuracy. _$right$ is not clearly behind it."
    )
    rows = {row.split()[0]: row for row in rows_of(page, "#comparison")}
    assert "radial:r=5.5" not in rows
    assert rows["clean"].count("+66.7") == 2
    assert (rows["radial"].count("+66.7"), rows["radial"].count("–")) == (1, 2)
    assert rows["jpeg"].count("–") == 4
    assert page.locator(".legend > span").count() == 2
    assert sum("Skipped" in warning for warning in page.locator(".warning").all_inner_texts()) == 1


@pytest.mark.parametrize("side", [0, -1])
def test_a_trained_on_probe_is_no_evidence(side, wrong, full_audit, open_report, tmp_path):
    comparison = skindeep.compare(wrong, full_audit, out=tmp_path / "plain")
    assert str(comparison).startswith("_$right$ is more accurate than <b> on clean images and under radial.")

    def edit(content):
        next(iter(content["audits"][side]["probes"].values()))["trained_on"] = True

    content = edited(comparison, "compare", folder := tmp_path / "edited", edit)
    write_compare_report(folder)
    page = open_report(folder)
    assert page.inner_text("h1") == "_$right$ against <b>"
    assert page.inner_text(".lead") == "_$right$ is more accurate than <b> on clean images."
    radial = page.locator("#comparison tr", has_text="radial")
    assert "no evidence" in radial.inner_text()
    assert radial.locator(".good").count() == 0
    assert "The figures under radial are no evidence" in compare_text(content)


def test_study_report_sets_the_published_figures_under_ours(open_report, tmp_path):
    write_study_report(folder := shutil.copytree(STORED, tmp_path / "study"))
    page = open_report(folder)
    ours, published = (page.locator(f".study .{kind}").first.locator("td") for kind in ("ours", "published"))
    assert (published.nth(2).inner_text(), ours.nth(4).inner_text()) == ("90.00 (1.50)", "missing")
    assert page.locator(".chart img").count() == 4
