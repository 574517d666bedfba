"""Labels, columns and findings, from every kind of table."""

import csv
import json
import os
import shutil
import tracemalloc
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import skindeep
from skindeep import InputError
from skindeep.data.imageset import open_data
from skindeep.data.sources import base
from tests.data.pictures import CLASSES, contents, encode, expected, pictures, read, write_folder

PIXELS, NAMES = map(list, zip(*pictures(), strict=True))
FILES = [f"{row % 2:02}/{row:02}.png" for row in range(12)]
ONE_HOT = {name: [int(name == label) for label in NAMES] for name in CLASSES}
FORMS = ["list.csv", "list.jsonl", "list.parquet", "metadata.csv", "metadata.jsonl", "images.parquet"]


def write_rows(path, columns):
    rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    if path.suffix == ".parquet":
        pq.write_table(pa.table(columns), path)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([columns, *(row.values() for row in rows)])


def table(root, form, /, **columns):
    """The twelve pictures with these columns, as DATA."""
    root.mkdir(exist_ok=True)
    if form == "images.parquet":
        write_rows(root / form, {"image": list(map(encode, PIXELS)), **columns})
        return root / form
    for name, pixels in zip(FILES, PIXELS, strict=True):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_bytes(encode(pixels))
    write_rows(root / form, {"file_name": FILES, **columns})
    return root if form.startswith("metadata") else root / form


def by_picture(images, values):
    """Values in the order of PIXELS, whatever the order of the rows."""
    found = read(images, channels=1)[0][..., 0].round().astype(np.uint8)
    places = {pixels.tobytes(): place for place, pixels in enumerate(found)}
    return [values[places[pixels.tobytes()]] for pixels in PIXELS if pixels.tobytes() in places]


@pytest.mark.parametrize("form", FORMS)
def test_labels_and_columns_follow_their_images(tmp_path, form):
    images = open_data(table(tmp_path, form, label=NAMES, Age=[7.0, None, 2.5] * 4))
    assert contents(images) == expected()
    assert by_picture(images, images.column("age")) == ["7", "", "2.5"] * 4
    assert images.has_column("Age") and not images.has_column("site") and not images.source.warnings
    with pytest.raises(InputError, match="Did you mean 'Age'"):
        images.column("Ages")
    with pytest.raises(InputError, match=r"(Line \d+|Row 1) of .* has no age \(4 row"):
        images.subjects("age")


def test_a_readers_columns_pass_over_unreadable_images(tmp_path):
    path = table(tmp_path, "list.csv", label=NAMES, patient=range(12))
    (tmp_path / FILES[3]).write_bytes(b"")
    reader = read(path)[1]
    assert (
        reader.column("patient").tolist()
        == reader.subjects("patient").tolist()
        == [str(row) for row in range(12) if row != 3]
    )


def test_columns_of_arrays_and_of_a_plain_folder(tmp_path):
    np.savez(tmp_path / "a.npz", x=PIXELS, labels=[0, 1, 2] * 4, classes=CLASSES, site=[0, 1] * 6)
    images = open_data(f"{tmp_path}/a.npz#site=1")
    assert (images.labels, images.column("site").tolist()) == ((CLASSES * 4)[1::2], ["1"] * 6)
    with pytest.raises(InputError, match="no columns.*metadata.csv"):
        open_data(write_folder(tmp_path / "plain")).column("site")


@pytest.mark.parametrize("form", FORMS)
def test_one_hot_columns_are_the_label(tmp_path, form):
    path = table(tmp_path, form, blurry=[1, 0] * 6, **ONE_HOT)
    assert contents(path) == expected()
    with pytest.raises(InputError, match="one-hot columns.*--finding cat"):
        open_data(f"{path}#label=cat")
    assert not open_data(f"{path}#label=blurry").source.warnings


def test_one_hot_arrays_are_the_label(tmp_path):
    np.savez(tmp_path / "a.npz", x=PIXELS, y=np.eye(3)[np.repeat(range(3), 4)], classes=CLASSES)
    assert contents(tmp_path / "a.npz") == expected()


