import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import skindeep
from skindeep.data.decode import shown
from skindeep.data.imageset import open_data
from tests.copies.pictures import jpeg, part, scene

SETS = ("train", "val", "test")


def table(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def write_table(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def opened(result):
    return [open_data(str(result.out / each["data"])) for each in result.to_dict()["sets"].values()]


def contents(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """120 scenes of 60 patients, then 20 near-copies, 5 exact ones and 2 with the wrong label, under other patients."""
    root, rows = tmp_path_factory.mktemp("source"), [("path", "label", "patient", "site")]
    images = [(f"{n}", scene(n), n // 2 % 3, f"MRN{n // 2}") for n in range(120)]
    for n in range(0, 120, 6):
        images.append((f"near{n}", jpeg(scene(n).transpose(n % 7).resize((40, 40)), 80), 0, f"MRNn{n}"))
    images += [(f"same{n}", scene(n), 1, f"MRN{n // 2 + 30}") for n in (2, 8, 14, 20, 26)]
    images += [("wrong4", scene(4), 0, "MRNw"), ("wrong10", scene(10), 0, "MRNw")]
    for name, image, label, patient in images:
        image.save(root / f"{name}.png")
        rows.append((f"{name}.png", "abc"[label], patient, "NS"[ord(patient[-1]) % 2]))
    (root / "broken.png").write_text("no image")
    return write_table(root / "all.csv", [*rows, ("broken.png", "a", "MRNb", "N")])


@pytest.fixture(scope="module")
def result(source, tmp_path_factory):
    before = contents(source.parent)
    done = skindeep.split(
        source, out=tmp_path_factory.mktemp("out"), val=0.2, test=0.2, subject="patient", groups="site"
    )
    assert contents(source.parent) == before
    return done


def test_scan_finds_no_overlap_afterwards(result, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train, val, test = (result.out / f"{name}.csv" for name in SETS)
    found = skindeep.scan(train, val=val, shifts={"test": test}, subject="patient").to_dict()["overlap"]
    assert [(each["images"], each["subjects"]) for each in found.values()] == [(0, 0), (0, 0)]


def test_planted_copies_and_subjects_stay_together_and_shares_hold(result):
    rows = [row | {"set": name} for name in SETS for row in table(result.out / f"{name}.csv")]
    where = {Path(row["path"]).stem: row["set"] for row in rows}
    assert len(rows) == len(where) == 138
    assert all(where[f"near{n}"] == where[f"{n}"] for n in range(0, 120, 6))
    assert all(where[f"{n}"] == where[f"{n + 60}"] for n in (2, 8, 14, 20, 26))  # tied by the dropped copy
    assert len({(row["patient"], row["set"]) for row in rows}) == len({row["patient"] for row in rows})
    for column, value in [*(("label", label) for label in "abc"), ("site", "N"), ("site", "S")]:
        sets = [row["set"] for row in rows if row[column] == value]
        assert [sets.count(name) / len(sets) for name in SETS] == pytest.approx([0.6, 0.2, 0.2], abs=0.06)


def test_what_is_left_out_is_listed_and_the_summary_is_private(result, source):
    listed = {Path(row["path"]).stem: row for row in table(result.out / "set_aside.csv")}
    assert list(listed)[-1] == "broken"
    assert set(list(listed)[:4]) == {"4", "wrong4", "10", "wrong10"}
    assert listed["4"]["cluster"] == listed["wrong4"]["cluster"] != listed["10"]["cluster"]
    assert Path(listed["same8"]["copy_of"]).name == "8.png"
    summary = (result.out / "split.json").read_text()
    assert json.loads(summary)["set_aside"] == {"exact_copies": 5, "conflicting_labels": 4, "unreadable": 1}
    assert "MRN" not in summary
    assert str(source.parent) not in summary
    assert sum(result.to_arrow()["images"].to_pylist()) == 138


def test_the_order_of_rows_does_not_matter_and_nothing_is_overwritten(result, source, tmp_path):
    header, *rows = source.read_text().splitlines()
    (tmp_path / "reversed.csv").write_text("\n".join([header, *(f"{source.parent}/{row}" for row in rows[::-1])]))
    options = {"val": 0.2, "test": 0.2, "subject": "patient", "groups": ["site"]}
    again = skindeep.split(tmp_path / "reversed.csv", out=tmp_path / "out", **options)
    names = [{Path(row["path"]).name for row in table(each.out / "val.csv")} for each in (result, again)]
    assert names[0] == names[1]
    assert skindeep.split(source, out=result.out, **options).to_dict() == result.to_dict()
    with pytest.raises(skindeep.InputError, match="another seed"):
        skindeep.split(source, out=result.out, seed=1, **options)


def test_text_stays_text_and_reads_back_the_same(tmp_path):
    notes = ["=1+1", "+49 30", "-x", "@SUM(A1)", "-3.5", "00007", 'a "b", c', "two\nlines", "é", "'=quoted", ""]
    with (tmp_path / "all.jsonl").open("w") as file:
        for n, note in enumerate(notes):
            scene(n).save(tmp_path / f"={n}.png")
            print(json.dumps({"path": f"={n}.png", "kind": "=-"[n % 2], "label": n, "=note": note}), file=file)
    result = skindeep.split(f"{tmp_path}/all.jsonl#label=kind", out=tmp_path / "out", val=0, test=0)
    assert [path.name for path in result.out.glob("*.csv")] == ["train.csv"]
    rows = table(result.out / "train.csv")
    assert {cell for row in rows for cell in (*row, *row.values()) if cell.startswith(tuple("=+-@"))} == {"-3.5"}
    [train] = opened(result)
    assert train.source.cells("=note", train.rows) == notes
    assert train.labels == list("=-" * 6)[:11]
    assert train.column("source_label").tolist() == list(map(str, range(11)))


@pytest.mark.parametrize("spec", ["images#mask=../masks", "all.csv#mask=mask", "all.csv"])
def test_masks_are_kept_and_the_folders_can_move_together(tmp_path, spec):
    root, rows = tmp_path / "before", [("path", "label", "mask")]
    for n in range(8):
        rows.append((f"images/{n % 2}/{n}.png", n % 2, f"masks/{n % 2}/{n}.png"))
        for name, image in zip(rows[-1][::2], (scene(n), Image.fromarray(np.eye(48, k=n, dtype=bool))), strict=True):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            image.save(root / name)
    write_table(root / "all.csv", rows)
    skindeep.split(f"{root}/{spec}", out=root / "sets/one", val=0.5, test=0)
    shutil.move(root, tmp_path / "after")
    val = open_data(f"{tmp_path}/after/sets/one/val.csv#mask=mask")
    items = list(val.masks.attach(iter(val), val.rows))
    assert [[mask.name for mask in item.masks] for item in items] == [[item.raw.name] for item in items]
    assert list(table(tmp_path / "after/sets/one/val.csv")[0]) == ["path", "label", "mask"]


ARRAYS = {
    "color": lambda pixels: pixels,
    "gray": lambda pixels: pixels[..., 0],
    "binary": lambda pixels: pixels[..., 0] > 128,
    "deep": lambda pixels: pixels[..., 0].astype(np.uint16) * 251,
    "signed": lambda pixels: (pixels[..., 0].astype(np.int16) - 128) * 200,
    "wide": lambda pixels: pixels.astype(np.int64),
    "float": lambda pixels: pixels / 255,
    "four bands": lambda pixels: np.concatenate([pixels, pixels[..., :1]], -1).astype(np.float32) / 255,
    "six bands": lambda pixels: np.concatenate([pixels, pixels], -1),
}


@pytest.mark.parametrize("kind", ARRAYS)
def test_arrays_become_parquet_without_loss(tmp_path, kind):
    images = ARRAYS[kind](np.stack([scene(n, 12) for n in range(10)]))
    columns = {"labels": np.arange(10) % 2, "classes": ["z", "a"], "n": np.arange(10), "depth": np.ones((10, 12, 12))}
    np.savez(tmp_path / "all.npz", images=images, **columns)
    source = open_data(f"{tmp_path}/all.npz#image=images")
    result, items = skindeep.split(source.name, out=tmp_path / "out", val=0.2, test=0.2), list(source)
    assert list(map(len, opened(result))) == [6, 2, 2]
    for each in opened(result):
        assert (list(each.source.order), each.source.picture_columns) == (["z", "a"], ["image", "depth"])
        for item, n in zip(each, map(int, each.column("n")), strict=True):
            ours, theirs = shown(item, each.levels), shown(items[n], source.levels)
            assert (item.label, ours.image.tobytes()) == (items[n].label, theirs.image.tobytes())
            assert kind == "binary" or np.array_equal(np.squeeze(ours.stored), images[n])


def test_python_data_and_parquet_with_masks(tmp_path):
    first = skindeep.split([(scene(n), "ab"[n % 2]) for n in range(20)], out=tmp_path / "first", val=0.5, test=0)
    stored = pq.read_table(first.out / "val.parquet")
    pq.write_table(stored.append_column("outline", stored["image"]), tmp_path / "masked.parquet")
    second = skindeep.split(f"{tmp_path}/masked.parquet#mask=outline#mask_background=0", out=tmp_path / "second")
    parts = [pq.read_table(second.out / f"{name}.parquet") for name in SETS]
    assert all(each["mask"] == each["image"] for each in parts)
    assert sorted(cell["bytes"] for each in parts for cell in each["image"].to_pylist()) == sorted(
        cell["bytes"] for cell in stored["image"].to_pylist()
    )
    assert all(each.has_masks for each in opened(second))


def test_parts_under_a_fixed_camera_are_all_kept(tmp_path):
    found = skindeep.split([(part(n), n % 2) for n in range(60)], out=tmp_path).to_dict()
    assert [each["images"] for each in found["sets"].values()] == [48, 6, 6]
    assert found["taken_for_distinct"] == 60 and "taken for distinct" in found["warnings"][0]


def test_look_alikes_with_other_labels_are_kept_together_and_listed(tmp_path):
    pairs = [(scene(n), "upright") for n in range(20)] + [(scene(n).rotate(90), "turned") for n in range(20)]
    found = skindeep.split([*pairs, (scene(99), "turned")], out=tmp_path).to_dict()
    assert sum(each["images"] for each in found["sets"].values()) == 41
    listed = {int(row["row"]): (row["set"], row["cluster"]) for row in table(tmp_path / "look_alikes.csv")}
    assert len(listed) == 40 and all(listed[n] == listed[n + 20] for n in range(20))


def test_classes_that_differ_in_case_stay_apart(tmp_path):
    found = skindeep.split([(scene(n), "A" if n < 3 else "a") for n in range(43)], out=tmp_path).to_dict()
    assert [each["classes"]["A"] for each in found["sets"].values()] == [1, 1, 1]


def test_one_file_may_hold_training_and_test_arrays(tmp_path):
    images, labels = np.stack([scene(n, 12) for n in range(30)]), np.arange(30) % 2
    np.savez(tmp_path / "all", x_train=images[:20], y_train=labels[:20], x_test=images[20:], y_test=labels[20:])
    result = skindeep.split(f"{tmp_path}/all.npz#image=x_train#label=y_train", out=tmp_path / "out")
    assert list(map(len, opened(result))) == [16, 2, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"val": 10}, "shares"),
        ({"val": 0.5, "test": 0.5}, "sum below 1"),
        ({"test": -0.1}, "shares"),
        ({"val": float("nan")}, "--val"),
        ({"subject": "patiant"}, "patient"),
        ({"groups": ["sight"]}, "site"),
        ({"subject": "site"}, "too few independent"),
    ],
)
def test_bad_requests_are_refused_and_leave_nothing(source, tmp_path, options, message):
    with pytest.raises(skindeep.InputError, match=message):
        skindeep.split(source, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_set_keeps_the_options_of_its_source(tmp_path):
    images = np.stack([scene(n, 12) for n in range(10)]).astype(np.int16) * 4 - 500
    np.savez(tmp_path / "all", images=images, masks=images[..., 0] > 0, labels=np.arange(10) % 2)
    skindeep.split(f"{tmp_path}/all.npz#min=-160#max=240#mask=masks#mask_background=0", out=tmp_path / "out")
    plain, chosen = (open_data(f"{tmp_path}/out/train.parquet{options}") for options in ("", "#max=600"))
    assert (plain.levels.black, plain.levels.white, plain.has_masks) == (-160, 240, True)
    assert (chosen.levels.black, chosen.levels.white, chosen.has_masks) == (0, 600, True)
