"""From a grid and the data at hand to the jobs, and to which of them fills each cell of the table."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import torch

from skindeep.core.errors import require, unknown
from skindeep.core.folders import Json
from skindeep.core.messages import progress, warn
from skindeep.learn.methods import parse_method
from skindeep.learn.settings import check_settings
from skindeep.models.load import load_model
from skindeep.models.weights import split_source
from skindeep.studies.grid import Grid, GridColumn, GridRow
from skindeep.studies.inputs import (
    FoundInput,
    PortableSet,
    anchored,
    anchored_model,
    find_data,
    opened,
    stamp_of_path,
    stamp_of_weights,
    with_cut,
)
from skindeep.studies.jobs import EMBEDDING, CurveTest, Job, short_hash
from skindeep.workflows.train import merge_config

_FILE_KEYS = ("weights", "classes")


class Layout:
    """Rows that ask for the same run share one job."""

    def __init__(self, grid: Grid, folder: Path, given: Mapping[str, str], out: Path, precision: str | None) -> None:
        self.grid, self.out = grid, out.absolute()
        self._folder, self._given, self._precision = folder, given, precision
        for name in given:
            if name not in grid.data and name not in grid.starts:
                raise unknown("name in --data:", name, [*grid.data, *grid.starts])
        for settings in (*map(grid.settings_of, grid.active_rows), *(s.settings for s in grid.starts.values())):
            method = check_settings(merge_config(settings, {"precision": precision})[0]).method
            require(not parse_method(method).needs_groups, f"{method} needs --group, which a study lacks. Use train.")

        self.inputs: dict[str, FoundInput] = {}
        self.jobs: dict[str, Job] = {}
        self._stamp_of_model, self._stamp_of_file = cache(stamp_of_path), cache(stamp_of_weights)
        self._cells: dict[tuple[str, str], dict[int, Job]] = {}
        self._runs: dict[tuple[str, tuple[str, ...]], dict[int, Job]] = {}
        self._by_training: dict[tuple[str, ...], list[int]] = {}
        for place, column in enumerate(grid.tested):
            self._by_training.setdefault(column.train, []).append(place)
        self._models: dict[str, Job] = {}  # a job for each distinct model and its options
        with progress("Laying out", grid.measurements, "cell") as bar:
            for row in grid.active_rows:
                for column in grid.tested:
                    if not self.lacking(row, column):
                        self._cells[row.title, column.name] = self._fill(row, column)
                    bar.update(len(grid.seeds_of(row)))
        missing = [f"{name} is missing. {s.missing}" for name, s in self.inputs.items() if s.missing]
        require(self.jobs, "\n".join(["No cell of the table can be measured.", *missing]))
        for message in missing:
            warn(message)

    def runs(self, row: GridRow, column: GridColumn) -> dict[int, Job]:
        return self._cells.get((row.title, column.name), {})

    def test_parts(self, column: GridColumn) -> tuple[PortableSet, ...]:
        return tuple(with_cut(part, column.cut) for part in self._parts((column.test,) if column.test else ()))

    def _chosen_on(self, row: GridRow) -> str | None:
        """The name of the set that chooses the row's weights. Where it is missing, the last ones are kept."""
        name = self.grid.val_of(row)
        return name if name and not self._found(name).missing else None

    def lacking(self, row: GridRow, column: GridColumn) -> list[str]:
        """The names of what this cell needs, and is missing."""
        names = [*self.grid.train_of(row, column), str(column.test)]
        if row.start:
            pretraining = () if row.start in self._given else self.grid.starts[row.start].train
            names += pretraining or [row.start]
        return [name for name in names if self._found(name).missing]

    def stages(self) -> list[list[Job]]:
        """The unfinished jobs. Those of a stage are independent, and may need those of an earlier one."""
        left = [job for job in self.jobs.values() if not job.is_done]
        return [stage for stage in ([j for j in left if not j.after], [j for j in left if j.after]) if stage]

    def check_models(self) -> None:
        """Refuse a misspelled model or unfitting weights before any long work, and download each model once."""
        for job in self._models.values():
            options = merge_config(job.config, {})[1]
            load_model(job.model, options, torch.device("cpu"), opened(job.train[0]).first_shape, to_train=True)

    def _found(self, name: str) -> FoundInput:
        if name not in self.inputs:
            given = self._given.get(name)
            if name in self.grid.data:
                self.inputs[name] = find_data(name, self.grid.data[name], given, self._folder)
            else:
                require(given is None or split_source(given)[0].exists(), f"No such file or run folder: {given}")
                self.inputs[name] = FoundInput(given, missing=None if given else f"Give --data {name}=WEIGHTS.")
        return self.inputs[name]

    def _parts(self, names: tuple[str, ...]) -> tuple[PortableSet, ...]:
        return tuple(part for name in names for part in self._found(name).parts)

    def _fill(self, row: GridRow, column: GridColumn) -> dict[int, Job]:
        names, parts = self.grid.train_of(row, column), self.test_parts(column)
        if (row.title, names) not in self._runs:
            self._runs[row.title, names] = self._train(row, names)
        jobs = self._runs[row.title, names]
        for place, job in enumerate(jobs.values()):
            embeds = row.embed and place == 0 and len(parts) == 1
            for part in parts:
                job.tests.setdefault(part, {}).update(dict.fromkeys([column.probe, *([EMBEDDING] if embeds else [])]))
        return jobs

    def _train(self, row: GridRow, names: tuple[str, ...]) -> dict[int, Job]:
        grid = self.grid
        model, config, after = anchored_model(row.model or grid.model, self._folder), grid.settings_of(row), None
        if row.start in self._given:
            weights = anchored(self._given[str(row.start)], Path.cwd())
            model, config = (weights, config) if Path(weights).is_dir() else (model, config | {"weights": weights})
        elif row.start:
            start = grid.starts[row.start]
            (after,) = self._add_jobs({row.start: {}}, model, start.settings, self._parts(start.train))
            model = str(after.folder)
        seeds = grid.seeds_of(row)
        variants = {f"{row.title}, trained on {' + '.join(names)}, seed {seed}": {"seed": seed} for seed in seeds}
        val = self._found(name).parts[0] if (name := self._chosen_on(row)) else None
        curve_test = self._curve_test(row, names) if grid.curves else None
        jobs = self._add_jobs(variants, model, config, self._parts(names), after, curve_test, val)
        return dict(zip(seeds, jobs, strict=True))

    def _curve_test(self, row: GridRow, names: tuple[str, ...]) -> CurveTest | None:
        # Columns that name no training sets take the row's.
        inheriting = self._by_training.get((), []) if names == (row.train or self.grid.train) else []
        alike = [self.grid.tested[place] for place in sorted(inheriting + self._by_training.get(names, []))]
        if parts := self.test_parts(alike[0]):
            return parts[0], tuple(other.probe for other in alike if self.test_parts(other) == parts)
        return None

    def _add_jobs(
        self,
        variants: Mapping[str, dict[str, int]],
        model: str,
        config: Json,
        train: tuple[PortableSet, ...],
        after: Job | None = None,
        curve_test: CurveTest | None = None,
        val: PortableSet | None = None,
    ) -> list[Job]:
        """A job for each title of `variants`, with its own settings on top of `config`."""
        files = {key: anchored(config[key], self._folder) for key in _FILE_KEYS if isinstance(config.get(key), str)}
        config = config | files | ({"precision": self._precision} if self._precision else {})
        settings, options = merge_config(config, {})
        facts = [
            {name: value for name, value in vars(options).items() if value is not None}
            | {name: self._stamp_of_file(path) for name, path in files.items()},
            [part.stamp for part in train],
            curve_test and (curve_test[0].stamp, curve_test[1]),
            *([val.stamp] if val else []),
        ]
        origin, jobs = after.key if after else self._stamp_of_model(model), []
        for title, own in variants.items():
            key = short_hash(origin, {"precision": "auto"} | settings | own, *facts)
            job = Job(key, title, self.out, model, config | own, train, after, curve_test, val, self.grid.has_published)
            jobs.append(self.jobs.setdefault(key, job))
        name = repr((model, options))
        if not after and name not in self._models and (left := next((j for j in jobs if not j.record()), None)):
            self._models[name] = left
        return jobs
