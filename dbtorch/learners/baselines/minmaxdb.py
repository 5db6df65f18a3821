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
from dbtorch.oracles.online import OnlineRegressor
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
        if problem.actions.dim == 0 and problem.head == "pairwise":
            pairs = math.comb(self.count, 2)
            self.regressor = OnlineRegressor("pairwise", pairs, problem.context_dim + 1, self.ridge)
        else:
            self.regressor = self.utility_regressor(self.ridge, "square")

    def _matrices(self, rounds: Rounds) -> np.ndarray:
        """The predicted preferences M = 2 P - 1: [B, K, K]."""
        head = HEADS["pairwise"] if self.regressor.head == "pairwise" else HEADS["utility"]
        return head.matrices(self.predict(rounds), self.count)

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
        if self.regressor.head != "pairwise":
            return super().estimates(rounds)
        logits = HEADS["pairwise"].logits(self.predict(rounds), rounds, self.count)
        return Estimates(logits, None, None)

    def recommend(self, rounds: Rounds) -> np.ndarray:
        if self.regressor.head == "pairwise":
            return equilibrium(self._matrices(rounds), rounds.available)
        return super().recommend(rounds)
