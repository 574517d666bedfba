import csv
import io
import json
import shutil
from pathlib import Path

import pytest

from skindeep.report import study_figures
from skindeep.report.study import study_text, write_study_report

STORED = Path(__file__).parents[1] / "fixtures/format-1/study"


@pytest.fixture
def content():
    return json.loads((STORED / "study.json").read_text())


def test_a_stored_study_gives_every_table_and_figure(tmp_path, content):
    folder = shutil.copytree(STORED, tmp_path / "study")
    write_study_report(folder)
    cell = content["rows"][0]["cells"]["Near"]
    ours = f"{100 * cell['mean']:.2f} ({100 * cell['std']:.2f})"
    for text in (
        study_text(content),
        *((folder / name).read_text() for name in ("table.md", "table.tex", "report.html")),
    ):
        assert ours in text and "90.00 (1.50)" in text and "missing" in text and content["caveat"] in text
    first = next(csv.DictReader(io.StringIO((folder / "table.csv").read_text())))
    assert (float(first["mean"]), first["seeds"], first["published_mean"]) == (cell["mean"], "2", "0.9")
    assert {path.stem for path in (folder / "figures").iterdir()} == {"masks", "curves", "tsne", "settings"}


def test_a_cell_with_fewer_seeds_than_its_row_says_so(content):
    del content["rows"][0]["cells"]["Low"]["seeds"]["1"]
    assert study_text(content).count(" n=1") == 1


def test_names_stay_text(tmp_path, content):
    content["rows"][0] |= {"name": "=1+1 <b> $\\x$ a|b & 5%\x1b[2J"}
    (tmp_path / "study.json").write_text(json.dumps(content))
    write_study_report(tmp_path)
    assert "=1+1 &lt;b&gt;" in (tmp_path / "report.html").read_text()
    assert ",'=1+1 <b>" in (tmp_path / "table.csv").read_text()
    assert r"\<b\> \$\\x\$ a\|b" in (tmp_path / "table.md").read_text()
    assert r"\$\textbackslash{}x\$ a\textbar{}b \& 5\%" in (tmp_path / "table.tex").read_text()
    assert "\x1b" not in study_text(content)


@pytest.mark.parametrize("names", [[f"A rather long name of a test set, number {n}" for n in range(7)], ["W" * 300]])
def test_a_legend_of_long_names_stays_inside_its_figure(monkeypatch, names):
    def check(drawing):
        drawing.draw_without_rendering()
        box, panel = drawing.legends[0].get_window_extent(), drawing.axes[0].get_tightbbox()
        assert 0 <= box.x0 < box.x1 <= drawing.bbox.width and 0 <= box.y0 < box.y1 <= panel.y0
        assert len(drawing.legends[0].get_texts()) == len(names) and panel.height > 2 * drawing.dpi
        return b""

    monkeypatch.setattr(study_figures, "png_bytes", check)
    curves = {name: {"epochs": [1, 2], "values": [0.5, 0.6]} for name in names}
    assert study_figures._curves({"metric": "accuracy", "rows": [{"group": "", "name": names[0], "curves": curves}]})
