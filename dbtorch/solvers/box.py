"""The exact solution of Double-Monster-Inf's program (see `candidates`) on a box."""

from dataclasses import dataclass

import numpy as np

from dbtorch.core.actions import Box
from dbtorch.solvers.candidates import RIDGE_FLOOR, certified
from dbtorch.solvers.distributions import Pair, Pairs


@dataclass
class BoxPairs(Pairs):
    """Coordinates are independent: opposite ends with probability x_i, else both at `sign_i`."""

    box: Box
    sign: np.ndarray  # [B, d]
    x: np.ndarray  # [B, d]

    def sample(self, rng: np.random.Generator) -> Pair:
        uniform = rng.random(self.x.shape)
        first_agrees = uniform >= self.x / 2
        second_agrees = ~first_agrees | (uniform >= self.x)
        best = self.box.radius * self.sign
        return (
            self.box.centre + np.where(first_agrees, best, -best),
            self.box.centre + np.where(second_agrees, best, -best),
        )

    def mean(self) -> np.ndarray:
        return self.box.centre + self.box.radius * (1 - self.x) * self.sign


def solve(box: Box, theta: np.ndarray, gamma: float, ridge: float) -> tuple[BoxPairs, float]:
    """The optimal distribution for theta [B, d], and its worst certificate."""
    ridges = np.maximum(ridge / box.radius**2, RIDGE_FLOOR)
    g = np.maximum(gamma * box.radius * np.abs(theta), 1e-300)
    x = (1 / g - ridges / 4).clip(0, 1)
    h = 4 * x + ridges
    certificates = (np.maximum(g, 4 / h) - g * (1 - x) - 4 * x / h).sum(1)
    pairs = BoxPairs(box, np.where(theta < 0, -1.0, 1.0), x)
    return pairs, certified(certificates, 0.05 * box.dim, gamma)
