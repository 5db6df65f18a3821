"""Going on with a run of format 1, whose release guessed how to read a file with two readings.

The user now names the reading. The run kept no hash of its votes, so its checkpoints must show that
this is the reading that it had.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from dbtorch import storage
from dbtorch.loop import Simulation
from dbtorch.regret import RegretMeter
from dbtorch.storage import State
from dbtorch.storage.runs import StoredConfig

_VOTE_COLUMNS = ("first", "second", "winner", "loser", "first_score", "second_score", "weight")
_OPTIONS = {
    "battles": (*_VOTE_COLUMNS, "outcomes", "where", "higher_is_better"),
    "scores": ("arms", "id", "arm", "score", "lower_is_better"),
    "choices": ("lower_is_better",),
}
_REPLAYED_ROUNDS = 1000


def added_options(stored: StoredConfig, job: StoredConfig) -> State:
    """The options of reading that `job` sets and `stored` left to a guess, by their dotted keys."""
    names = _OPTIONS.get(stored.get("env.name"), ()) if stored.files is None else ()
    keys = (f"env.{name}" for name in names)
    return {k: job.get(k) for k in keys if stored.get(k) is None and job.get(k) is not None}


def latest(checkpoints: Iterable[tuple[int, State]]) -> tuple[int, State] | None:
    """The seed that tells the most: one in progress, which holds its duels, or a finished one."""
    begun = [
        (seed, saved)
        for seed, saved in checkpoints
        if "record" in saved or (saved and saved["simulation"]["played"])
    ]
    return max(begun, key=lambda one: "simulation" in one[1], default=None)


def leads_to(fresh: Simulation, saved: State) -> bool:
    """Whether `fresh`, on K arms and not yet played, has the data that the checkpoint was made on.

    Uniform play's regret depends on the data alone. It misses a reversal of symmetric data, such
    as any of two arms, so the stored duels are answered again, or else the first rounds replayed.
    """
    with storage.decoding("The checkpoint"):
        state = saved.get("simulation")
        curves = state["meter"]["curves"] if state else saved["record"]["curves"]
        if not _begin_alike(_uniform_regret(fresh), curves["uniform_regret"]):
            return False
        duels = state["learner"].get("buffer", {}).get("columns") if state else None
        if state and duels and (kept := duels["round"] >= state["chunk_start"]).any():
            fresh.restore(state)
            rows = duels["round"][kept] - fresh.chunk_start
            pairs = duels["first"][kept], duels["second"][kept]
            answers = fresh.truth.answer(fresh.rounds, rows, *pairs, fresh.noise[rows])
            return np.array_equal(answers, duels["outcome"][kept])
    for _ in fresh.play():
        if fresh.played >= min(_REPLAYED_ROUNDS, state["played"] if state else fresh.horizon):
            break
    return _begin_alike(fresh.meter.curves["regret"], curves["regret"])


def _uniform_regret(fresh: Simulation) -> list[float]:
    problem = fresh.env.problem
    meter = RegretMeter(problem, fresh.horizon, ())
    rows = slice(0, len(fresh.rounds))
    meter.add(fresh.rounds, fresh.truth, rows, problem.actions.uniform(fresh.rounds))
    return meter.curves["uniform_regret"]


def _begin_alike(one: Any, other: Any) -> bool:
    shared = min(len(one), len(other))
    return np.allclose(one[:shared], other[:shared], rtol=1e-6, atol=1e-9)
