"""Real digits in the awkward forms that `tools/make_inputs.py`, beside the real data, writes."""

import json
import subprocess
import sys

import pyarrow.parquet as pq
import pytest
from torch import nn

import skindeep


def reader():
    return nn.Sequential(nn.Flatten(), nn.Linear(3 * 28 * 28, 10))


@pytest.fixture(scope="module")
def root(real_data, tmp_path_factory):
    tool, root = real_data.parent / "tools/make_inputs.py", tmp_path_factory.mktemp("awkward")
    if not tool.is_file():
        pytest.skip("needs tools/make_inputs.py beside the real data")
    subprocess.run([sys.executable, tool, root / "inputs"], check=True)
    options = {"method": "erm", "steps": 20, "size": 28, "mean": 1, "std": 1}
    skindeep.train(f"{__file__}:reader", root / "inputs/clean", out=root / "run", **options)
    skindeep.audit(root / "run", root / "inputs/clean", out=root / "clean", probes=[])
    return root


@pytest.fixture
def audit(root, cli, tmp_path):
    return lambda data: cli("audit", root / "run", root / "inputs" / data, "--out", tmp_path, "--probe", "radial")


def answers(folder):
    rows = pq.read_table(folder / "predictions.parquet").to_pylist()
    return sorted((row["label"], row["prediction"]) for row in rows if row["condition"] == "clean")


@pytest.mark.parametrize(
    "data", ["sixteen-bit", "transparent", "exif", "modes", "clutter", "nested", "twelve-bit#max=4095", "broken"]
)
def test_the_same_predictions(root, audit, tmp_path, data):
    assert audit(data).returncode == 0
    assert answers(tmp_path) == answers(root / "clean") and len({answer for _, answer in answers(tmp_path)}) == 10
    assert len(json.loads((tmp_path / "audit.json").read_text())["data"]["skipped"]) == 2 * (data == "broken")


def test_every_manifest_gives_the_same_predictions(root, tmp_path):
    manifests = sorted((root / "inputs").glob("manifest-*.csv"))
    assert manifests
    for manifest in manifests:
        skindeep.audit(root / "run", manifest, out=tmp_path / manifest.stem, probes=[])
        assert answers(tmp_path / manifest.stem) == answers(root / "clean")


def test_a_missing_class_changes_no_other_prediction(root, audit, tmp_path):
    audit("missing-class")
    found = answers(tmp_path)
    assert len(found) == 90 and found == [pair for pair in answers(root / "clean") if pair[0] in dict(found)]


@pytest.mark.parametrize(
    ("data", "status", "cause"),
    [("twelve-bit", 0, "#max="), ("splits", 2, "train"), ("unknown-class", 2, "does not know"), ("huge", 2, "pixels")],
)
def test_a_doubt_is_named(audit, data, status, cause):
    done = audit(data)
    assert done.returncode == status and cause in done.stderr
