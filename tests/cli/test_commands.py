import subprocess
import sys

import pytest
from typer.core import TyperGroup

import skindeep
from skindeep.cli.commands import app
from tests.learn.tiny import MODEL, save_pictures

COMMANDS = [command.callback.__name__ for command in app.registered_commands]


def test_help_imports_no_torch():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "skindeep", "--help"], capture_output=True, text=True
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and all(command in done.stdout for command in COMMANDS)
    assert "typer" in imported and imported.isdisjoint({"torch", "numpy"})


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_and_refuses_an_unknown_flag(cli, command):
    helped, refused = cli(command, "--help"), cli(command, "--outt", "a")
    assert helped.returncode == 0 and "--out" in helped.stdout
    assert (refused.returncode, refused.stdout) == (2, "") and "--outt" in refused.stderr


def test_a_quoted_pattern_reaches_the_command_as_typed_also_on_windows(cli, monkeypatch):
    asked = {}
    monkeypatch.setattr(TyperGroup, "main", lambda _, **options: sys.exit(asked.update(options)))
    cli("--version")
    assert asked["windows_expand_args"] is False


def test_the_version(cli):
    assert cli("--version").stdout == f"skindeep {skindeep.__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["audit", "digts", "a.npz"], "Did you mean 'digits'"),
        (["audit", MODEL, "absent"], "absent does not exist"),
        (["audit", MODEL, "\x1b[2J"], r"\x1b[2J does not exist"),
        (["audit", MODEL, "a.npz", "--shift", "a.npz"], "NAME=VALUE in --shift"),
        (["audit", MODEL, "a.npz", "--shift", "b=a.npz", "--shift", "b=a.npz"], "twice"),
        (["audit", MODEL, "a.npz", "--require", "gap"], "in quotes"),
        (["audit", MODEL, "a.npz", "--mean", "124,116,104"], "by 255"),
        (["audit", MODEL, "a.npz", "--device", "gpu"], "--device cpu"),
        (["train", MODEL, "a.npz", "--method", "rand-conv"], "Did you mean 'randconv'"),
        (["train", MODEL, "a.npz", "--device", "cpu", "--precision", "fp16"], "needs a GPU"),
        (["compare", "a", "b"], "not a finished audit folder"),
    ],
)
def test_bad_input_gives_status_2_and_one_line_and_leaves_nothing(tmp_path, monkeypatch, cli, arguments, message):
    monkeypatch.chdir(tmp_path)
    data = save_pictures(tmp_path / "a.npz")
    done = cli(*arguments, "--out", "out")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert done.stderr.startswith("Error: ") and message in done.stderr
    assert list(tmp_path.iterdir()) == [data]


def test_lack_of_memory_gives_status_1(tmp_path, cli):
    (tmp_path / "huge.py").write_text("import torch\ndef build():\n    torch.empty(1 << 60, dtype=torch.uint8)\n")
    done = cli("audit", f"{tmp_path}/huge.py:build", save_pictures(tmp_path / "a.npz"), "--out", tmp_path / "out")
    assert done.returncode == 1 and "memory ran out" in done.stderr
