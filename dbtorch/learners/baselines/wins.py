"""Rivals that count wins between each pair of arms."""

import math

import numpy as np
from scipy.special import digamma, polygamma

from dbtorch.core import compiling
from dbtorch.core.actions import Problem
from dbtorch.core.duels import Rounds
from dbtorch.core.prediction import Estimates
from dbtorch.learners.baselines.rival import Rival, greedy


class WinCounter(Rival):
    """`wins[i, j]` is how often i beat j, with half for a tie. `round` counts from 1."""

    def start(self, problem: Problem, horizon: int, seed: int) -> None:
        super().start(problem, horizon, seed)
        self.wins = np.zeros((self.count, self.count))
        self.round = 1

    def record(self, first: int, second: int, outcome: float) -> None:
        self.round += 1
        if first != second:
            self.wins[first, second] += outcome
            self.wins[second, first] += 1 - outcome

    def recommend(self, rounds: Rounds) -> np.ndarray:
        """The empirical Copeland winner: the arm that is ahead of the most others."""
        return greedy(rounds.mask(self.count) @ np.sign(self.wins - self.wins.T).T, rounds)

    def estimates(self, rounds: Rounds) -> Estimates:
        """The mean and deviation of each pair's logit, under a uniform prior on its win rate."""
        means, variances = digamma(1 + self.wins), polygamma(1, 1 + self.wins)
        logit_sd = np.sqrt(variances + variances.T) * (1 - np.eye(self.count))
        repeats = (len(rounds), 1, 1)
        return Estimates(np.tile(means - means.T, repeats), np.tile(logit_sd, repeats), None)


@compiling.compiled()
def upper_bounds(wins: np.ndarray, alpha: float, t: int) -> np.ndarray:
    """u_ij = w_ij / n_ij + sqrt(alpha log(t) / n_ij), with x / 0 = 1 and u_ii = 1/2: [K, K]."""
    bounds = np.full(wins.shape, 0.5)
    spread = alpha * math.log(t)
    for i in range(len(wins)):
        for j in range(i):
            duels = wins[i, j] + wins[j, i]
            if duels == 0:
                bounds[i, j] = bounds[j, i] = 2.0
            else:
                radius = math.sqrt(spread / duels)
                bounds[i, j] = wins[i, j] / duels + radius
                bounds[j, i] = wins[j, i] / duels + radius
    return bounds
