import numpy as np
import pytest
from PIL import Image

from skindeep.causes import TRAITS
from skindeep.learn.methods import METHODS
from skindeep.measure.probes import PROBES
from skindeep.workflows import preview as workflow
from skindeep.workflows.preview import preview

UNCHANGED = {"shape-bias", "erm", "par", "gud", "m-ada", "balanced", "head", "group-dro"}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root, random = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for name in ("$x^$", "_b", "<i>"):
        (root / name).mkdir()
        for index in range(3):
            Image.fromarray(random.integers(0, 256, (20, 27, 3), np.uint8)).save(root / name / f"{index}.png")
    return root


@pytest.fixture
def strips(monkeypatch, tmp_path):
    """The rows that a preview would draw."""

    def run(data, **options):
        drawn = []
        monkeypatch.setattr(
            workflow, "draw_grid", lambda title, subtitle, rows, **_: drawn.extend(rows) or b"no picture"
        )
        preview(data, tmp_path / "grid.png", **options).unlink()
        return drawn

    return run


def pixels(strip):
    return np.stack([np.asarray(tile.picture, float) for tile in strip.tiles])


@pytest.mark.parametrize(("option", "name"), [*(("probes", n) for n in PROBES), *(("methods", n) for n in METHODS)])
def test_every_probe_and_method_shows_a_change_or_says_why_not(option, name, photos, strips):
    original, *rows = strips(photos, **{option: [name]})
    assert rows[0].title.startswith(name)
    if name in UNCHANGED:
        assert (rows[0].tiles, bool(rows[0].note)) == ((), True)
    else:
        assert not np.array_equal(pixels(rows[0]), pixels(original))
    assert strips(photos / "<i>" / "0.png", **{option: [name]})[0].tiles[0].caption == "original"


def test_the_radial_row_is_the_filter_of_the_row_above(photos, strips):
    original, radial = map(pixels, strips(photos, probes=["radial:f=0.2"]))
    keep = np.hypot(np.fft.fftfreq(20)[:, None], np.fft.fftfreq(27)) <= 0.2 + 1e-9
    expected = np.fft.ifft2(np.fft.fft2(original, axes=(1, 2)) * keep[..., None], axes=(1, 2)).real
    assert np.abs(radial - expected.clip(0, 255)).max() <= 0.51


def test_the_default_shows_kernel_sizes_and_a_mix_that_ends_at_the_largest(photos, strips):
    rows = strips(photos)
    assert {row.title.split(":")[0] for row in rows} == {
        "original",
        "radial",
        "random",
        "sweep",
        "reliance",
        "randconv",
    }
    sizes, mixes = rows[-2:]
    assert [tile.caption for tile in sizes.tiles] == ["input", "k = 1", "k = 3", "k = 5", "k = 7"]
    assert np.abs(pixels(mixes)[-1] - pixels(sizes)[-1]).max() <= 1
    distances = np.abs(pixels(mixes) - pixels(sizes)[0]).mean((1, 2, 3))
    assert distances[0] < distances[2] < distances[-1]
    donors = next(row for row in rows if row.title == "reliance: another class")
    assert all(donor.caption != own.caption for donor, own in zip(donors.tiles, rows[0].tiles, strict=True))


def test_a_preview_replaces_only_an_earlier_preview(cli, photos, tmp_path):
    out, image = tmp_path / "grid.png", photos / "<i>" / "0.png"
    assert cli("preview", photos, "--out", out, "--probe", "radial").returncode == 0
    first = out.read_bytes()
    assert cli("preview", image, "--out", out, "--method", "randconv", "--size", "8x40").returncode == 0
    assert out.read_bytes() != first
    assert cli("preview", photos, "--out", out, "--probe", "radial").returncode == 0
    assert out.read_bytes() == first

    before = image.read_bytes()
    refused = cli("preview", image, "--out", image)
    assert (refused.returncode, "no earlier preview" in refused.stderr, image.read_bytes()) == (2, True, before)


@pytest.mark.parametrize(
    ("out", "flags", "message"),
    [
        ("grid.jpg", [], "must end in .png"),
        ("file/grid.png", [], "Cannot write"),
        ("grid.png", ["--method", "randcon"], "randconv"),
        ("grid.png", ["--seed", "-1"], "--seed"),
    ],
)
def test_bad_input(out, flags, message, cli, photos, tmp_path):
    (tmp_path / "file").touch()
    result = cli("preview", photos, "--out", tmp_path / out, "--probe", "radial", *flags)
    assert (result.returncode, message in result.stderr) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_a_shift_is_shown_with_each_trait_corrected(photos, strips):
    files = sorted(photos.rglob("*.png"))
    darker = [(np.asarray(Image.open(file)) // 3, file.parent.name) for file in files]
    rows = {strip.title: strip for strip in strips(photos, shift=darker)}
    assert list(rows) == ["original", "the shift", *(f"{name}: the plainest correction" for name in TRAITS)]
    means = [pixels(rows[title]).mean() for title in ("original", "the shift", "tone: the plainest correction")]
    assert means == pytest.approx([127, 42, 127], abs=4)


def test_a_single_deep_image_takes_its_white(tmp_path, strips):
    Image.fromarray(np.full((20, 20), 500, np.uint16)).save(tmp_path / "deep.png")
    assert pixels(strips(f"{tmp_path}/deep.png#max=2000", methods=["erm"])[0]).mean() == 64
