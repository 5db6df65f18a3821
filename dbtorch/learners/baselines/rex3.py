"""Relative exponential weights (Gajane, Urvoy and Clérot, 2015)."""

import math
from dataclasses import dataclass

import numpy as np

from dbtorch.config.options import OpenFraction
from dbtorch.core.actions import Problem
from dbtorch.core.duels import Duels, Rounds
from dbtorch.learners.baselines.rival import Rival, among_available, each_duel, greedy, softmax
from dbtorch.solvers.distributions import IndependentPairs


@dataclass
class REX3(Rival):
    """Both arms come from one set of weights. The winner's goes up, and the loser's down.

    `gamma` is the rate of exploring and of learning. None sets it from the horizon.
    """

    gamma: OpenFraction | None = None

    learned = ("log_weights",)

    def start(self, problem: Problem, horizon: int, seed: int) -> None:
        super().start(problem, horizon, seed)
        best_gain = horizon / 2  # the paper's guess at G_max
        tuned = math.sqrt(self.count * math.log(self.count) / (math.e * best_gain))
        self.rate = self.gamma or min(0.5, tuned)
        self.log_weights = np.zeros(self.count)

    def _probabilities(self) -> np.ndarray:
        return (1 - self.rate) * softmax(self.log_weights) + self.rate / self.count

    def choose(self, rounds: Rounds, rng: np.random.Generator) -> IndependentPairs:
        play = among_available(self._probabilities()[None], rounds)
        return IndependentPairs(play, play)

    def learn(self, duels: Duels) -> None:
        # The whole batch was drawn from one distribution, which gives its importance weights.
        steps = self.rate / (2 * self.count * self._probabilities())
        for first, second, outcome in each_duel(duels):
            if first != second:
                self.log_weights[first] += (2 * outcome - 1) * steps[first]
                self.log_weights[second] -= (2 * outcome - 1) * steps[second]

    def recommend(self, rounds: Rounds) -> np.ndarray:
        return greedy(self.log_weights, rounds)
