"""The default run of the digits network under the authors' RandConv: its last weights, and the average it delivers."""

from itertools import product
from statistics import mean

from benchmarks.research.common import SEEDS, data, percent, print_table, run_jobs
from benchmarks.research.digits.recipe import TARGETS, on_targets
from skindeep.core.hardware import keep_freed_memory, pick_device, true_float32
from skindeep.data.imageset import open_data
from skindeep.learn.ranks import Ranks
from skindeep.workflows.train import Plan, prepare

METHOD = "randconv:per_image=false,chain=true"
LOOKS = range(9600, 10_001, 100)
PRECISIONS = ("fp32", "bf16")


@true_float32()
def experiment(precision: str, seed: int) -> dict[str, list[float]]:
    keep_freed_memory()
    settings = {"method": METHOD, "precision": precision, "seed": seed}
    plan = Plan("digits", [open_data(data("mnist-train-10k.parquet"))], settings)
    loop, last = prepare(plan, pick_device(None), Ranks()).loop, []
    while loop.trainer.step < loop.trainer.settings.length:
        loop.take_step()
        if loop.trainer.step in LOOKS:
            last.append(mean(on_targets(loop.trainer.classifier)))
    return {"last": last, "delivered": on_targets(loop.trainer.snapshot())}


if __name__ == "__main__":
    rows = [
        [*job, ", ".join(percent([x]) for x in last), *(percent([x]) for x in (*delivered, mean(delivered)))]
        for job, run in run_jobs(experiment, list(product(PRECISIONS, SEEDS))).items()
        for last, delivered in [run.values()]
    ]
    print_table(["Precision", "Seed", "Last weights", *TARGETS, "Mean of three"], rows)
