"""Folders that a release wrote must open in every later one. The fixtures are never regenerated."""

import json
import shutil
from pathlib import Path

import pytest

import skindeep
from skindeep.core.options import ModelOptions
from skindeep.models.load import load_model
from skindeep.report.audit import write_audit_report
from skindeep.report.compare import write_compare_report
from skindeep.report.harden import write_harden_report
from skindeep.report.scan import write_scan_report
from skindeep.results.audit import AuditRecord
from tests.learn.tiny import CPU

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(params=sorted(FIXTURES.glob("format-*")), ids=lambda path: path.name)
def stored(request, tmp_path):
    for archive in request.param.glob("*.zip"):
        shutil.unpack_archive(archive, tmp_path)
    return tmp_path


def test_a_stored_run_still_gives_its_stored_audit(stored):
    then = json.loads((stored / "audit/audit.json").read_text())
    images = stored / "images.npz"
    now = skindeep.audit(stored / "run", images, probes=list(then["probes"]), shifts={"again": images})
    assert now.to_dict()["model"]["history"] == then["model"]["history"]
    found = skindeep.compare([stored / "audit", now], out=stored / "now").to_dict()["differences"]
    assert then["clean"]["accuracy"] == 1 and found["clean"]["accuracy"]["value"] == 0
    assert found["probes"]["radial:r=2"]["accuracy"]["value"] == found["reliance"]["color"]["pull"]["value"] == 0


def test_an_old_audit_passes_no_rule_on_what_it_left_open(stored):
    rules = ["audits.0.reliance.color.flagged<=0", "audits.0.clean.accuracy>=0.9"]
    found = skindeep.compare(stored / "audit", stored / "audit", require=rules).to_dict()
    assert found["audits"][0]["reliance"]["color"]["interval"][1] > 0.3
    assert [rule["passed"] for rule in found["rules"]] == [False, True]


def test_a_stored_audit_gives_its_report(stored):
    write_audit_report(AuditRecord.read(stored / "audit"), stored / "audit")
    page = (stored / "audit/report.html").read_text()
    assert "Clean accuracy is 100.0% on 6 images" in page and "data:image/" in page


def test_a_stored_comparison_and_hardening_give_their_reports(stored):
    write_compare_report(stored / "compare")
    write_harden_report(stored / "harden")
    assert "100.0%" in (stored / "compare/report.html").read_text()
    assert "control" in (stored / "harden/report.html").read_text()
    then = json.loads((stored / "harden/audits/after/audit.json").read_text())
    now = skindeep.audit(stored / "harden", stored / "more.npz", probes=["radial:r=2"]).to_dict()
    assert now["clean"]["accuracy"] == then["clean"]["accuracy"]


@pytest.mark.parametrize("archive", ["format-2/scan.zip", "format-3/scan-and-split.zip"])
def test_a_stored_scan_gives_its_report(tmp_path, archive):
    shutil.unpack_archive(FIXTURES / archive, tmp_path)
    write_scan_report(tmp_path / "scan")
    assert "top left corner" in (tmp_path / "scan/report.html").read_text()


def test_a_stored_split_opens_as_data(tmp_path):
    shutil.unpack_archive(FIXTURES / "format-3/scan-and-split.zip", tmp_path)
    found = skindeep.scan(tmp_path / "split/train.parquet", val=tmp_path / "split/val.parquet", subject="patient")
    assert found.to_dict()["data"]["images"] == 16 and found.to_dict()["overlap"]["val"]["subjects"] == 0


def test_a_later_format_asks_for_an_upgrade(stored):
    path = stored / "run/run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 999}))
    with pytest.raises(skindeep.InputError, match="Upgrade skindeep"):
        skindeep.audit(stored / "run", stored / "images.npz")


@pytest.mark.parametrize("name", ["digits", "preact-resnet11"])
def test_built_in_networks_keep_the_names_and_shapes_of_their_weights(name):
    released = json.loads((FIXTURES / "format-1/built-in-weights.json").read_text())
    network = load_model(name, ModelOptions(), CPU, lambda: (3, 32, 32)).network
    assert {key: list(value.shape) for key, value in network.state_dict().items()} == released[name]
