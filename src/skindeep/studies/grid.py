"""The TOML grid that describes a study."""

from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from skindeep.core.errors import require, unknown
from skindeep.core.folders import Json
from skindeep.core.hardware import check_seed
from skindeep.core.messages import warn
from skindeep.core.specs import build, convert, read_toml
from skindeep.measure.observations import CLEAN
from skindeep.measure.probes import parse_probes
from skindeep.measure.probes.alteration import Alteration

BUILT_IN = Path(__file__).parent / "builtin"
_BASES = ("digits", "pacs", "fourier-cifar10", "fourier-svhn")  # a grid may give only its changes to one of these
MAX_RUNS = 100_000
MAX_TERMS = 10 * MAX_RUNS  # over all rows and seeds
_REDUCED_SCALES = ("small", "fitted")  # each is a table of changes to the grid, which as written is at paper scale


@dataclass(frozen=True)
class DataEntry:
    source: str | None = None  # used unless --data names another
    images: int | None = None  # how many the paper had
    limit: int | None = None
    parts: tuple[str, ...] = ()  # paths inside the source; their accuracies are averaged
    part_column: str = ""  # if the source is a table: the column that holds the first name in each of those paths

    def __post_init__(self) -> None:
        require(self.limit is None or self.limit >= 1, f"limit must be at least 1, found {self.limit}.")


@dataclass(frozen=True)
class Start:
    """Weights that rows begin from: given with --data, or else trained once on `train`."""

    train: tuple[str, ...] = ()
    settings: Json = field(default_factory=dict)


@dataclass(frozen=True)
class GridRow:
    name: str
    group: str = ""
    model: str | None = None
    train: tuple[str, ...] = ()
    val: str = ""
    start: str | None = None
    seeds: tuple[int, ...] = ()
    settings: Json = field(default_factory=dict)
    published: dict[str, tuple[float, ...]] = field(default_factory=dict)  # percent: a mean, or [mean, deviation]
    point: tuple[str, ...] = ()  # (line, tick) in the plot of its group
    embed: bool = False
    skip: bool = False

    def __post_init__(self) -> None:
        require(len(self.point) in (0, 2), f'point in the row {self.name!r} must be ["line", "tick"].')
        require(
            all(len(figures) in (1, 2) and max(map(abs, figures)) <= 100 for figures in self.published.values()),
            f"Each published figure of the row {self.name!r} must be a percentage, or [mean, deviation].",
        )

    @property
    def title(self) -> str:
        return f"{self.group} / {self.name}" if self.group else self.name


@dataclass(frozen=True)
class GridColumn:
    name: str
    test: str | None = None
    probe: str = CLEAN
    train: tuple[str, ...] = ()
    cut: tuple[int, ...] = ()  # (side, kept): test images of that side lose all but their middle
    mean: tuple[str, ...] = ()
    gap: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        where = f"The column {self.name!r}"
        require(sum(map(bool, (self.test, self.mean, self.gap))) == 1, f"{where} needs one of test, mean and gap.")
        takes_more = self.probe != CLEAN or self.train or self.cut
        require(self.test or not takes_more, f"{where} needs test to take probe, train or cut.")
        require(
            not self.cut or (len(self.cut) == 2 and self.cut[0] > self.cut[1] > 0),
            f"{where} needs cut = [side, a smaller side], such as [32, 28]; found {list(self.cut)}.",
        )
        require(
            self.probe == CLEAN or isinstance(parse_probes(self.probe)[self.probe], Alteration),
            f"{where} needs a probe that gives one accuracy, such as radial or random; found {self.probe!r}.",
        )