LISTS = [["Mass", "Effusion"], ["Effusion"], ["Mass"], ["No Effusion"]] * 3
SEVERAL = {
    "bars": {"label": list(map("|".join, LISTS))},
    "semicolons": {"label": list(map("; ".join, LISTS))},
    "commas": {"Finding Labels": list(map(",".join, LISTS))},
    "spaces": {"labels": [" ".join(name.replace(" ", "_") for name in names) for names in LISTS]},
    "lists": {"labels": LISTS},
    "flags": {"Mass": [1, 0, 1, 0] * 3, "Effusion": [1.0, 1.0, 0.0, 0.0] * 3},
    "words": {"Mass": [True, False] * 6, "effusion": ["Yes", "yes", "no", "NO"] * 3},
}


@pytest.mark.parametrize("form", ["list.csv", "list.jsonl", "images.parquet"])
@pytest.mark.parametrize("kind", SEVERAL)
def test_several_labels_are_no_class_but_answer_a_finding(tmp_path, form, kind):
    path = table(tmp_path, form, **SEVERAL[kind])
    with pytest.raises(InputError, match="--finding NAME. Training takes one label"):
        open_data(path)
    images = open_data(path, "Effusion")
    assert images.labels == ["Effusion", "Effusion", "no Effusion", "no Effusion"] * 3
    assert images.source.order == ["no Effusion", "Effusion"]
    with pytest.raises(InputError, match=r"Did you mean '[Ee]ffusion'"):
        open_data(path, "Efusion")


def test_findings_from_vectors_folders_and_repeated_rows(tmp_path):
    np.savez(tmp_path / "a.npz", x=PIXELS[:3], y=[[1, 1, 0], [0, 0, 0], [0, 1, 1]], classes=CLASSES)
    assert open_data(tmp_path / "a.npz", "cat").labels == ["cat", "no cat", "cat"]
    folder = write_folder(tmp_path / "a", pictures(1, ["a|b", "b", "c"]))
    assert open_data(folder, "b").labels == ["b", "b", "no b"]
    (folder / "long.csv").write_text("path,label\nb/001.png,a\nb/001.png,b\nc/002.png,a\n")
    assert open_data(folder / "long.csv", "b").labels == ["b", "no b"]
    for data in (tmp_path / "a.npz", folder, folder / "long.csv"):
        with pytest.raises(InputError, match="--finding"):
            open_data(data)


def test_a_finding_of_an_open_set_leaves_that_set_alone(tmp_path):
    images = open_data(table(tmp_path, "list.csv", label=NAMES))
    assert open_data(images, "owl").labels == ["owl"] * 4 + ["no owl"] * 8
    assert images.labels == NAMES


@pytest.mark.parametrize(("cell", "word"), [(-1, "-1"), (None, "an empty cell")])
def test_an_uncertain_finding_names_the_way_out(tmp_path, cell, word):
    path = table(tmp_path, "list.csv", Edema=[1.0, 0.0, cell] * 4)
    with pytest.raises(InputError, match=rf"Line 4 .* has {word} for 'Edema'.*'#Edema=0\|1'"):
        open_data(path, "Edema")
    assert open_data(f"{path}#Edema=0|1", "Edema").labels == ["Edema", "no Edema"] * 4


@pytest.mark.parametrize(
    "names", [["tench, Tinca tinca", "church, church building", "missile"], ["hot dog", "dog", "3+4"]]
)
def test_commas_and_spaces_in_plain_names_stay(tmp_path, names):
    assert open_data(table(tmp_path, "list.csv", label=names * 4)).labels == names * 4


@pytest.mark.parametrize("form", ["list.csv", "images.parquet"])
def test_rows_that_are_left_out_need_no_label(tmp_path, form):
    path = table(tmp_path, form, label=[0, 1, 2] * 3 + [-1, -1, None], split=["val"] * 9 + ["test"] * 3)
    for option in ("split=val", "rows=:9"):
        assert list(map(str, open_data(f"{path}#{option}").labels)) == ["0", "1", "2"] * 3
    with pytest.raises(InputError, match="unlabelled"):
        open_data(f"{path}#rows=:10")


def test_metadata_in_each_subfolder_and_images_that_it_leaves_out(tmp_path):
    table(tmp_path, "list.csv", label=NAMES)
    for shard in (0, 1):
        columns = {"file_name": [name[3:] for name in FILES[shard::2]], "label": NAMES[shard::2]}
        write_rows(tmp_path / f"0{shard}/metadata.csv", columns)
    (tmp_path / "00/extra.png").write_bytes(encode(PIXELS[0]))
    assert contents(tmp_path) == expected()
    assert "left out: 00/extra.png" in open_data(tmp_path).source.warnings[0]


