"""Dueling EXP3.S, for preferences that change (Saha and Gupta, 2022)."""

import math
from dataclasses import dataclass

import numpy as np

from dbtorch.config.options import Count, Positive
from dbtorch.core.actions import Problem
from dbtorch.core.duels import Duels, Rounds
from dbtorch.learners.baselines.rival import Rival, among_available, each_duel, greedy
from dbtorch.solvers.distributions import IndependentPairs


@dataclass
class DEX3S(Rival):
    """Two copies of EXP3.S each choose one side. Every arm keeps some weight, so it can recover.

    `switches` is the paper's S: how many stretches with different best arms to expect.
    `rate_scale` multiplies its learning rate eta, and `share_scale` its sharing rate alpha.
    """

    switches: Count = 1
    rate_scale: Positive = 4.0
    share_scale: Positive = 0.01

    learned = ("weights",)

    def start(self, problem: Problem, horizon: int, seed: int) -> None:
        super().start(problem, horizon, seed)
        self.beta = math.sqrt(self.switches / (self.count * horizon))
        # The cap keeps gamma at most 1/2 on short horizons.
        self.eta = min(self.rate_scale * self.beta, 1 / (4 * self.count))
        self.gamma = 2 * self.eta * self.count
        self.alpha = self.share_scale / horizon
        self.weights = np.full((2, self.count), 1 / self.count)  # a row for each side, summing to 1

    def _probabilities(self) -> np.ndarray:
        return (1 - self.gamma) * self.weights + self.gamma / self.count

    def choose(self, rounds: Rounds, rng: np.random.Generator) -> IndependentPairs:
        play = self._probabilities()
        return IndependentPairs(
            among_available(play[:1], rounds), among_available(play[1:], rounds)
        )

    def learn(self, duels: Duels) -> None:
        # The whole batch was drawn from one distribution, which gives its importance weights.
        steps = self.eta / self._probabilities()
        for first, second, outcome in each_duel(duels):
            gains = np.full((2, self.count), self.beta)
            gains[0, first] += outcome
            gains[1, second] += 1 - outcome
            weights = self.weights * np.exp(steps * gains) + math.e * self.alpha
            self.weights = weights / weights.sum(1, keepdims=True)

    def recommend(self, rounds: Rounds) -> np.ndarray:
        return greedy(self.weights.sum(0), rounds)
