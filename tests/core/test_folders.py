import pytest

from skindeep import InputError
from skindeep.core.folders import atomic, claim, read_result, write_json


def write(folder, command="audit", **request):
    with claim(folder, command) as output:
        output.expect(**request)
        write_json(output.path / "audit.json", request)


def test_a_failed_write_leaves_the_old_file_whole(tmp_path):
    (path := tmp_path / "a.txt").write_text("old")
    with pytest.raises(OSError, match="full"), atomic(path) as scratch:
        scratch.write_text("ne")
        raise OSError("The disk is full")
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_only_the_same_request_may_write_again(tmp_path):
    write(tmp_path, seed=0, settings={"lr": 1, "steps": 2})
    before = (tmp_path / "audit.json").read_bytes()
    write(tmp_path, seed=0, settings={"lr": 1, "steps": 2})
    for other, cause in (
        ({"seed": 1}, "seed"),
        ({"settings": {"lr": 2, "steps": 2}}, "lr"),
        ({"command": "x"}, "command"),
    ):
        with pytest.raises(InputError, match=f"another {cause}. Nothing was overwritten"):
            write(tmp_path, **other)
    assert (tmp_path / "audit.json").read_bytes() == before


def test_a_folder_of_other_files_and_a_file_are_refused(tmp_path):
    (notes := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="other files"):
        write(tmp_path)
    with pytest.raises(InputError, match="Cannot use"):
        write(notes)
    assert list(tmp_path.iterdir()) == [notes] and notes.read_text() == "mine"


def test_a_second_writer_is_refused(tmp_path):
    with claim(tmp_path, "audit"):
        for _ in range(2):
            with pytest.raises(InputError, match="Another process"):
                write(tmp_path)


def test_a_failure_before_any_result_leaves_nothing(tmp_path):
    with pytest.raises(KeyError), claim(tmp_path / "out", "audit"):
        raise KeyError
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("content", "message"), [(None, "holds no audit.json"), ("{", "Cannot read"), ('{"format": 99}', "Upgrade")]
)
def test_an_unreadable_result_names_the_cause(tmp_path, content, message):
    if content:
        (tmp_path / "audit.json").write_text(content)
    with pytest.raises(InputError, match=message):
        read_result(tmp_path, "audit")
