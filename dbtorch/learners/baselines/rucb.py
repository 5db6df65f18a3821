"""Relative Upper Confidence Bound (Zoghi, Whiteson, Munos and de Rijke, 2014)."""

from dataclasses import dataclass

import numpy as np

from dbtorch.config.options import Positive
from dbtorch.core import compiling
from dbtorch.core.actions import Problem
from dbtorch.core.duels import Duels, Rounds
from dbtorch.learners.baselines.rival import each_duel
from dbtorch.learners.baselines.wins import WinCounter, upper_bounds
from dbtorch.solvers.distributions import PairTable

NOBODY = -1


@dataclass
class RUCB(WinCounter):
    """An arm that might beat all others meets the arm with the best chance of beating it."""

    alpha: Positive = 0.51

    learned = ("wins", "round", "favourite")

    def start(self, problem: Problem, horizon: int, seed: int) -> None:
        super().start(problem, horizon, seed)
        # The paper's set B: the arm that was last the only contender, while it is still one.
        self.favourite = NOBODY

    def choose(self, rounds: Rounds, rng: np.random.Generator) -> PairTable:
        bounds = upper_bounds(self.wins, self.alpha, self.round)
        return PairTable(_tables(bounds, rounds.mask(self.count), self.favourite))

    def learn(self, duels: Duels) -> None:
        for duel in each_duel(duels):
            bounds = upper_bounds(self.wins, self.alpha, self.round)
            self.favourite = _next_favourite(bounds, self.favourite)
            self.record(*duel)


@compiling.compiled()
def _contenders(bounds: np.ndarray, available: np.ndarray) -> np.ndarray:
    """The paper's set C: the arms that no other surely beats, [K] bool."""
    contenders = available.copy()
    for i in range(len(bounds)):
        for j in range(len(bounds)):
            if available[j] and bounds[i, j] < 0.5:
                contenders[i] = False
    return contenders


@compiling.compiled()
def _next_favourite(bounds: np.ndarray, favourite: int) -> int:
    contenders = _contenders(bounds, np.ones(len(bounds), np.bool_))
    if contenders.sum() == 1:
        return int(contenders.argmax())
    return favourite if favourite != NOBODY and contenders[favourite] else NOBODY


@compiling.compiled()
def _tables(bounds: np.ndarray, masks: np.ndarray, favourite: int) -> np.ndarray:
    """The chance of each champion and challenger, ties broken at random: [B, K, K]."""
    count = len(bounds)
    tables = np.zeros((len(masks), count, count))
    for table, available in zip(tables, masks):  # noqa: B905 (numba has no `strict`)
        contenders = _contenders(bounds, available)
        pool = contenders if contenders.any() else available.copy()
        size = pool.sum()
        favoured = favourite != NOBODY and contenders[favourite] and size > 1
        for champion in np.flatnonzero(pool):
            chance = 1 / size
            if favoured:
                chance = 0.5 if champion == favourite else 0.5 / (size - 1)
            # The champion meets itself only if no other arm's bound reaches 1/2.
            highest, tied = 0.5, 0
            for j in range(count):
                if available[j] and j != champion and bounds[j, champion] >= highest:
                    tied = tied + 1 if bounds[j, champion] == highest else 1
                    highest = bounds[j, champion]
            for j in range(count):
                if available[j] and j != champion and bounds[j, champion] == highest:
                    table[champion, j] = chance / tied
            if not tied:
                table[champion, champion] = chance
    return tables
