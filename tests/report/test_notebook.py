"""A result as the last line of a notebook's cell, and as a table."""

import inspect
import pickle

import pytest

import skindeep
from skindeep.core.rules import parse_rules
from tests.report.conftest import CLASSES

STYLES = (
    "element => JSON.stringify(Object.values(getComputedStyle(element)).map(key => getComputedStyle(element)[key]))"
)


def test_a_result_shows_its_pictures_and_leaves_the_notebook_alone(photos, color_model, browser):
    result = skindeep.audit(color_model(), photos / "main", probes=["noise"], classes=CLASSES)
    own = '<div id="own"><h1>a</h1><p class="note">b</p><table><tr><th>c</th><td class="wide">d</td></tr></table></div>'
    page, styles = browser.new_page(viewport={"width": 600, "height": 800}), []
    for cell in ("", pickle.loads(pickle.dumps(result))._repr_html_()):
        page.set_content(f'<!doctype html><main>{own}</main><div style="height: 9px; overflow: hidden">{cell}</div>')
        styles.append([one.evaluate(STYLES) for one in page.locator("body, body > main, #own *").all()])
    assert styles[0] == styles[1]
    assert page.inner_text(".skindeep .lead") in str(result)
    assert page.locator(".skindeep .lead").evaluate("lead => getComputedStyle(lead).fontWeight") == "700"
    assert sorted(page.locator(".classes tbody th").all_text_contents()) == sorted(CLASSES)
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth > 0).length") > 10
    page.close()


def test_each_row_of_the_table_is_what_a_rule_on_its_path_finds(full_audit):
    for result in (full_audit, skindeep.compare(full_audit, full_audit)):
        rows, content = result.to_arrow().to_pylist(), result.to_dict()
        assert all(parse_rules(f"{row['path']}>=0")[0].check(content)["value"] == row["value"] for row in rows)
    table = full_audit.to_pandas().set_index("path")
    assert table.loc["clean.accuracy"].tolist() == pytest.approx([1, 60 / (60 + 1.96**2), 1], abs=1e-4)
    assert {"gap", "probes.radial.drop", "shifts.<s>.auroc", "reliance.color.pull"} <= set(table.index)


@pytest.mark.parametrize("name", ["audit", "compare", "export", "harden", "scan", "split", "train"])
def test_help_and_an_editor_show_every_parameter(name):
    function = getattr(skindeep, name)
    assert not hasattr(function, "__wrapped__")
    assert all(f"    {key}: " in inspect.getdoc(function) for key in inspect.signature(function).parameters)
