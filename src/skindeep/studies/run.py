"""`study`: run a grid of training sets, methods, seeds and test sets."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path

from skindeep.core.errors import require
from skindeep.core.folders import PathLike, as_json, claim, write_json
from skindeep.core.hardware import pick_device, pick_precision
from skindeep.core.messages import each_warning_once, progress, warn
from skindeep.core.results import Result
from skindeep.display.wording import counted
from skindeep.report.study import study_text, write_study_report
from skindeep.studies.cluster import on_ray
from skindeep.studies.grid import Grid, find_grid, read_grid
from skindeep.studies.jobs import Job, Runner, execute
from skindeep.studies.layout import Layout
from skindeep.studies.results import gather


def study(
    name: PathLike,
    out: PathLike,
    data: Mapping[str, PathLike] | None = None,
    scale: str = "small",
    ray: str | None = None,
    device: str | None = None,
    precision: str | None = None,
) -> Result:
    require(int(os.environ.get("WORLD_SIZE", 1)) == 1, "torchrun spreads one run. To spread a study, use --ray.")
    path = find_grid(os.fspath(name))
    grid = read_grid(path, scale)
    if ray in (None, "local"):
        pick_precision(precision or "auto", pick_device(device), training=True)
    runner = nullcontext(partial(_here, device=device)) if ray is None else on_ray(ray, device)
    return run_grid(grid, path, scale, out, data or {}, precision, runner)


def run_grid(
    grid: Grid,
    path: Path,
    scale: str,
    out: PathLike,
    data: Mapping[str, PathLike],
    precision: str | None,
    runner: AbstractContextManager[Runner],
) -> Result:
    with claim(out, "study") as output, each_warning_once():
        assert output is not None
        output.expect(study=path.stem, scale=scale)
        print(f"Checking the data and models for {counted(grid.measurements, 'measurement')}.", file=sys.stderr)
        layout = Layout(grid, path.parent, {name: os.fspath(s) for name, s in data.items()}, output.path, precision)
        layout.check_models()
        failures = _work(layout, runner)
        content = as_json(gather(layout, path.stem, scale, failures))
        write_json(output.path / "study.json", content)
        write_study_report(output.path)
        return Result(content, output.path, _text=partial(study_text, content))


def _work(layout: Layout, runner: AbstractContextManager[Runner]) -> dict[str, str]:
    failures = {}
    if stages := layout.stages():
        done = len(layout.jobs) - sum(map(len, stages))
        with runner as run, progress("Study", len(layout.jobs), "run", done) as bar:
            for job, fault in (outcome for stage in stages for outcome in run(stage)):
                if fault:
                    failures[job.key] = fault
                    warn(f"The run {job.title!r} failed. {fault}")
                bar.update()
    return {key: failures[key] for key in layout.jobs if key in failures}


def _here(jobs: list[Job], device: str | None) -> Iterator[tuple[Job, str | None]]:
    return ((job, execute(job, device)) for job in jobs)