@pytest.mark.parametrize("text", ["file_name,site\n004.png,Oslo\n", "author,year\nme,2020\n", "file,site\nx.png,a\n"])
def test_metadata_without_labels_leaves_the_class_folders(tmp_path, text):
    plain = read(write_folder(tmp_path))[1]
    (tmp_path / "metadata.csv").write_text(text)
    reader = read(tmp_path)[1]
    assert (reader.names, reader.labels) == (plain.names, plain.labels)
    assert "subfolders are the classes" in reader.warnings[0]
    assert "Oslo" not in text or reader.column("site").tolist() == ["Oslo"] + [""] * 11


def test_one_metadata_file_for_several_splits(tmp_path):
    table(tmp_path, "list.csv", label=NAMES)
    (tmp_path / "00").rename(tmp_path / "train")
    (tmp_path / "01").rename(tmp_path / "test")
    files = [name.replace("00/", "train/").replace("01/", "test/") for name in FILES]
    write_rows(tmp_path / "metadata.csv", {"file_name": files, "label": NAMES, "part": ["a", "b"] * 6})
    with pytest.raises(InputError, match="holds splits"):
        open_data(tmp_path)
    assert contents(tmp_path / "test") == contents(f"{tmp_path}#part=b") == expected(pictures()[1::2])


def test_ids_without_an_extension_in_another_folder(tmp_path):
    table(tmp_path / "photos", "list.csv", label=NAMES)
    for ids in ([name[:-4] for name in FILES], [name[3:-4] for name in FILES]):
        write_rows(tmp_path / "a.csv", {"id": ids, "kind": NAMES})
        assert contents(f"{tmp_path}/a.csv#image=id#label=kind#root=photos") == expected()
    shutil.copy(tmp_path / "photos/00/00.png", tmp_path / "photos/00/00.jpg")
    with pytest.raises(InputError, match="fits several files"):
        read(f"{tmp_path}/a.csv#image=id#label=kind#root=photos")
    write_rows(tmp_path / "a.csv", {"path": FILES, "label": NAMES})
    with pytest.raises(InputError, match="#root=photos"):
        open_data(tmp_path / "a.csv")


def test_a_tables_own_root_or_mask_column_still_chooses_rows(tmp_path):
    path = table(tmp_path, "list.csv", label=NAMES, root=["00", "01"] * 6, mask=["yes"] * 6 + ["no"] * 6)
    images = open_data(f"{path}#root=00#mask=yes")
    assert contents(images) == expected(pictures()[:6:2]) and not images.has_masks


@pytest.mark.parametrize("later", ["ok", '"ok"', 'size 5"', '"'])
def test_a_stray_quote_is_named_whatever_closes_it(tmp_path, later):
    path = table(tmp_path, "list.csv", label=NAMES, note=["ok", "FIRST", "ok", "LATER"] + ["ok"] * 8)
    path.write_text(path.read_text().replace("FIRST", '"blurry').replace("LATER", later))
    with pytest.raises(InputError, match="Line 3 .* stray quote"):
        open_data(path)


def test_a_note_may_span_lines(tmp_path):
    assert contents(table(tmp_path, "list.csv", note=["blurry,\nand, dark"] * 12, label=NAMES)) == expected()


@pytest.mark.parametrize("other", ["valid", "dev", "eval", "training", "Test", "myValSet", "ood-00000-of-00001"])
def test_shards_of_two_splits_are_refused(tmp_path, other):
    path = table(tmp_path, "images.parquet", label=NAMES)
    shutil.copy(path, tmp_path / f"{other}.parquet")
    path.rename(tmp_path / "train-00000-of-00001.parquet")
    with pytest.raises(InputError, match="several splits"):
        open_data(tmp_path)


@pytest.mark.parametrize("layout", ["{}.parquet", "data/{}.parquet", "default/{}/0000.parquet", "set-{}.parquet"])
def test_hub_layouts(tmp_path, monkeypatch, layout):
    path = table(tmp_path, "images.parquet", label=NAMES)
    for split in ("train", "test", "test_hard"):
        (shard := tmp_path / "hub" / layout.format(split)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, shard)
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: tmp_path / "hub")
    assert contents("hf:owner/name:test") == expected()