@dataclass(frozen=True)
class Grid:
    model: str
    data: dict[str, DataEntry]
    rows: tuple[GridRow, ...]
    columns: tuple[GridColumn, ...]
    title: str = ""
    source: str = ""  # of the published figures
    notes: tuple[str, ...] = ()
    caveat: str = ""  # printed with every form of the table
    metric: Literal["accuracy", "error"] = "accuracy"
    train: tuple[str, ...] = ()
    val: str = ""  # a run keeps the weights that do best on this set, under its own augmentation
    seeds: tuple[int, ...] = (0,)
    settings: Json = field(default_factory=dict)
    starts: dict[str, Start] = field(default_factory=dict)
    curves: bool = False

    def __post_init__(self) -> None:
        require(self.active_rows and self.tested, "A study needs a row, and a column with a test set.")
        runs = self.measurements
        require(runs <= MAX_RUNS, f"A study may have at most {MAX_RUNS:,} rows × seeds × columns, found {runs:,}.")
        terms = runs // len(self.tested) * sum(len(column.mean + column.gap) for column in self.columns)
        require(terms <= MAX_TERMS, f"A study's means and gaps may have at most {MAX_TERMS:,} terms, found {terms:,}.")
        _require_distinct("row", [row.title for row in self.active_rows])
        _require_distinct("column", [column.name for column in self.columns])
        _require_distinct("data set or start", [*self.data, *self.starts])
        for name in set(map(self.val_of, self.active_rows)) & set(self.data):
            require(not self.data[name].parts, f"val takes a set without parts, and {name} has some.")
        names: dict[str, None] = {}
        for column in self.columns:
            _require_known("earlier column", column.mean + column.gap, names)
            _require_known("data set", (column.test,) if column.test else (), self.data)
            names[column.name] = None
        trained_on = dict.fromkeys(start.train for start in self.starts.values())
        for row in self.active_rows:
            require(self.seeds_of(row), "seeds must list at least one seed.")
            _require_distinct("seed", map(check_seed, self.seeds_of(row)))
            _require_known("column", tuple(row.published), names)
            _require_known("data set", (self.val_of(row),) if self.val_of(row) else (), self.data)
            _require_known("start", (row.start,) if row.start else (), self.starts)
            require(not (row.start and row.model), f"The row {row.title!r} takes either start or model.")
            require("seed" not in self.settings_of(row), "Give seeds = [...] in place of the setting seed.")
            for column in self.tested:
                where = f"The row {row.title!r} and the column {column.name!r}"
                require(not (row.train and column.train), f"{where} both name training sets. Keep one.")
                require(self.train_of(row, column), f"{where} have no training set. Add train = [...].")
                trained_on[self.train_of(row, column)] = None
        for sets in trained_on:
            _require_known("data set", sets, self.data)

    @cached_property
    def active_rows(self) -> list[GridRow]:
        return [row for row in self.rows if not row.skip]

    @cached_property
    def has_published(self) -> bool:
        return any(row.published for row in self.rows)

    @cached_property
    def measurements(self) -> int:
        return sum(len(self.seeds_of(row)) for row in self.active_rows) * len(self.tested)

    @cached_property
    def tested(self) -> list[GridColumn]:
        return [column for column in self.columns if column.test]

    def seeds_of(self, row: GridRow) -> tuple[int, ...]:
        return row.seeds or self.seeds

    def val_of(self, row: GridRow) -> str:
        return row.val or self.val

    def settings_of(self, row: GridRow) -> Json:
        return _merged(self.settings, row.settings)

    def train_of(self, row: GridRow, column: GridColumn) -> tuple[str, ...]:
        return column.train or row.train or self.train


def _require_known(kind: str, names: tuple[str, ...], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise unknown(kind, name, known)


def _require_distinct(kind: str, names: Iterable[Hashable]) -> None:
    seen = set()
    for name in names:
        require(name not in seen, f"The {kind} {name!r} appears twice. Keep one, or rename it.")
        seen.add(name)


def _merged(base: Json, changes: Json) -> Json:
    """Tables merge, other values are replaced, and a run's length is stated once."""
    merged = dict(base)
    if "steps" in changes or "epochs" in changes:
        merged = {key: value for key, value in base.items() if key not in ("steps", "epochs")}
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merged(merged[key], value) if both_tables else value
    return merged


def _at_scale(table: Json, scale: str) -> Json:
    rest = {key: value for key, value in table.items() if key not in _REDUCED_SCALES}
    return _merged(rest, convert(table.get(scale, {}), dict, scale)) if scale in _REDUCED_SCALES else rest


def find_grid(name: str) -> Path:
    if name.lower().endswith(".toml"):
        return Path(name).expanduser().absolute()
    names = sorted(path.stem for path in BUILT_IN.glob("*.toml"))
    if name not in names:
        raise unknown("study", name, [*names, "FILE.toml"])
    return BUILT_IN / f"{name}.toml"


def read_grid(path: Path, scale: str) -> Grid:
    table = read_toml(path)
    if "base" in table:
        base = convert(table.pop("base"), str, "base")
        _require_known("base", (base,), _BASES)
        table = _merged(read_toml(find_grid(base)), table)
    _require_known("scale", (scale,), ["paper", "small", *table.keys() & {"fitted"}])
    table = _at_scale(table, scale)
    rows = convert(table.get("rows", []), tuple[dict, ...], f"rows in {path.name}")
    entries = convert(table.get("data", {}), dict, f"data in {path.name}")
    table["rows"] = [_at_scale(row, scale) for row in rows]
    table["data"] = {name: {"source": entry} if isinstance(entry, str) else entry for name, entry in entries.items()}
    grid = build(Grid, table, path.name)
    for seeds in (part.get("seeds") for part in (table, *table["rows"])):
        if isinstance(seeds, int | str) and int(seeds) > 1:
            warn(f"seeds = {seeds} names one seed, and is no count. For several, list them, as in [0, 1, 2].")
    return grid
