"""The contract that every environment keeps."""

import copy
import math

import numpy as np

from dbtorch.config.options import Count, checked
from dbtorch.core.actions import ActionSet, Arms, Problem
from dbtorch.core.arrays import check_array
from dbtorch.core.duels import Rounds
from dbtorch.envs import make_env
from dbtorch.envs.base import Environment
from dbtorch.envs.truth import Truth
from dbtorch.learners.greedy import uniform_pairs
from dbtorch.regret import RegretMeter
from dbtorch.testing.expectations import (
    checking,
    expect,
    expect_metrics,
    same,
)

ROUNDS = 23
# Answering one duel at this many evenly spaced noise values gives its mean outcome.
NOISE = (np.arange(200) + 0.5) / 200

Drawn = tuple[Rounds, Truth]


def check_env(env: Environment | str) -> None:
    """Check that an environment behaves as a run expects. It returns nothing if so.

    Its rounds and truth must be finite and shaped as its `problem` promises, depend on the seed
    and on nothing else, and not change with the batch size. Duels must be won at the rates that
    regret assumes, and any `policies`, `hypotheses` and `evaluate` must be valid.

    Args:
        env: An instance of your `Environment`, or a built-in one's name.

    Raises:
        DbtorchError: At the first fault, with what is wrong and how to mend it.
    """
    env = make_env(env) if isinstance(env, str) else env
    expect(
        isinstance(env, Environment),
        f"check_env takes an instance of dbtorch.envs.Environment, not {env!r}.",
    )
    stages = {
        "its problem": _check_problem,
        "its rounds": _check_rounds,
        "seeding": _check_seeding,
        "batching": _check_batching,
        "its outcomes": _check_outcomes,
        "its policies and evaluation": _check_extras,
    }
    for stage, check in stages.items():
        with checking(type(env).__name__, stage):
            check(env)


def _begin(env: Environment) -> tuple[int, np.random.Generator]:
    """Start a run: how many rounds to look at, and the generator to draw them from."""
    setup, rng = np.random.default_rng(0).spawn(2)
    env.reset(setup)
    return min(ROUNDS, int(env.default_horizon)), rng


def _draw(env: Environment, start: int, count: int, rng: np.random.Generator) -> Drawn:
    batch = env.draw(start, count, rng)
    expect(
        isinstance(batch, tuple)
        and len(batch) == 2
        and isinstance(batch[0], Rounds)
        and isinstance(batch[1], Truth),
        "`draw` must return Rounds and a truth: Matrices, Utilities, Scores or Embeddings.",
    )
    rounds, truth = batch
    expect(len(rounds) == count, f"`draw` was asked for {count} rounds, and gave {len(rounds)}.")
    rounds.check(env.problem)
    truth.check(env.problem, count)
    return batch


def _first_batch(env: Environment) -> Drawn:
    return _draw(env, 0, *_begin(env))


def _rows(problem: Problem, batch: Drawn) -> list[tuple[Rounds, np.ndarray]]:
    """Each round, with what each action gains in it against uniform play."""
    rounds, truth = batch
    means = problem.actions.uniform(rounds)[:, None]
    gains = truth.advantages(problem, rounds, slice(0, len(rounds)), means)
    return copy.deepcopy([(rounds[row : row + 1], gains[row]) for row in range(len(rounds))])


def _check_problem(env: Environment) -> None:
    expect(
        isinstance(getattr(env, "problem", None), Problem),
        "Set `self.problem = Problem(actions, context_dim)` in `__init__`.",
    )
    problem = env.problem
    expect(
        isinstance(problem.actions, ActionSet),
        f"The actions must be Arms, Candidates, Ball or Box, not {problem.actions!r}.",
    )
    heads = tuple(dict.fromkeys(("pairwise", "utility", *problem.actions.heads)))
    expect(problem.head in heads, f"The head must be one of {heads}, not {problem.head!r}.")
    checked(env.default_horizon, Count, "default_horizon")
    if isinstance(problem.hypotheses, np.ndarray):
        count = problem.actions.play_size
        outputs = problem.actions.dim or (
            math.comb(count, 2) if problem.head == "pairwise" else count
        )
        shape = (len(problem.hypotheses), outputs, problem.context_dim + 1)
        check_array(problem.hypotheses, shape, "the hypotheses")


def _check_rounds(env: Environment) -> None:
    count, rng = _begin(env)
    _draw(env, 0, count, rng)
    _draw(env, int(env.default_horizon) - 1, 1, rng)


def _check_seeding(env: Environment) -> None:
    count, rng = _begin(env)
    first, again = (_rows(env.problem, _draw(env, 0, count, copy.deepcopy(rng))) for _ in range(2))
    expect(
        same(first, again),
        "The same `start` and generator gave different rounds, so a run could not resume. Draw "
        "only from `rng`, and keep no position of your own: use `start`.",
    )
    expect(
        same(first, _rows(env.problem, _first_batch(env))),
        "Two runs with one seed differ. `reset` must draw only from its `rng`, and not build on "
        "the last run's state.",
    )


def _check_batching(env: Environment) -> None:
    whole = _rows(env.problem, _first_batch(env))
    count, rng = _begin(env)
    singly = [_rows(env.problem, _draw(env, start, 1, rng))[0] for start in range(count)]
    expect(
        same(whole, singly),
        "Rounds drawn one at a time differ from those drawn together. Call `rng` once in `draw`, "
        "with `count` as the leading size, and count rounds from `start`.",
    )


def _check_outcomes(env: Environment) -> None:
    rounds, truth = _first_batch(env)
    actions, size, rng = env.problem.actions, len(rounds), np.random.default_rng(0)
    first, second = uniform_pairs(actions, rounds).sample(rng)
    rows = np.arange(size).repeat(len(NOISE))
    outcomes = truth.answer(rounds, rows, first[rows], second[rows], np.tile(NOISE, size))
    check_array(outcomes, rows.shape, "the outcomes")
    expect(np.isin(outcomes, (0, 0.5, 1)).all(), "An outcome must be 1, 0 or 1/2.")
    if isinstance(actions, Arms):
        against_second = np.eye(actions.count)[second, None]
        gains = truth.advantages(env.problem, rounds, slice(0, size), against_second)
        margins = 2 * outcomes.reshape(size, -1).mean(1) - 1
        expect(
            np.allclose(margins, gains[np.arange(size), 0, first], atol=0.02),
            "Duels are won at other rates than regret assumes. `advantages` must be 2 P - 1, and "
            "a pair's chance of a tie at most 1 - |M|.",
        )


def _check_extras(env: Environment) -> None:
    rounds, _ = _first_batch(env)
    RegretMeter(env.problem, 1, env.policies)  # refuses policies that a run would refuse
    for number, policy in enumerate(env.policies):
        play = np.asarray(policy(rounds.contexts), dtype=float)
        env.problem.actions.check_play(play, Rounds(rounds.contexts), f"what policy {number} gives")
    expect_metrics(env.evaluate(env.problem.actions.uniform), "`evaluate`")
