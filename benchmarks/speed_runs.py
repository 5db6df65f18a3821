"""Whole runs and fits, each beside a peer. `speed.py` prints them."""

import copy
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from timing import Rows, in_turns

import dbtorch
from dbtorch.core.duels import Duels
from dbtorch.envs import Arms, Problem

FIRST_RELEASE = "0d3c30f"
SQUARECB = "--cb_explore_adf --squarecb -q ca -q cc --gamma_scale 100 -l 1 --quiet"
# It uses only what the first release had, so that both versions run the same program.
MNIST_RUN = """
import sys, numpy as np, dbtorch
from dbtorch.envs import Arms, Environment, Problem, Rounds, Scores
images, labels = np.load(sys.argv[1]).values()
order = np.random.default_rng(0).permutation(len(labels))
images, correct = 1.0 * images[order].reshape(len(order), -1), np.eye(10)[labels[order]]
class Mnist(Environment):
    problem = Problem(Arms(10), 784, "utility")
    def draw(self, start, count, rng):
        return Rounds(images[start : start + count]), Scores(correct[start : start + count])
dbtorch.run(Mnist(), "thompson", 40)
print(dbtorch.run(Mnist(), "thompson", len(labels)).seconds)
"""

rng = np.random.default_rng(0)


def sparring_seconds(rounds: int = 10_000) -> float:
    """For one round of two Vowpal Wabbit learners that spar on linear10."""
    from vowpalwabbit import Workspace

    learners = Workspace(SQUARECB), Workspace(SQUARECB)
    seen, truth = dbtorch.make_env("linear10").draw(0, rounds, rng)
    noise, actions = rng.random((rounds, 3)), [f"|a arm{arm}" for arm in range(10)]
    began = time.perf_counter()
    for t, context in enumerate(seen.contexts):
        lines = ["shared |c " + " ".join(f"x{i}:{x:.4f}" for i, x in enumerate(context)), *actions]
        chances = np.array([learner.predict(lines) for learner in learners])
        picks = (chances.cumsum(1)[:, :-1] < noise[t, :2, None]).sum(1)
        won = truth.outcomes(np.array([t]), picks[:1], picks[1:], noise[t, 2:])[0]
        for side, cost in enumerate((1 - 2 * won, 2 * won - 1)):
            labelled, arm = lines.copy(), picks[side]
            labelled[1 + arm] = f"0:{cost}:{chances[side, arm]} {actions[arm]}"
            learners[side].learn(labelled)
    return (time.perf_counter() - began) / rounds


def whole_runs() -> Rows:
    if not find_spec("vowpalwabbit"):
        print("Whole runs need Vowpal Wabbit: pip install '.[bench]'")
        return
    for learner in ("double_monster", "thompson", "planner"):
        turns = [
            (dbtorch.run("linear10", learner, 10**6).seconds / 10**6, sparring_seconds())
            for _ in range(3)
        ]
        ours, peer = np.min(turns, 0)
        yield f"`{learner}`, a round of 1,000,000 on linear10, against Vowpal Wabbit", ours, peer


def square() -> Rows:
    def round_seconds(learner: Any) -> float:
        dbtorch.run("square", learner, 100)
        return (
            np.mean([dbtorch.run("square", learner, 2000, seed).seconds for seed in range(3)])
            / 2000
        )

    ours = round_seconds(dbtorch.make_learner("double_monster", model="mlp"))
    yield "a round of `+exp=square`, against `neuraldb_ucb`", ours, round_seconds("neuraldb_ucb")


def bare_fit(net: torch.nn.Module, duels: Duels, batch: int, passes: int) -> None:
    """The gradient steps alone, on the seven eighths of the duels that a fit doesn't hold out."""
    kept = duels[: len(duels) * 7 // 8]
    contexts, outcome = (
        torch.tensor(x, dtype=torch.float32) for x in (kept.contexts, kept.outcome)
    )
    sides = torch.tensor(np.stack([kept.first, kept.second], 1))
    optimizer = torch.optim.AdamW(net.train().parameters(), 0.003, weight_decay=0.1, fused=True)
    for _ in range(passes):
        for rows in torch.randperm(len(kept)).split(batch):
            first, second = net(contexts[rows]).gather(1, sides[rows]).unbind(1)
            loss = torch.nn.functional.binary_cross_entropy_with_logits(
                first - second, outcome[rows]
            )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()


def network_fits() -> Rows:
    for model, shape, count, batch, passes in (
        ("mlp", (10,), 16_384, 256, 30),
        ("cnn", (1, 28, 28), 2048, 64, 10),
    ):
        contexts, first = rng.normal(size=(count, *shape)), rng.integers(10, size=count)
        outcome = 1.0 * (
            rng.logistic(size=count) < contexts.reshape(count, -1)[:, 0] * (first - 4.5)
        )
        duels = Duels(contexts, first, (first + rng.integers(1, 10, count)) % 10, outcome)
        trainer = {"max_epochs": passes, "batch_size": batch}
        learner: Any = dbtorch.make_learner("thompson", model=model, trainer=trainer)
        learner.start(Problem(Arms(10), head="utility", contexts=contexts), count, 0)
        ours, peer = in_turns(
            partial(learner.oracle.fit, duels),
            partial(bare_fit, copy.deepcopy(learner.oracle.net), duels, batch, passes),
        )
        assert len(learner.oracle.history) == passes
        yield f"a fit of `{model}`, against its gradient steps in a bare torch loop", ours, peer


def wide_contexts() -> Rows:
    if not (data := os.environ.get("DBTORCH_DATA")):
        print("Wide contexts need DBTORCH_DATA, the folder of public data.")
        return
    root = Path(__file__).parents[1]
    line = [sys.executable, "-c", MNIST_RUN, str(Path(data, "labels", "mnist_5k.npz").absolute())]
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", FIRST_RELEASE], cwd=root)
        subprocess.run(["tar", "x", "-C", folder], input=archive, check=True)
        ours, peer = (float(subprocess.check_output(line, cwd=tree)) for tree in (root, folder))
    yield "`thompson` with `linear`, a round of MNIST, against 0.1.0", ours / 5000, peer / 5000
