import json

import pytest

from skindeep.core.privacy import Pseudonyms, short_path, without_paths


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
    names = Pseudonyms()
    files = ["sick/mrn_9001 a.png", "well/0007.png", "well/17.png", "sick/9002.png"]
    assert names.add(["MRN9001", "7", "7", "MRN9002"], files) == [1, 0, 0, 2]
    assert names.add(["8", "MRN9001"]) == [3, 1]
    assert [names.alias(file) == file for file in files] == [False, False, True, False]
    assert names.hide([f"Skipped {files[0]} (empty)."]) == ["Skipped subject 1, file 0 (empty)."]
    names.write(tmp_path)
    stored = json.loads((tmp_path / "subjects.json").read_text())
    assert stored["subjects"]["1"] == "MRN9001" and stored["files"][names.alias(files[1])] == files[1]
