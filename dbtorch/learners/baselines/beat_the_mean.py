"""Beat the Mean, in its online form (Yue and Joachims, 2011)."""

from dataclasses import dataclass

import numpy as np

from dbtorch.config.options import OpenFraction, Positive
from dbtorch.core.actions import Problem
from dbtorch.core.duels import Rounds
from dbtorch.learners.baselines.elimination import Eliminator, radius
from dbtorch.learners.baselines.rival import greedy
from dbtorch.solvers.distributions import IndependentPairs


@dataclass
class BeatTheMean(Eliminator):
    """Each arm meets random active arms, and the one that clearly wins least is dropped.

    Intervals reach `width` sqrt(log(1 / delta) / n) each way. `delta` defaults to 1 / (2 T K).
    """

    width: Positive = 0.25
    delta: OpenFraction | None = None

    learned = ("active", "duels", "won", "met")

    def start(self, problem: Problem, horizon: int, seed: int) -> None:
        super().start(problem, horizon, seed)
        # Kept for each opponent, so that duels with a dropped arm can be struck out.
        self.won, self.met = np.zeros((2, self.count, self.count))

    def choose(self, rounds: Rounds, rng: np.random.Generator) -> IndependentPairs:
        self.require_all_arms(rounds)
        met = self.met.sum(1)
        least_played = self.active & (met == met[self.active].min())
        left, right = (arms[None] / np.count_nonzero(arms) for arms in (least_played, self.active))
        return IndependentPairs(left.repeat(len(rounds), 0), right.repeat(len(rounds), 0))

    def record(self, first: int, second: int, outcome: float) -> None:
        self.won[first, second] += outcome
        self.met[first, second] += 1
        arms = np.flatnonzero(self.active)
        met = self.met.sum(1)[arms]
        if not (fewest := met.min()):
            return
        rates = self.won.sum(1)[arms] / met
        margin = radius(self.width, self.delta or 1 / (2 * self.horizon * self.count), fewest)
        if rates.min() + margin <= rates.max() - margin:
            worst = arms[rates.argmin()]
            self.active[worst] = False
            self.won[:, worst] = self.met[:, worst] = 0

    def recommend(self, rounds: Rounds) -> np.ndarray:
        met = self.met.sum(1)
        rates = np.divide(self.won.sum(1), met, out=np.full(self.count, 0.5), where=met > 0)
        return greedy(np.where(self.active, rates, -1), rounds)
