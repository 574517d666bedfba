"""With --subject, no file of any command's folder holds an id, but for one subjects.json."""

import re
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import skindeep

NETWORK = (
    "from torch import nn\ndef build(): return nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(12, 2))"
)
CHOSEN = "|".join(f"MRN{778800 + number}" for number in range(4, 20))
DATA, VAL = f"all.csv#patient={CHOSEN}", "all.csv#patient=MRN778800|MRN778801|MRN778802"
ASKED = {"subject": "patient", "groups": ["patient"]}


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random, rows = np.random.default_rng(0), []
    for row in range(80):
        label, patient = "ab"[row % 2], f"MRN{778800 + row // 4}"
        rows.append(f"img/{patient}_{row}.png,{label},{patient}")
        for name in (f"img/{patient}_{row}", f"night/{label}/{patient}_{row}", f"MRN778800/{label}/{row}"):
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(random.integers(0, 256, (16, 16, 3), np.uint8)).save(f"{name}.png")
    for broken in ("img/MRN778805_20.png", "night/a/MRN778801_4.png"):
        Path(broken).write_bytes(b"cut short")
    Path("all.csv").write_text("\n".join(["path,label,patient", *rows]))
    Path("net.py").write_text(NETWORK)
    return skindeep.train("net.py:build", "night", method="erm", steps=1).model.replacing(training_hashes=None)


def files_with_ids(folder):
    found = set()
    for file in filter(Path.is_file, Path(folder).rglob("*")):
        content = str(pq.read_table(file).to_pydict()).encode() if file.suffix == ".parquet" else file.read_bytes()
        if re.search(rb"7788\d\d(?<=MRN......)", content + bytes(file), re.IGNORECASE):
            found.add(file.relative_to(folder).as_posix())
    return found


def compare(model, shifts):
    audit = skindeep.audit(model, DATA, shifts=shifts, probes=["noise"], **ASKED)
    return skindeep.compare(audit, audit, out="out")


COMMANDS = {
    "audit": lambda model, shifts: skindeep.audit(model, DATA, shifts=shifts, out="out", **ASKED),
    "scan": lambda _, shifts: skindeep.scan(DATA, val=VAL, shifts=shifts, out="out", **ASKED),
    "train": lambda model, _: skindeep.train(model, DATA, val=VAL, unlabelled="night", steps=2, out="out", **ASKED),
    "harden": lambda model, shifts: skindeep.harden(
        model, DATA, val=VAL, shifts=shifts, unlabelled="night", steps=2, out="out", **ASKED
    ),
    "compare": compare,
}


@pytest.mark.parametrize("command", COMMANDS)
def test_only_one_file_holds_ids(start, command):
    result = COMMANDS[command](start, {"night": "night", "one": "MRN778800"})
    assert files_with_ids("out") == ({"subjects.json"} if command != "compare" else set())
    assert "MRN7788" not in str(result.to_dict()) + result._repr_html_()


def test_a_split_has_ids_only_in_its_lists_of_images(start):
    skindeep.split(DATA, subject="patient", out="out")
    assert {name for name in files_with_ids("out") if not name.endswith(".csv")} == {"subjects.json"}


def test_other_subjects_are_another_request(start):
    for _ in range(2):
        skindeep.audit(start, VAL, probes=[], subject="patient", out="out")
    key = Path("out/subjects.json").read_text()
    with pytest.raises(skindeep.InputError, match="Nothing was overwritten"):
        skindeep.audit(start, DATA, probes=[], subject="patient", out="out")
    assert Path("out/subjects.json").read_text() == key
