import pytest

from skindeep.core.errors import InputError
from skindeep.data import imageset


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    def refuse(*_):
        raise InputError("Tests download no data.")

    monkeypatch.setattr(imageset, "read_torchvision", refuse)
    monkeypatch.setattr(imageset, "_download_shards", refuse)


@pytest.fixture
def steps_taken(tmp_path, monkeypatch):
    """How many training steps the tiny model has taken, in any process."""
    log = tmp_path / "steps.log"
    log.touch()
    monkeypatch.setenv("STEP_LOG", str(log))
    return lambda: log.stat().st_size
