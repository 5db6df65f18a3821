"""The benchmarks of neural dueling bandits, whose reward isn't linear in the action."""

from abc import abstractmethod

import numpy as np

from dbtorch.config.options import Count, Seed
from dbtorch.core.actions import Candidates, Problem
from dbtorch.core.duels import Rounds
from dbtorch.envs.base import Environment
from dbtorch.envs.truth import Truth, Utilities


class HiddenDirection(Environment):
    """New candidates x each round, and no context. x and theta are uniform on [-1, 1]^dim."""

    def __init__(self, candidates: Count = 5, dim: Count = 5, seed: Seed = 0) -> None:
        self.problem = Problem(Candidates(dim, candidates), head="reward")
        self.candidates = candidates
        self.theta = np.random.default_rng(seed).uniform(-1, 1, dim)

    @abstractmethod
    def reward(self, projections: np.ndarray) -> np.ndarray:
        """The reward of candidates x, given their <x, theta>: [B, K] -> [B, K]."""

    def draw(self, start: int, count: int, rng: np.random.Generator) -> tuple[Rounds, Truth]:
        candidates = rng.uniform(-1, 1, (count, self.candidates, len(self.theta)))
        rounds = Rounds(np.empty((count, 0)), candidates)
        return rounds, Utilities(self.reward(candidates @ self.theta))


class SquareReward(HiddenDirection):
    """The reward is 10 <x, theta>^2."""

    def reward(self, projections: np.ndarray) -> np.ndarray:
        return 10 * projections**2


class CosineReward(HiddenDirection):
    """The reward is cos(3 <x, theta>)."""

    def reward(self, projections: np.ndarray) -> np.ndarray:
        return np.cos(3 * projections)
