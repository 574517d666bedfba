"""From a grid and the data at hand to the jobs, and to which of them fills each cell of the table."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from skindeep.core.errors import require, unknown
from skindeep.core.messages import warn
from skindeep.models.load import load_model
from skindeep.studies.grid import Column, Grid, Row
from skindeep.studies.inputs import Part, Supply, anchored, anchored_model, find_data, opened, stamp_of_path, with_cut
from skindeep.studies.jobs import EMBEDDING, Job, short_hash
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
            merge_config(settings, {"precision": precision})

        self.supplies: dict[str, Supply] = {}
        self.jobs: dict[str, Job] = {}
        self._stamps: dict[str, str] = {}
        self._cells: dict[tuple[str, str], dict[int, Job]] = {}
        for row in grid.active_rows:
            for column in grid.tested:
                if not self.lacking(row, column):
                    self._cells[row.title, column.name] = {s: self._add(row, column, s) for s in grid.seeds_of(row)}
        missing = [f"{name} is missing. {s.missing}" for name, s in self.supplies.items() if s.missing]
        require(self.jobs, "\n".join(["No cell of the table can be measured.", *missing]))
        for message in missing:
            warn(message)

    def runs(self, row: Row, column: Column) -> dict[int, Job]:
        return self._cells.get((row.title, column.name), {})

    def test_parts(self, column: Column) -> tuple[Part, ...]:
        return tuple(with_cut(part, column.cut) for part in self._parts((column.test,) if column.test else ()))

    def _chosen_on(self, row: Row) -> str | None:
        """The name of the set that chooses the row's weights. Where it is missing, the last ones are kept."""
        name = self.grid.val_of(row)
        return name if name and not self._supply(name).missing else None

    def lacking(self, row: Row, column: Column) -> list[str]:
        """The names of what this cell needs, and is missing."""
        names = [*self.grid.train_of(row, column), str(column.test)]
        if row.start:
            pretraining = () if row.start in self._given else self.grid.starts[row.start].train
            names += pretraining or [row.start]
        return [name for name in names if self._supply(name).missing]

    def stages(self) -> list[list[Job]]:
        """The unfinished jobs. Those of a stage are independent, and may need those of an earlier one."""
        left = [job for job in self.jobs.values() if not job.is_done]
        return [stage for stage in ([j for j in left if not j.after], [j for j in left if j.after]) if stage]

    def check_models(self) -> None:
        """Refuse a misspelled model or unfitting weights before any long work, and download each model once."""
        distinct = {}
        for job in self.jobs.values():
            if not job.after and not job.record():
                options = merge_config(job.config, {})[1]
                distinct[job.model, repr(options)] = (job, options)
        for job, options in distinct.values():
            load_model(job.model, options, torch.device("cpu"), opened(job.train[0]).first_shape, to_train=True)

    def _supply(self, name: str) -> Supply:
        if name not in self.supplies:
            given = self._given.get(name)
            if name in self.grid.data:
                self.supplies[name] = find_data(name, self.grid.data[name], given, self._folder)
            else:
                require(given is None or Path(given).expanduser().exists(), f"No such file or run folder: {given}")
                self.supplies[name] = Supply(given, missing=None if given else f"Give --data {name}=WEIGHTS.")
        return self.supplies[name]

    def _parts(self, names: tuple[str, ...]) -> tuple[Part, ...]:
        return tuple(part for name in names for part in self._supply(name).parts)

    def _add(self, row: Row, column: Column, seed: int) -> Job:
        grid, names = self.grid, self.grid.train_of(row, column)
        model = anchored_model(row.model or grid.model, self._folder)
        config, after, watched = grid.settings_of(row) | {"seed": seed}, None, None
        if row.start in self._given:
            weights = anchored(self._given[str(row.start)], Path.cwd())
            model, config = (weights, config) if Path(weights).is_dir() else (model, config | {"weights": weights})
        elif row.start:
            start = grid.starts[row.start]
            after = self._job(row.start, model, start.settings, self._parts(start.train))
            model = str(after.folder)
        if grid.curves:
            alike = [other for other in grid.tested if grid.train_of(row, other) == names]
            if parts := self.test_parts(alike[0]):
                watched = parts[0], tuple(other.probe for other in alike if self.test_parts(other) == parts)
        title = f"{row.title}, trained on {' + '.join(names)}, seed {seed}"
        val = self._supply(name).parts[0] if (name := self._chosen_on(row)) else None
        job = self._job(title, model, config, self._parts(names), after, watched, val)

        parts = self.test_parts(column)
        embeds = row.embed and seed == grid.seeds_of(row)[0] and len(parts) == 1
        for part in parts:
            probes = [*job.tests.get(part, ()), column.probe, *([EMBEDDING] if embeds else [])]
            job.tests[part] = list(dict.fromkeys(probes))
        return job

    def _job(
        self,
        title: str,
        model: str,
        config: dict[str, Any],
        train: tuple[Part, ...],
        after: Job | None = None,
        watched: tuple[Part, tuple[str, ...]] | None = None,
        val: Part | None = None,
    ) -> Job:
        files = {key: anchored(config[key], self._folder) for key in _FILE_KEYS if isinstance(config.get(key), str)}
        config = config | files | ({"precision": self._precision} if self._precision else {})
        settings, options = merge_config(config, {})
        key = short_hash(
            after.key if after else self._stamp(model),
            {"precision": "auto"} | settings,
            {name: value for name, value in asdict(options).items() if value is not None}
            | {name: self._stamp(path) for name, path in files.items()},
            [part.stamp for part in train],
            watched and (watched[0].stamp, watched[1]),
            *([val.stamp] if val else []),
        )
        return self.jobs.setdefault(key, Job(key, title, self.out, model, config, train, after, watched, val))

    def _stamp(self, spec: str) -> str:
        if spec not in self._stamps:
            self._stamps[spec] = stamp_of_path(spec)
        return self._stamps[spec]
