"""A bandit loop that inspects every answer of the learner, and keeps a record of its play."""

import copy
import numbers
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dbtorch.core.actions import TOLERANCE, FiniteActions, Problem
from dbtorch.core.arrays import check_array
from dbtorch.core.duels import Duels, Rounds
from dbtorch.learners.base import Learner
from dbtorch.solvers.distributions import Pair, Pairs
from dbtorch.testing.expectations import expect

# Rows of the script [n], and the actions chosen in them -> outcomes [n].
Judge = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


@dataclass
class Script:
    """The rounds of a whole run, and who wins their duels."""

    problem: Problem
    rounds: Rounds
    judge: Judge


@dataclass
class Step:
    """One batch of a run: the mean of the learner's distribution, and the duels played."""

    mean: np.ndarray
    duels: Duels


class CheckedRun:
    """Starts `learner` on `script`. Each step's generator is seeded by the round's number."""

    def __init__(self, learner: Learner, script: Script) -> None:
        learner.start(script.problem, len(script.rounds), 0)
        expect(
            getattr(learner, "problem", None) is script.problem,
            "`start` must call super().start(problem, horizon, seed).",
        )
        self.learner, self.script = learner, script
        self.played = 0

    def play_to(self, stop: int) -> list[Step]:
        steps = []
        while self.played < stop:
            rows = np.arange(self.played, min(self.played + self.refit_if_due(), stop))
            rounds = self.script.rounds[rows]
            mean, pair = self.choose(rounds)
            duels = rounds.duels(*pair, outcome=self.script.judge(rows, *pair))
            steps.append(Step(mean, duels))
            self.learner.learn(copy.deepcopy(duels))  # to protect the record
            self.played += len(rows)
        return steps

    def refit_if_due(self) -> int:
        """Refit the learner if it asks to be, and give the number of rounds it may choose now."""
        if self.learner.rounds_until_update() == 0:
            self.learner.refit()
        allowed = self.learner.rounds_until_update()
        expect(
            isinstance(allowed, numbers.Integral) and allowed > 0,
            f"`rounds_until_update` gave {allowed!r}. It must be a whole number, and above 0 "
            "once `refit` has run.",
        )
        return allowed

    def choose(self, rounds: Rounds) -> tuple[np.ndarray, Pair]:
        """The mean of the learner's distribution, and a draw from it."""
        problem, rng = self.script.problem, np.random.default_rng(self.played)
        pairs = self.learner.choose(rounds, rng)
        expect(
            isinstance(pairs, Pairs),
            f"`choose` returned {type(pairs).__name__}, not Pairs such as ChosenPairs.",
        )
        problem.actions.check_play(pairs.mean(), rounds, "the distribution that `choose` gives")
        pair = pairs.sample(rng)
        if isinstance(problem.actions, FiniteActions):
            _expect_draw_from_table(pairs, pair, problem.actions.count)
        else:
            for points in pair:
                problem.actions.check_play(points, rounds, "the pairs drawn")
        return pairs.mean().copy(), pair

    def recommend(self, rounds: Rounds) -> np.ndarray:
        play = self.learner.recommend(rounds)
        self.script.problem.actions.check_play(play, rounds, "what `recommend` gives")
        return play.copy()


def _expect_draw_from_table(pairs: Pairs, pair: Pair, count: int) -> None:
    table, size = pairs.table(), len(pairs.mean())
    check_array(table, (size, count, count), "the table of pairs")
    expect(table.min() >= 0, "There is a negative probability in the table of pairs.")
    marginals = (table.sum(1) + table.sum(2)) / 2
    expect(
        np.allclose(marginals, pairs.mean(), atol=TOLERANCE),
        "The table of pairs doesn't match its mean. Each side's probabilities must sum to 1.",
    )
    for side in pair:
        check_array(side, (size,), "the actions drawn")
        expect(side.dtype.kind in "iu", f"Actions must be integer indices, not {side.dtype}.")
    expect(table[np.arange(size), *pair].all(), "A pair was drawn whose probability is 0.")
