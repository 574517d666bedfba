import pytest

import skindeep
from skindeep.report.harden import harden_text, write_harden_report
from skindeep.results.hardening import HardenRecord
from tests.report.conftest import CLASSES


@pytest.fixture(scope="module")
def hardened(photos, color_model, tmp_path_factory):
    options = {"shifts": {"<s>": str(photos / "red")}, "classes": CLASSES, "steps": 2, "device": "cpu"}
    return skindeep.harden(color_model(), str(photos / "main"), out=tmp_path_factory.mktemp("harden"), **options)


def test_the_page_has_three_columns_and_links_that_work(hardened, open_report):
    page = open_report(hardened.out)
    headings = page.locator("#comparison thead th").all_inner_texts()
    assert headings[1:] == ["before", "control", "after", "after − before", "after − control"]
    assert str(hardened).startswith(page.inner_text(".lead"))
    assert hardened.to_dict()["cure"]["method"] in page.inner_text("#more")
    assert page.locator(".remedies tbody tr").count() == len(hardened.to_dict()["remedies"])
    links = [link.get_attribute("href") for link in page.locator("a").all()]
    assert [(hardened.out / link).is_file() for link in links] == [True] * 3


def test_a_notebook_shows_the_page_without_links_to_a_folder(hardened):
    shown = hardened._repr_html_()
    assert "after − control" in shown and "href" not in shown


@pytest.mark.parametrize(
    ("gain", "expected"),
    [
        ((0.1, 0.05, 0.15), ["+10.0 points (95% interval +5.0 to +15.0)"]),
        ((0.1, -0.05, 0.25), ["could be chance"]),
        ((-0.1, -0.15, -0.05), ["The control did better", "--site DATA"]),
        ((None, None, None), ["add --shift"]),
    ],
)
def test_the_outcome_the_cost_and_a_loss_are_stated(gain, expected, hardened, tmp_path):
    content = hardened.to_dict()
    content["evidence"] |= {"names": ["night"] * bool(gain[0])}
    content["evidence"]["difference"] = dict(zip(("value", "low", "high"), gain, strict=True))
    content["beat_control"] = gain[1] and gain[1] > 0
    content["before"]["clean"]["accuracy"], content["after"]["clean"]["accuracy"] = 0.9, 0.88
    content["clean_cost"] = {"value": 0.02, "low": 0.01, "high": 0.03}
    content["recommended"], content["cure"]["kept"] = "after", ["color"]
    loss = {"than": "before", "shift": "night", "name": "the class cat", "earlier": 0.8, "now": 0.6}
    content["clearly_worse"]["figures"] = [loss | {"difference": {"value": -0.2, "low": -0.3, "high": -0.1}}]
    record = HardenRecord.model_validate(content)
    write_harden_report(tmp_path, record)
    cost = "cost in clean accuracy is 2.0 points (95% interval 1.0 to 3.0): it fell from 90.0% to 88.0%."
    for text in (harden_text(record), (tmp_path / "report.html").read_text()):
        assert all(phrase in text for phrase in (*expected, cost, "Left alone, as you asked: color."))
    assert "worse than before on the class cat in the shift night." in harden_text(record).splitlines()[0]
