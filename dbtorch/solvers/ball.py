"""The exact solution of Double-Monster-Inf's program (see `candidates`) on a ball with d >= 2."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from dbtorch.core.actions import Ball
from dbtorch.solvers.arms_kernel import compiled
from dbtorch.solvers.candidates import RIDGE_FLOOR, certified
from dbtorch.solvers.distributions import Pair, Pairs


@dataclass
class BallPairs(Pairs):
    """With probability x play (e, -e). Otherwise play alpha e +- sqrt(1 - alpha^2) w.

    Here w is uniform among the unit vectors orthogonal to e, and the ball has radius 1.
    """

    ball: Ball
    e: np.ndarray  # [B, d]
    x: np.ndarray  # [B]
    alpha: np.ndarray  # [B]

    def sample(self, rng: np.random.Generator) -> Pair:
        normal = rng.standard_normal((len(self.e), self.ball.dim + 1))
        along = np.vecdot(normal[:, 1:], self.e)[:, None]
        w = normal[:, 1:] - along * self.e
        alpha = self.alpha[:, None]
        w *= np.sqrt((1 - alpha**2) / np.vecdot(w, w)[:, None])
        opposed = (ndtr(normal[:, 0]) < self.x)[:, None]
        # `along` is independent of w, so its sign is a free coin for the order.
        half = self.ball.radius * np.where(opposed, np.copysign(1, along) * self.e, w)
        middle = self.ball.centre + np.where(opposed, 0, self.ball.radius * alpha) * self.e
        return middle + half, middle - half

    def mean(self) -> np.ndarray:
        return self.ball.centre + (self.ball.radius * (1 - self.x) * self.alpha)[:, None] * self.e


def solve(ball: Ball, theta: np.ndarray, gamma: float, ridge: float) -> tuple[BallPairs, float]:
    """The optimal distribution for theta [B, d], and its worst certificate."""
    d, ridge = ball.dim, max(ridge / ball.radius**2, RIDGE_FLOOR)
    norm = np.sqrt(np.vecdot(theta, theta))
    e = np.where(norm[:, None] > 0, theta / np.maximum(norm, 1e-300)[:, None], np.eye(1, d))
    g = np.maximum(gamma * ball.radius * norm, 1e-9)
    x, alpha = _bisect(g, d, ridge)

    # H has the eigenvalue h1 along e and h2 across it. The pairs with the most f are (e, -e),
    # or symmetric about e with a midpoint of length rho.
    y = (1 - x) * (1 - alpha**2)
    h1, h2 = 4 * x + ridge, 4 * y / (d - 1) + ridge
    rho = np.minimum(1, g * h2 / 8)
    most = np.maximum(4 / h1, g * rho + 4 * (1 - rho**2) / h2)
    mean = g * (1 - x) * alpha + 4 * x / h1 + 4 * y / h2
    return BallPairs(ball, e, x, alpha), certified(most - mean, 0.05 * d, gamma)


@compiled
def _bisect(g: np.ndarray, d: int, ridge: float) -> tuple[np.ndarray, np.ndarray]:
    """x and alpha [B], where the mass y across e that optimality asks for is what is left."""
    x, alpha = np.empty(len(g)), np.zeros(len(g))
    width = np.minimum(1, g * (1 / (d - 1) + ridge / 4) / 2)
    for _ in range(52):
        for b in range(len(g)):
            width[b] /= 2
            trial = alpha[b] + width[b]
            share = 2 * trial / g[b]
            x[b] = max(0.0, share / (1 + trial**2) - ridge / 4)
            y = (d - 1) * max(0.0, share - ridge / 4)
            alpha[b] = trial if y < (1 - x[b]) * (1 - trial**2) else alpha[b]
    return x, alpha
