"""Interleaved Filter 2 (Yue, Broder, Kleinberg and Joachims, 2012)."""

from dataclasses import dataclass

import numpy as np

from dbtorch.config.options import OpenFraction, Positive
from dbtorch.core.actions import Problem
from dbtorch.core.duels import Rounds
from dbtorch.learners.baselines.elimination import Eliminator, radius
from dbtorch.learners.baselines.rival import greedy
from dbtorch.solvers.distributions import ChosenPairs


@dataclass
class InterleavedFilter(Eliminator):
    """An incumbent meets every other arm in turn, until it has beaten them all or is replaced.

    Intervals reach `width` sqrt(log(1 / delta) / n) each way. `delta` defaults to 1 / (T K^2).
    """

    width: Positive = 0.5
    delta: OpenFraction | None = None

    learned = ("active", "duels", "incumbent", "won", "met", "sweeps")

    def start(self, problem: Problem, horizon: int, seed: int) -> None:
        super().start(problem, horizon, seed)
        self._make_incumbent(int(np.random.default_rng(seed).integers(self.count)))

    def _make_incumbent(self, arm: int) -> None:
        self.incumbent = arm
        # The incumbent's wins and duels against each arm, and how often it has met them all.
        self.won, self.met, self.sweeps = np.zeros(self.count), np.zeros(self.count), 0

    def _challengers(self) -> np.ndarray:
        arms = np.flatnonzero(self.active)
        return arms if len(arms) == 1 else arms[arms != self.incumbent]

    def choose(self, rounds: Rounds, rng: np.random.Generator) -> ChosenPairs:
        """The rounds of a batch take the challengers in turn, the least played first."""
        self.require_all_arms(rounds)
        challengers = self._challengers()
        queue = challengers[self.met[challengers].argsort(kind="stable")]
        second = queue[np.arange(len(rounds)) % len(queue)]
        return ChosenPairs(np.full(len(rounds), self.incumbent), second, self.count, exact=True)

    def record(self, first: int, second: int, outcome: float) -> None:
        if second == self.incumbent:
            first, second, outcome = second, first, 1 - outcome
        if first != self.incumbent or first == second:
            return
        self.won[second] += outcome
        self.met[second] += 1
        challengers = self._challengers()
        if (sweeps := int(self.met[challengers].min())) > self.sweeps:
            self.sweeps = sweeps
            self._filter(challengers)

    def _filter(self, challengers: np.ndarray) -> None:
        met = self.met[challengers]
        leads = self.won[challengers] / met - 0.5
        radii = radius(self.width, self.delta or 1 / (self.horizon * self.count**2), met)
        self.active[challengers[leads > radii]] = False
        if (leads < -radii).any():
            # Pruning: an arm that trails the beaten incumbent goes with it.
            self.active[challengers[leads > 0]] = self.active[self.incumbent] = False
            self._make_incumbent(int(challengers[(leads + radii).argmin()]))

    def recommend(self, rounds: Rounds) -> np.ndarray:
        return greedy(1.0 * self.active + (np.arange(self.count) == self.incumbent), rounds)