def test_arrays_share_labels_unless_they_have_their_own(tmp_path):
    for name, values in {"fog": PIXELS, "a_images": PIXELS, "labels": [0] * 12, "a_labels": [1] * 12}.items():
        np.save(tmp_path / name, values)
    assert (open_data(tmp_path / "fog.npy").labels, open_data(tmp_path / "a_images.npy").labels) == ([0] * 12, [1] * 12)


def test_a_limit_takes_the_same_images_in_any_order_and_container(tmp_path):
    folder = write_folder(tmp_path / "folder", pictures()[::-1])
    sets = [folder, *(table(tmp_path / form, form, label=NAMES) for form in FORMS)]
    numbered = open_data(table(tmp_path / "numbered", "images.parquet", label=np.repeat(range(3), 4)))
    assert numbered.limited(5, 0).rows.tolist() == open_data(sets[-1]).limited(5, 0).rows.tolist()
    samples = [[contents(open_data(data).limited(6, seed)) for data in sets] for seed in (0, 1)]
    assert all(sample == same_seed[0] for same_seed in samples for sample in same_seed)
    assert samples[0][0] != samples[1][0]
    assert Counter(label for label, _ in samples[0][0]) == dict.fromkeys(CLASSES, 2)


def test_a_split_gives_each_class_its_share_and_leaves_the_rest(tmp_path):
    sample, rest = open_data(write_folder(tmp_path)).split(6, 0)
    assert Counter(sample.labels) == dict.fromkeys(CLASSES, 2) and sorted([*sample.rows, *rest.rows]) == [*range(12)]


def test_a_manifest_past_the_limit_is_refused_before_its_rows_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(base, "MAX_ROWS", 200_000)
    (tmp_path / "a.csv").write_text("path,label\n" + "a/long/way/to/the/folder/of/this/image.png,class\n" * 200_001)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="limit of 200,000"):
            open_data(tmp_path / "a.csv")
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()


def test_deep_folders_and_links_to_their_own_folder(tmp_path):
    root = write_folder(tmp_path)
    for name, target in {"self": ".", "up": "..", "loop": "loop", "cat/self": ".", "cat/loop": "loop"}.items():
        (root / name).symlink_to(target)
    chain = [root / "cat" / ("d/" * depth) for depth in (0, 1100)]
    for depth in range(1, 1101):
        (chain[0] / ("d/" * depth)).mkdir()
    (root / "cat/004.png").rename(chain[1] / "004.png")
    try:
        assert sorted(open_data(root).labels) == sorted(NAMES)
    finally:  # pytest's own removal would overflow the stack
        (chain[1] / "004.png").unlink()
        os.removedirs(chain[1])


@pytest.mark.parametrize("cell", ["16 0", "0 1 1", "[0 1 1]", "('a', 'b')", "a\nb"])
def test_lists_in_other_spellings_are_no_class(tmp_path, cell):
    with pytest.raises(InputError, match="several labels"):
        open_data(table(tmp_path, "list.csv", label=[cell] * 12))


@pytest.mark.parametrize(
    ("cell", "cause"), [("", "an empty cell"), ("NA", "an empty cell"), ("hot dog", "may or may not")]
)
def test_a_doubtful_list_is_never_taken_for_no(tmp_path, cell, cause):
    with pytest.raises(InputError, match=f"Line 4 .*{cause}"):
        open_data(table(tmp_path, "list.csv", label=["dog", "no dog", cell] * 4), "dog")


def test_a_finding_from_a_column_of_another_name(tmp_path):
    path = table(tmp_path, "list.csv", sick=[1, 0] * 6, Mass=[0] * 12, tags=["Edema", "a|b"] * 6)
    for column in ("sick", "tags"):
        assert open_data(f"{path}#label={column}", "Edema").labels == ["Edema", "no Edema"] * 6
    with pytest.raises(InputError, match="name two columns"):
        open_data(f"{path}#label=sick", "Mass")


@pytest.mark.parametrize("text", ["", "\n", ",,\n", "file_name,label\n", "file,label\nx.png,a\n"])
def test_metadata_whose_labels_are_lost_is_refused(tmp_path, text):
    (write_folder(tmp_path) / "metadata.csv").write_text(text)
    with pytest.raises(InputError, match="metadata.csv .*lists no"):
        open_data(tmp_path)


