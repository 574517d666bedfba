"""The two fine-tunings: the cure, and its control."""

from skindeep.hardening.prepare import Case
from skindeep.learn.ranks import Ranks
from skindeep.workflows import train
from skindeep.workflows.train import Plan, TrainResult, run_plan


def fit(case: Case, plan: Plan, control: str) -> tuple[TrainResult, TrainResult]:
    """Both keep their last weights. The control has as many images in each step as the cure has views."""
    cured = train.fit(plan, case.output, case.folder, case.exam.device, Ranks())
    run, own = cured.to_dict(), ("epochs", "cuda_graph")
    settings = {key: value for key, value in run["settings"].items() if value is not None and key not in own}
    settings |= {"method": control, "batch_size": settings["batch_size"] * run["views"]}
    stock = Plan(case.start, plan.data, settings, keep_head=True)
    return cured, run_plan(stock, case.folder and case.folder / "control", case.exam.device)
