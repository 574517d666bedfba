"""One set in the awkward forms that users bring, through the command line."""

import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from tests.data.pictures import CLASSES, encode, ink_finder, pictures, write_folder
from tests.data.test_images import FORMS, png

PAIRS = pictures(8)


def model():
    return ink_finder()


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("awkward")
    (root / "classes.txt").write_text("\n".join(CLASSES))
    for name in ("clean", "broken", "clutter", "missing-class", "unknown-class", "splits/train", "splits/val"):
        write_folder(root / name, PAIRS)
    write_folder(root / "twelve-bit", PAIRS, lambda pixels: encode(np.rint(pixels / 255 * 4095).astype(np.uint16)))
    for row, ((pixels, name), (suffix, write)) in enumerate(zip(PAIRS, [*FORMS.values()] * 2, strict=False)):
        (lot := root / "mixed" / name / f"lot {row % 3} été").mkdir(parents=True, exist_ok=True)
        (lot / f"{row}{suffix}").write_bytes(write(pixels))

    (root / "broken/cat/cut.png").write_bytes(encode(Image.fromarray(PAIRS[0][0]))[:80])
    (root / "broken/dog/empty.png").touch()
    for name in (".DS_Store", "README.txt", "cat/Thumbs.db", "cat/._7.png"):
        (root / "clutter" / name).write_bytes(b"\0\5\26\7")
    shutil.rmtree(root / "missing-class/cat")
    (root / "unknown-class/cat").rename(root / "unknown-class/lynx")
    write_folder(root / "huge", PAIRS[:1], lambda _: png(40_000, 40_000, 8, 0))
    rows = "".join(f"clean\\{name}\\{row:03}.png;{name}\r\n" for row, (_, name) in enumerate(PAIRS))
    (root / "excel.csv").write_bytes(f"Test images;\r\n;\r\nPath;Label\r\n{rows};\r\n".encode("utf-8-sig"))
    return root


@pytest.fixture
def audit(root, cli, tmp_path):
    flags = "--classes", root / "classes.txt", "--out", tmp_path, "--probe", "radial"
    return lambda data: cli("audit", f"{__file__}:model", root / data, *flags)


@pytest.mark.parametrize("data", ["mixed", "clutter", "twelve-bit", "broken", "excel.csv", "missing-class"])
def test_every_image_gets_its_right_answer(audit, tmp_path, data):
    assert audit(data).returncode == 0
    rows = [row for row in pq.read_table(tmp_path / "predictions.parquet").to_pylist() if row["condition"] == "clean"]
    assert len(rows) == (16 if data == "missing-class" else 24)
    result = json.loads((tmp_path / "audit.json").read_text())
    assert result["clean"]["accuracy"] == 1 and len(result["data"]["skipped"]) == 2 * (data == "broken")


@pytest.mark.parametrize(
    ("data", "status", "cause"),
    [("twelve-bit", 0, "#max="), ("splits", 2, "train"), ("unknown-class", 2, "does not know"), ("huge", 2, "pixels")],
)
def test_the_cause_is_named(audit, data, status, cause):
    done = audit(data)
    assert done.returncode == status and cause in done.stderr
