import runpy
import socket
from pathlib import Path

import pytest
import torch

import skindeep

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("name", ["lightning_loop.py", "transformers_trainer.py"])
def test_an_example_augments_learns_and_contacts_no_one(name, tmp_path, monkeypatch):
    attempts, augmented, forward = [], [], skindeep.RandConv.forward

    def refuse(*arguments, **_):
        attempts.append(arguments)
        raise OSError("no network in this test")

    for owner, function in ((socket, "getaddrinfo"), (socket.socket, "connect"), (socket.socket, "sendto")):
        monkeypatch.setattr(owner, function, refuse)
    monkeypatch.setattr(skindeep.RandConv, "forward", lambda *given: augmented.append(1) or forward(*given))
    monkeypatch.chdir(tmp_path)
    with torch.random.fork_rng(devices=[]):
        result = runpy.run_path(str(EXAMPLES / name))["result"].to_dict()
    assert result["clean"]["accuracy"] > 0.95 and len(augmented) >= 80
    assert attempts == [] and list(tmp_path.iterdir()) == []
