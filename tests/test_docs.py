"""The manual's examples run, and its links lead somewhere."""

import doctest
import re
from pathlib import Path

import pytest
import torch

import skindeep

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
PUBLIC = [name for name in skindeep.__all__ if name not in ("InputError", "__version__")]


def run_examples(text, name):
    test = doctest.DocTestParser().get_doctest(text, {"skindeep": skindeep}, name, None, 0)
    with torch.random.fork_rng(devices=[]):
        outcome = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert outcome.attempted and not outcome.failed


@pytest.mark.parametrize("name", PUBLIC)
def test_each_public_name_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(getattr(skindeep, name).__doc__, name)


@pytest.mark.parametrize("page", [page for page in PAGES if ">>>" in page.read_text()], ids=lambda page: page.name)
def test_a_pages_examples_give_their_output(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page.read_text().replace("```", ""), page.name)


def test_the_readmes_first_example_runs_as_written(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with torch.random.fork_rng(devices=[]):
        exec(re.search(r"(?s)```python\n(.*?)```", (ROOT / "README.md").read_text())[1], {})
    printed = capsys.readouterr().out
    assert "Light and dark are swapped at the site." in printed and printed.endswith("False\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_a_file_and_a_heading(page):
    for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"\s]+)', page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"(?m)^#+ (.+)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], link
