import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
os.environ["SKINDEEP_TEACHER"] = "none"  # a test that wants one names it
os.environ["SKINDEEP_CACHE"] = "none"
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or it asks the network when it is imported


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("SKINDEEP_DATA", "")).absolute()
    if not (folder / "mnist-test.parquet").is_file():
        pytest.skip("needs the real data: set SKINDEEP_DATA to its folder")
    return folder


@pytest.fixture
def cli(capsys, caplog, monkeypatch):
    """Run the command line in this process, which spares importing torch again. Warnings count as stderr."""
    from skindeep.cli import main

    def run(*arguments):
        capsys.readouterr()
        caplog.clear()
        monkeypatch.setattr(sys, "argv", ["skindeep", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        return subprocess.CompletedProcess(arguments, stop.value.code, out, err + "\n".join(caplog.messages))

    return run
