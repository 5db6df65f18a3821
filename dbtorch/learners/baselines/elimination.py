"""Rivals that eliminate arms until one is left, then name it and play it against itself."""

from abc import abstractmethod

import numpy as np

from dbtorch.core.actions import Problem
from dbtorch.core.duels import Duels
from dbtorch.learners.baselines.rival import Rival, each_duel


class Eliminator(Rival):
    """`active` marks the arms that are left, and `duels` counts those played to get there."""

    def start(self, problem: Problem, horizon: int, seed: int) -> None:
        super().start(problem, horizon, seed)
        self.active = np.ones(self.count, bool)
        self.duels = 0

    @property
    def stopped(self) -> bool:
        return np.count_nonzero(self.active) == 1

    @abstractmethod
    def record(self, first: int, second: int, outcome: float) -> None:
        """Take in a duel between active arms, and eliminate those that it settles."""

    def learn(self, duels: Duels) -> None:
        for first, second, outcome in each_duel(duels):
            if self.stopped:
                return
            self.duels += 1
            if self.active[first] and self.active[second]:
                self.record(first, second, outcome)

    def rounds_until_update(self) -> int:
        return self.horizon if self.stopped else 1

    def metrics(self) -> dict[str, float]:
        named = {"named_arm": int(self.active.argmax()), "duels_to_name": self.duels}
        return {"arms_left": int(self.active.sum()), **(named if self.stopped else {})}


def radius(width: float, delta: float, duels: np.ndarray) -> np.ndarray:
    """Half the confidence interval of a win rate over `duels` duels."""
    return width * np.sqrt(-np.log(delta) / duels)
