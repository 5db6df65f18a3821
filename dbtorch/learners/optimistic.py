"""Optimism in the face of the oracle's uncertainty."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from dbtorch.config.options import Positive
from dbtorch.core.actions import ContinuousActions
from dbtorch.core.duels import Rounds
from dbtorch.learners.greedy import uniform_pairs
from dbtorch.learners.oracle_learner import OracleLearner, pairs_from
from dbtorch.solvers.distributions import Pairs, PointPairs

ASCENT_STEPS = 40


@dataclass
class Optimistic(OracleLearner):
    """Plays the predicted best action against the one whose lead over it could be largest.

    Args:
        beta: How many posterior standard deviations are added to a predicted lead. A larger one
            explores more. None picks by the action set.
    """

    beta: Positive | None = None

    needs_order: ClassVar[bool] = True
    needs_posterior: ClassVar[bool] = True

    def choose(self, rounds: Rounds, rng: np.random.Generator) -> Pairs:
        if not self.oracle.is_fitted:
            return uniform_pairs(self.problem.actions, rounds)
        points_for = partial(self._widest_pair, rng=rng)
        return pairs_from(self.problem.actions, rounds, self._challenge_leader, points_for)

    def _challenge_leader(self, rounds: Rounds) -> np.ndarray:
        """The pair of x, with the highest utility, and y, with the most u_y - u_x + beta sd.

        sd is that of u_y - u_x. The result is [B, K, K], with either order equally likely.
        """
        # Changing contexts or candidates vary the pairs anyway, so less optimism is needed.
        beta = self.beta or (1.3 if self.problem.is_featureless else 0.9)
        scores = self.scores(self.outputs(rounds)[:, None], rounds)[:, 0]
        variances = self._head.logit_variances(self._explorable, rounds)
        rows, leader = np.arange(len(rounds)), scores.argmax(1)
        challenger = (scores + beta * np.sqrt(variances[rows, leader])).argmax(1)
        table = np.zeros_like(variances)
        table[rows, leader, challenger] = 0.5
        return table + table.mT

    def _widest_pair(
        self, actions: ContinuousActions, rounds: Rounds, rng: np.random.Generator
    ) -> Pairs:
        """Ascend <theta, a + b> + beta sd(<theta, a - b>) from a random direction a - b."""
        beta, theta = self.beta or 2.5, self.outputs(rounds)
        covariance = self._explorable.covariance(rounds)
        z = rng.standard_normal(theta.shape)
        for _ in range(ASCENT_STEPS):
            pull = np.einsum("bij,bj->bi", covariance, z)
            pull *= beta / np.sqrt(np.maximum(np.vecdot(z, pull), 1e-300))[:, None]
            first, second = actions.best(theta + pull), actions.best(theta - pull)
            z = first - second
        return PointPairs(first[:, None], second[:, None])
