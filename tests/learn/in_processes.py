"""What `test_ranks.py` does in one process, and through `torchrun` in two."""

import sys
from pathlib import Path

import torch

import skindeep
from skindeep.core.hardware import seeded
from skindeep.learn.ranks import joined
from tests.learn.tiny import CPU, MODEL, make_loop, pictures, save_sites, short_spec, weights

METHODS = ("erm", "randconv", "randconv:per_image=false,chain=true", "par", "m-ada")
VAL = pictures(25, seed=1)


def linear():
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(768, 3))


def gradients(method, ranks=None):
    trainer = make_loop("digits", ranks=ranks, method=method, batch_size=4, flip=True, shift=2).trainer
    trainer.advance()
    # A sample of each layer's is enough, and keeps the file small.
    return [w.grad.flatten()[:: w.numel() // 5000 | 1].clone() for w in trainer.classifier.parameters()]


def evaluation(ranks):
    loop, seen = make_loop(ranks=ranks, val=VAL, method="erm", steps=20, lr=0.02), []
    model = loop.run()
    model.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs[0]))
    return {"accuracy": loop.val.scores(model, ranks)["val_accuracy"], "seen": seen, "weights": model.state_dict()}


def grouped(folder, ranks=None):
    data = save_sites(folder / f"sites-{ranks.rank if ranks else 0}.parquet")
    options = {"method": "group-dro:eta=1", "steps": 3, "optimizer": "sgd", "lr": 0.01}
    loop = make_loop(f"{__file__}:linear", data, ranks=ranks, val=data, groups=["site"], **options)
    loop.run()
    return weights(loop.trainer.objective), loop.metrics[-1]


def guided(ranks=None):
    with seeded(0):
        model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(768, 8), torch.nn.Linear(8, 3))
    options = {"method": "skindeep", "careful": True, "steps": 4, "optimizer": "sgd", "lr": 0.01}
    return weights(make_loop(model, ranks=ranks, unlabelled=VAL, **options).run())


def resuming(ranks, folder):
    """Only the leader can see the checkpoint, as on machines that share no disk."""
    whole, stopped, resumed = (make_loop(ranks=ranks, method=short_spec("gud")) for _ in range(3))
    for _ in range(4):
        stopped.take_step()
    resumed.folder = folder / f"disk-{ranks.rank}"
    if ranks.leads:
        stopped._save(resumed.folder)
    return weights(whole.run()), weights(resumed.run())


def reopening(folder):
    return [
        weights(skindeep.train(MODEL, pictures(), steps=2, out=folder / "run", device="cpu").model) for _ in range(2)
    ]


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    with joined(CPU) as ranks:
        found = {method: gradients(method, ranks) for method in METHODS}
        found |= {"evaluation": evaluation(ranks), "resuming": resuming(ranks, folder), "reopening": reopening(folder)}
        found["grouped"] = grouped(folder, ranks)
        found["guided"] = guided(ranks)
        torch.save(found, folder / f"{ranks.rank}.pt")