@pytest.mark.parametrize("form", ["list.csv", "metadata.jsonl", "images.parquet"])
def test_blank_cells_mean_no_where_the_filter_asks_for_them(tmp_path, form):
    path = table(tmp_path, form, Edema=[1.0, 0.0, None, -1.0] * 3)
    images = open_data(f"{path}#Edema=0|1|", "Edema")
    assert by_picture(images, images.labels) == ["Edema", "no Edema", "no Edema"] * 3
    assert Counter(map(str, open_data(f"{path}#label=Edema#Edema=0|1|").labels)) == {"0": 6, "1": 3}


def test_spellings_of_a_group_or_a_subject_are_one_value(tmp_path):
    sites, ids = ["NORTH", "North", "north ", "North", "Süd", "Su\u0308d"] * 2, ["00007", "7.0", "P7", "p7", "70", "0"]
    images = open_data(path := table(tmp_path, "list.csv", label=NAMES, site=sites, id=ids * 2))
    assert images.column("site").tolist() == (["North"] * 4 + ["Süd"] * 2) * 2
    assert len(open_data(f"{path}#site=north")) == 8
    other = open_data(table(tmp_path / "b", "images.parquet", label=NAMES, id=["7.000e+00", "p7", "07.5"] * 4))
    assert np.isin(images.subjects("id"), other.subjects("id")).tolist() == ([True] * 4 + [False] * 2) * 2


@pytest.mark.parametrize(
    "spelling",
    [
        "/home/ada/set/{}",
        "D:\\work\\{}",
        "release-1.0/{}",
        "s3://bucket/{}",
        "https://example.org/{}?token=a/b",
        "/data/local-files/?d=my%20set%2F{}",
        "/data/upload/3/{name}",
        "/data/upload/3/0a1b2c3d-{name}",
    ],
)
def test_paths_of_another_machine_are_found_by_their_ending(tmp_path, spelling):
    table(tmp_path / "photos", "list.csv", label=NAMES)
    write_rows(tmp_path / "a.csv", {"image": [spelling.format(f, name=f[3:]) for f in FILES], "label": NAMES})
    assert contents(f"{tmp_path}/a.csv#root=photos") == expected()


def test_an_ending_never_stands_for_another_file(tmp_path):
    table(tmp_path / "photos", "list.csv", label=NAMES)
    write_rows(
        tmp_path / "a.csv", {"path": [f"/old/{name}" for name in [*FILES, "01/00.png"]], "label": [*NAMES, "dog"]}
    )
    assert [entry["path"] for entry in read(f"{tmp_path}/a.csv#root=photos")[1].skipped] == ["/old/01/00.png"]
    write_rows(tmp_path / "a.csv", {"path": ["/old/cat/00.png", "/old/dog/00.png"], "label": ["cat", "dog"]})
    with pytest.raises(InputError, match="both end as"):
        read(f"{tmp_path}/a.csv#root=photos")


def test_text_that_was_guarded_for_a_spreadsheet_reads_back(tmp_path):
    path = table(tmp_path, "list.csv", label=NAMES, note=["'=1+1", "'-7", "''@x", "'tis"] * 3)
    assert open_data(path).column("note").tolist() == ["=1+1", "-7", "'@x", "'tis"] * 3


@pytest.mark.parametrize("blank", ["NA", "NaN", "n/a", "NULL", "#DIV/0!"])
def test_a_tools_word_for_an_empty_cell_is_no_class(tmp_path, blank):
    write_folder(tmp_path, pictures(1))
    rows = f"path,label\nowl/000.png,none\ncat/001.png,{blank}\ndog/002.png,dog\n"
    (path := tmp_path / "a.csv").write_text(rows)
    with pytest.raises(InputError, match=f"Line 3 .* {blank}, which marks an unlabelled"):
        open_data(path)
    assert open_data(f"{path}#label=label").labels == ["none", blank, "dog"]
    skindeep.split(f"{path}#label=label", out=tmp_path / "sets", val=0, test=0)
    assert blank in open_data(tmp_path / "sets/train.csv").labels


def test_a_subject_is_the_same_with_separators_of_thousands(tmp_path):
    write_folder(tmp_path, pictures(1))
    rows = 'path,label,id\nowl/000.png,a,"20,345"\ncat/001.png,a,20\xa0345\ndog/002.png,a,20345\n'
    (tmp_path / "a.csv").write_text(rows, encoding="utf-8")
    assert set(open_data(tmp_path / "a.csv").subjects("id")) == {"20345"}
