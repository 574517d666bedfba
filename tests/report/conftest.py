import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import skindeep

CLASSES = ["<b>", "=1+1", "$x$"]
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-pings",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Red, green and blue noise under names that look like markup, and a shift in which every image is red."""
    root, random = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for part in ("main", "red"):
        for number, name in enumerate(CLASSES):
            (root / part / name).mkdir(parents=True)
            for index in range(20):
                pixels = random.integers(40, 100, (16, 16, 3), np.uint8)
                pixels[..., number if part == "main" else 0] += 120
                Image.fromarray(pixels).save(root / part / name / f"<i>{'long' * 20}{index}.png")
    (root / "main" / "<b>" / "<u>broken.png").write_bytes(b"not an image")
    return root


@pytest.fixture(scope="session")
def color_model():
    """Answers with the brightest channel, or with the one that `order` puts in its place."""

    def build(order=(0, 1, 2)):
        model = nn.Sequential(nn.Conv2d(3, 3, 1, bias=False), nn.AdaptiveAvgPool2d(1), nn.Flatten())
        model[0].weight.data = 10 * torch.eye(3)[list(order), :, None, None]
        return model

    return build


@pytest.fixture(scope="session")
def run_audit(photos, color_model, tmp_path_factory):
    def run(name="audit", order=(0, 1, 2), **options):
        out = tmp_path_factory.mktemp("out") / name
        options = {"classes": CLASSES, "device": "cpu"} | options
        return skindeep.audit(color_model(order), str(photos / "main"), out=out, **options)

    return run


@pytest.fixture(scope="session")
def full_audit(run_audit, photos):
    probes = ["radial", "random", "sweep", "reliance", "heatmap:cells=3", "noise"]
    rules = ["clean.accuracy>=0.9", "shifts.<s>.accuracy>=0.9"]
    return run_audit("_$right$", probes=probes, shifts={"<s>": str(photos / "red")}, require=rules)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def open_report(browser):
    """Open a folder's report, and check what must hold for every report."""
    page, requests, errors = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))

    def visit(folder):
        requests.clear()
        page.goto((folder / "report.html").as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
        assert errors == []
        assert page.evaluate("[...document.images].every(image => image.complete && image.naturalWidth > 0)")
        assert page.locator(".fold[open]").count() == 0
        page.evaluate("document.querySelectorAll('.fold').forEach(fold => fold.open = true)")
        for width in (360, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert "None" not in page.inner_text("body").replace("None among", "")
        return page

    yield visit
    page.close()
