"""Seeded regret of each model, head and action set, beside the record in tests/fixtures.

    python benchmarks/recorded_regret.py [WORD]      # the cases whose names hold WORD
    python benchmarks/recorded_regret.py --record    # adds the cases that have no record yet

A change that keeps the arithmetic gives the same numbers on the same machine. Any other must stay
within the seeds' noise.
"""

import argparse
import json
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge
from torch import nn

import dbtorch

RECORD = Path(__file__).parents[1] / "tests" / "fixtures" / "regrets.json"
HORIZON, SEEDS = 200, 4

# Each head on each action set that it fits.
PROBLEMS: dict[str, tuple[str, dict[str, Any]]] = {
    "arms-pairwise": ("pairwise", {"name": "cyclic8", "arms": 4, "context_dim": 2}),
    "arms-utility": ("utility", {"name": "linear10", "arms": 4, "context_dim": 2}),
    "candidates-embedding": ("embedding", {"name": "candidates", "dim": 3, "context_dim": 2}),
    "candidates-reward": ("reward", {"name": "square", "dim": 2}),
    "ball-embedding": ("embedding", {"name": "inst1", "dim": 3, "context_dim": 2}),
    "box-embedding": ("embedding", {"name": "box5"}),
}
LEARNERS = ("thompson", "double_monster", "planner")


class Squashed(nn.Module):
    """It doesn't end in a linear layer, so it is fitted as an ensemble."""

    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__()
        self.layer = nn.Linear(in_features, out_features)

    def forward(self, contexts: Any) -> Any:
        return 4 * self.layer(contexts).tanh()


MODELS: dict[str, dict[str, Any]] = {
    **{name: {"name": name} for name in ("linear", "quadratic", "kernel", "mlp", "resnet")},
    "linear_online": {"name": "linear", "optimizer": "online"},
    "linear_adam": {"name": "linear", "optimizer": "adam"},
    "ridge": {"name": "sklearn", "estimator": Ridge()},
    "trees": {"name": "sklearn", "estimator": ExtraTreesRegressor(4)},
}


def _texts(reward: bool) -> dict[str, Any]:
    kinds = ["What is {} plus seven?", "Write a poem about {} roses.", "Fix line {} of my code."]
    labels = np.random.default_rng(0).integers(3, size=HORIZON)
    prompts = [kinds[label].format(row) for row, label in enumerate(labels)]
    if not reward:
        return {"name": "labels", "inputs": pd.DataFrame({"prompt": prompts}), "labels": labels}
    rows = [
        {"id": row, "prompt": prompts[row], "size": size, "score": -abs(size - labels[row])}
        for row in range(HORIZON)
        for size in range(3)
    ]
    columns = {"id": ["id"], "context": ["prompt"], "features": ["size"], "score": "score"}
    return {"name": "choices", "path": pd.DataFrame(rows), "text": "hashed"} | columns


def cases() -> Iterator[tuple[str, dict[str, Any], dict[str, Any]]]:
    """Each case's name, environment and learner."""
    for row, (model, options) in enumerate(MODELS.items()):
        for column, (problem, (head, env)) in enumerate(PROBLEMS.items()):
            taking_turns = LEARNERS[(row + column) % len(LEARNERS)]
            for learner in (*LEARNERS, "optimistic") if model == "linear" else (taking_turns,):
                if learner != "optimistic" or head != "pairwise":
                    chosen = {"name": learner, "model": options | {"head": head}}
                    yield f"{model}/{problem}/{learner}", env, chosen
    finite = {"name": "finite_class", "arms": 4, "context_dim": 2, "hypotheses": 20}
    frozen = {"name": "pretrained", "frozen": True, "length": 12}
    others: dict[str, tuple[dict[str, Any], Any]] = {
        "tabular/arms-pairwise": ({"name": "five_arms"}, "tabular"),
        "tabular/arms-utility": ({"name": "base20"}, {"name": "tabular", "head": "utility"}),
        "finite_class/arms-utility": (finite, "finite_class"),
        "ensemble/arms-utility": (PROBLEMS["arms-utility"][1], Squashed),
        "ensemble/ball-embedding": (PROBLEMS["ball-embedding"][1], Squashed),
        "cnn/arms-utility": ({"name": "digits"}, "cnn"),
        "transformer/arms-utility": ({"name": "digits"}, {"name": "transformer", "depth": 1}),
        "frozen/arms-utility": (_texts(False), frozen),
        "frozen/candidates-reward": (_texts(True), frozen | {"head": "reward"}),
    }
    for name, (env, model) in others.items():
        yield f"{name}/thompson", env, {"name": "thompson", "model": model}
    tuned = {"model": {"name": "pretrained", "length": 12}, "trainer": {"max_epochs": 1}}
    yield "pretrained/arms-utility/thompson", _texts(False), {"name": "thompson"} | tuned


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("word", nargs="?", default="")
    parser.add_argument("--record", action="store_true")
    arguments = parser.parse_args()
    record = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    warnings.simplefilter("ignore", dbtorch.DbtorchWarning)
    for name, env, learner in cases():
        if arguments.word not in name or (arguments.record and name in record):
            continue
        found = [dbtorch.run(env, learner, HORIZON, seed).regret for seed in range(SEEDS)]
        if arguments.record:
            record[name] = [round(regret, 6) for regret in found]
            lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in record.items())
            RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        recorded = record[name]
        error = np.sqrt((np.var(found, ddof=1) + np.var(recorded, ddof=1)) / SEEDS)
        change = np.mean(found) - np.mean(recorded)
        same = np.allclose(found, recorded, rtol=1e-5)
        verdict = "the same" if same else f"{change / error:+.1f} standard errors"
        print(f"{name:52}{np.mean(recorded):9.2f}{np.mean(found):9.2f}  {verdict}", flush=True)


if __name__ == "__main__":
    main()
