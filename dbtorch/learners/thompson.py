"""Thompson sampling on an oracle that is refitted once an epoch."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dbtorch.config.options import Count, Positive
from dbtorch.core.actions import ContinuousActions, Problem
from dbtorch.core.duels import Rounds
from dbtorch.learners.greedy import uniform_pairs
from dbtorch.learners.oracle_learner import OracleLearner, once_per_context, pairs_from
from dbtorch.solvers.distributions import Pairs, PointPairs

# From so many arms on, a round's equilibria take about a tenth of a second.
SLOW_ARMS = 80


@dataclass
class Thompson(OracleLearner):
    """Each side plays the best action, or the equilibrium, of a posterior draw.

    An epoch has `draws` fixed pairs of draws, so the distribution played is known exactly.
    `width` multiplies the posterior's standard deviation.
    """

    width: Positive = 0.75
    draws: Count | None = None

    needs_posterior: ClassVar[bool] = True

    def start(self, problem: Problem, horizon: int, seed: int) -> None:
        super().start(problem, horizon, seed)
        warn_of_many_equilibria(self)

    def choose(self, rounds: Rounds, rng: np.random.Generator) -> Pairs:
        if not self.oracle.is_fitted:
            return uniform_pairs(self.problem.actions, rounds)
        return pairs_from(self.problem.actions, rounds, self._table, self._points)

    def posterior_draws(self, rounds: Rounds) -> np.ndarray:
        """[B, 2 S, O], where draw s meets draw S + s."""
        return self._explorable.draws(rounds, self.draws or draw_count(self), self.width)

    def _sides(self, rounds: Rounds) -> list[np.ndarray]:
        return sides_of(self, self.posterior_draws(rounds), rounds)

    def _points(self, actions: ContinuousActions, rounds: Rounds) -> Pairs:
        return PointPairs(*self._sides(rounds))

    def _table(self, rounds: Rounds) -> np.ndarray:
        return mixed_pairs(*self._sides(rounds))

    def distinct_table(self, rounds: Rounds) -> np.ndarray | None:
        if not self.oracle.is_fitted or not self._head.is_ordered:
            return None
        return once_per_context(self._top_two, rounds).table()

    def _top_two(self, rounds: Rounds) -> np.ndarray:
        """Two draws' best arms. Where those agree, a draw's second best is the challenger."""
        scores = self.scores(self.posterior_draws(rounds), rounds)
        size, draws, count = scores.shape
        best = scores.argmax(2)
        second_best = np.where(np.arange(count) == best[..., None], -np.inf, scores).argmax(2)
        opponent = np.roll(best, draws // 2, axis=1)
        challenger = np.where(opponent == best, second_best, opponent)
        table = np.zeros((size, count, count))
        np.add.at(table, (np.arange(size)[:, None], best, challenger), 1 / draws)
        return table


def warn_of_many_equilibria(learner: OracleLearner) -> None:
    if not learner._head.is_ordered and learner.problem.actions.play_size >= SLOW_ARMS:
        learner._warn_of_slow_rounds(
            "each draw's equilibrium", "learner=double_monster or model.head=utility"
        )


def draw_count(learner: OracleLearner) -> int:
    """Many where one solve serves all rounds, and few where each needs an equilibrium."""
    if learner.problem.is_featureless:
        return 512 if learner._head.is_ordered else 128
    return 32 if learner._head.is_ordered else 8


def sides_of(learner: OracleLearner, draws: np.ndarray, rounds: Rounds) -> list[np.ndarray]:
    """Each side's best play under its half of the `draws` [B, 2 S, O]: two of [B, S, K or d]."""
    return np.split(learner.best_response(draws, rounds), 2, axis=1)


def mixed_pairs(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The symmetric table [B, K, K] of S equally likely pairs of plays, each side's [B, S, K]."""
    table = left.mT @ right
    return (table + table.mT) / (2 * left.shape[1])
