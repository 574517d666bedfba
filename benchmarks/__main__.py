"""Time skindeep beside the plain way, and print a Markdown table."""

import argparse
import logging
import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.speed import audits, commands, loading, memory, scaling, small_maps, training, transforms
from benchmarks.speed.table import Row, render
from benchmarks.speed.timing import Bench
from skindeep.core.hardware import keep_freed_memory, pick_device

BENCHMARKS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "fourier": transforms.fourier,
    "randconv": transforms.randconv,
    "digits": training.digits,
    "resnet-step": training.resnet_step,
    "fine-tuning": training.fine_tuning,
    "small-maps": small_maps.small_maps,
    "loading": loading.loading,
    "start": commands.start,
    "commands": commands.commands,
    "large-commands": partial(commands.commands, large=True),
    "models": commands.large_models,
    "large-models": partial(commands.large_models, large=True),
    "audit": audits.three_conditions,
    "default-audit": audits.default_audit,
    "large-audit": partial(audits.default_audit, thousands=10),
    "scaling": scaling.ten_times,
    "memory": memory.many_classes,
}
ON_A_GPU = ("digits", "audit")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names", nargs="*", help=f"of {', '.join(BENCHMARKS)}; by default all, or on a GPU {' and '.join(ON_A_GPU)}"
    )
    parser.add_argument("--device", help="by default the best present")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, only to see that everything runs")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in BENCHMARKS]:
        parser.error(f"unknown benchmark {unknown[0]!r}; choose from {', '.join(BENCHMARKS)}")
    logging.getLogger("skindeep").setLevel(logging.ERROR)  # untrained models are near chance, as expected
    os.environ["SKINDEEP_CACHE"] = "none"  # or a second run would not show the teacher's time
    keep_freed_memory()  # as the command line does

    with TemporaryDirectory() as folder:
        bench, rows = Bench(pick_device(arguments.device), Path(folder), arguments.quick), list[Row]()
        try:
            for name in arguments.names or (ON_A_GPU if bench.on_gpu else BENCHMARKS):
                print(f"Timing {name}", file=sys.stderr)
                rows.extend(BENCHMARKS[name](bench))
        finally:
            print(render(rows, bench))


if __name__ == "__main__":
    main()
