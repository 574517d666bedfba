import json

import pytest

from skindeep.core.folders import claim, write_json
from skindeep.core.privacy import short_path, without_paths
from skindeep.core.pseudonyms import Pseudonyms, pseudonyms


def test_absolute_paths_are_cut_wherever_they_stand(tmp_path, monkeypatch):
    near, far = tmp_path / "work", tmp_path / "Jo Doe" / "my data"
    near.mkdir(), far.mkdir(parents=True)
    monkeypatch.chdir(near)
    texts = {
        f"{near}/sets/val.csv#root={far}/images": "sets/val.csv#root=images",
        f"Skipped 2 in {far}/val: '{far}/a.png' (empty), {near}/b.png.": "Skipped 2 in val: 'a.png' (empty), b.png.",
        f"hf:{far}/model": "hf:model",
        f"file://{far}/a.png": "a.png",
        f"{far}/": "my data/",
        r"C:\Users\jo\val.npz and /Users/jo/sets/test": "val.npz and test",
    }
    assert without_paths({"texts": list(texts), "count": 1}) == {"texts": list(texts.values()), "count": 1}
    assert short_path("/elsewhere/jo/val.csv#label=a/b") == "val.csv#label=a/b"


@pytest.mark.parametrize(
    "text", ["/m/01yrx", "cats/tmp/1.png", "--std 1/255", "https://a.org/tmp/b", "yes / no", "../x"]
)
def test_other_text_stays(text):
    assert without_paths(text) == text


def test_ids_and_the_file_names_that_hold_them_are_in_one_file(tmp_path):
    files = ["sick/mrn_9001 a.png", "well/0007.png", "well/17.png", "sick/9002.png"]
    with claim(tmp_path, "test"):
        names = pseudonyms()
        assert names.numbers(["MRN9001", "7", "7", "MRN9002"]) == [1, 0, 0, 2]
        assert names.numbers(["8", "MRN9001"]) == [3, 1]
        names.add_files(files, ["MRN9001", "7", "7", "MRN9002"])
        assert [names.alias(file) == file for file in files] == [False, False, True, False]
        write_json(tmp_path / "result.json", [f"Skipped {files[0]} (empty)."])
    assert json.loads((tmp_path / "result.json").read_text()) == ["Skipped subject 1, file 0 (empty)."]
    stored = json.loads((tmp_path / "subjects.json").read_text())
    assert stored["subjects"]["1"] == "MRN9001" and stored["files"][names.alias(files[1])] == files[1]


def test_a_file_that_is_named_like_a_class_leaves_the_class_alone():
    names = Pseudonyms()
    names.add_files(["7", "horse", "1234", "0.png"], None)
    content = {
        "classes": ["7", "horse", "12345"],
        "original": "samples/0.png",
        "skipped": [{"path": "7"}, {"path": "horse"}],
    }
    assert names.hide(content) == content | {"skipped": [{"path": "file 0"}, {"path": "file 1"}]}


@pytest.mark.parametrize(
    ("data", "shown"),
    [
        ("all.csv#Patient=Jo Doe|7,site=A", "all.csv#Patient=(hidden),site=A"),
        ("all.csv#site=A#patient=7", "all.csv#site=A#patient=(hidden)"),
        ("night/mrn9001", "night/(hidden)"),
        ("7/all.csv#site=7", "7/all.csv#site=7"),
    ],
)
def test_data_that_names_a_subject_is_shown_without(data, shown):
    names = Pseudonyms()
    names.column = "patient"
    names.add_source(data, ["MRN9001", "7"])
    assert names.hide(f"Skipped 2 files in {data}: none.") == f"Skipped 2 files in {shown}: none."
