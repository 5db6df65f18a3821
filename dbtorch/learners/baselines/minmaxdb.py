"""MinMaxDB (Saha and Krishnamurthy, 2022)."""

import math
from dataclasses import dataclass

import numpy as np

from dbtorch.config.options import Positive
from dbtorch.core.actions import Problem
from dbtorch.core.duels import Duels, Rounds
from dbtorch.core.prediction import Estimates
from dbtorch.learners.baselines.linear import LinearRival
from dbtorch.learners.baselines.minmaxdb_solver import smoothed_equilibria
from dbtorch.oracles.heads import HEADS
from dbtorch.solvers.arms import equilibrium
from dbtorch.solvers.distributions import IndependentPairs


@dataclass
class MinMaxDB(LinearRival):
    """Both actions come from a smoothed equilibrium of an online oracle's predicted matrix.

    A larger gamma explores less. Unless `gamma` fixes it, it is `gamma_scale` sqrt(K t / P) in
    round t, for an oracle with P weights. `ridge` is the oracle's initial curvature.
    """

    gamma: Positive | None = None
    gamma_scale: Positive = 30.0
    ridge: Positive = 0.25

    def start(self, problem: Problem, horizon: int, seed: int) -> None:
        super().start(problem, horizon, seed)
        cycles = problem.head in problem.actions.heads and not HEADS[problem.head].is_ordered
        head = problem.head if cycles else self.ordered_head
        self.regressor = self.regressor_for(head, self.ridge, "square")

    def _matrices(self, rounds: Rounds) -> np.ndarray:
        """The predicted preferences M = 2 P - 1: [B, K, K]."""
        return self.regressor.head.matrices(self.predict(rounds))

    def choose(self, rounds: Rounds, rng: np.random.Generator) -> IndependentPairs:
        matrices = self._matrices(rounds)
        count, t = matrices.shape[1], self.regressor.seen + 1
        weights = max(self.regressor.weights.size, 1)
        gamma = self.gamma or self.gamma_scale * math.sqrt(count * t / weights)
        play = smoothed_equilibria(matrices, gamma, rounds.mask(count))
        return IndependentPairs(play, play)

    def learn(self, duels: Duels) -> None:
        self.regressor.learn(self.scaler.absorb(duels.contexts), duels)

    def estimates(self, rounds: Rounds) -> Estimates:
        if self.regressor.head.is_ordered:
            return super().estimates(rounds)
        logits = self.regressor.head.logits(self.predict(rounds), rounds)
        return Estimates(logits, None, None)

    def recommend(self, rounds: Rounds) -> np.ndarray:
        if not self.regressor.head.is_ordered:
            return equilibrium(self._matrices(rounds), rounds.available)
        return super().recommend(rounds)
