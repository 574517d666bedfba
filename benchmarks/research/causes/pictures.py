"""The contact sheets of docs/images/, by `skindeep preview`, from data whose licence lets us publish it.

SKINDEEP_DATA=DATA python -m benchmarks.research.causes.pictures
"""

from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from PIL import Image

from benchmarks.research.causes.audits import as_arrays
from benchmarks.research.causes.planting import SHIFTS, Shift
from benchmarks.research.common import data
from benchmarks.research.cures.tasks import shuffled
from skindeep.models.teacher import DEFAULT_TEACHER
from skindeep.report.grid import Strip, Tile, draw_grid
from skindeep.workflows.preview import preview

HANDS = data("hands.parquet#source=ankara"), "Hands: Sign Language Digits, Mavi and Dikle, Apache-2.0."
LEAVES = data("leaves-lab-test.parquet"), "Leaves: PlantVillage, Hughes and Salathé 2015, CC BY-SA 3.0."
WIDTH, MOST_BYTES = 900, 145_000


def previewed(images: str, **options: object) -> list[Strip]:
    with TemporaryDirectory() as folder, patch("skindeep.workflows.preview.draw_grid", return_value=b"") as drawing:
        preview(images, Path(folder, "sheet.png"), **options)
    return drawing.call_args.args[2]


def write(name: str, strips: list[Strip], credit: str) -> None:
    drawn = Image.open(BytesIO(draw_grid("", f"Drawn by skindeep preview. {credit}", strips))).convert("RGB")
    drawn = drawn.crop((0, 40, *drawn.size))
    small = drawn.resize((WIDTH, drawn.height * WIDTH // drawn.width), Image.Resampling.LANCZOS)
    for quality in range(85, 20, -5):
        small.save(path := Path("docs/images", f"{name}.jpg"), quality=quality, optimize=True)
        if path.stat().st_size < MOST_BYTES:
            break


def sheet(name: str, images: tuple[str, str], **options: object) -> None:
    write(name, previewed(images[0], **options), images[1])


def trait_strip(trait: str, shift: Shift) -> Strip:
    """Three images of a planted shift, and the same with its trait corrected."""
    site = as_arrays(shuffled("hands", "source", "ankara")[:200], shift)
    rows = {strip.title.partition(":")[0]: strip.tiles[:3] for strip in previewed(HANDS[0], shift=site)}
    shown = (("the site's", "the shift"), ("corrected", trait))
    return Strip(trait, [Tile(caption, tile.picture) for caption, row in shown for tile in rows[row]])


if __name__ == "__main__":
    planted = {"color": ("hands", "purple stain"), "tone": ("hands", "gamma 3.5"), "backdrop": ("hands", "green cloth")}
    planted |= {"sharpness": ("sketches", "blur"), "scale": ("digits", "farther")}
    strips = [trait_strip(trait, SHIFTS[model][trait, name]) for trait, (model, name) in planted.items()]
    write("traits", [previewed(HANDS[0], methods=["erm"])[0], *strips], HANDS[1])
    sheet("cues", LEAVES, probes=["reliance"], teacher=DEFAULT_TEACHER)
    sheet("probes", LEAVES, probes=["radial", "random", "sweep", "noise", "jpeg"])
    sheet("methods", HANDS, methods=["randconv", "pro-randconv", "gin", "skindeep"])
    sheet(
        "stock-methods", LEAVES, methods=["trivialaugment", "greyscale", "colorjitter", "multiaug", "bandpass", "cure"]
    )
