"""Newton's method for a logistic regression with a normal prior."""

from collections.abc import Callable

import numpy as np
import scipy  # whose packages load on first use

from dbtorch.stats.likelihoods import LOGISTIC

MAX_STEPS = 100


def damped_step(
    loss: Callable[[np.ndarray], float], point: np.ndarray, step: np.ndarray, trusted: float = 0
) -> np.ndarray:
    """`point - step`, [P], with the step halved until the loss doesn't rise.

    A long step may overshoot into the flat tails of the loss. One whose entries are all within
    `trusted` is taken untested.
    """
    if np.abs(step).max() > trusted:
        now = loss(point)
        while np.abs(step).max() > trusted and loss(point - step) > now:
            step = step / 2
    return point - step


def logistic_mode(
    design: np.ndarray, outcome: np.ndarray, weight: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """The most probable weights for `design` [n, M], under a standard normal prior.

    Returns them [M], Cholesky's factor of the Hessian there, and the penalised loss.
    """

    def loss(weights: np.ndarray) -> float:
        return float(weight @ LOGISTIC.losses(design @ weights, outcome) + weights @ weights / 2)

    weights = min(start, np.zeros_like(start), key=loss)
    for _ in range(MAX_STEPS):
        slopes, curvatures = LOGISTIC.weighted(design @ weights, outcome, weight)
        gradient, now = design.T @ slopes + weights, loss(weights)
        root = np.linalg.cholesky((design.T * curvatures) @ design + np.eye(len(weights)))
        step = scipy.linalg.cho_solve((root, True), gradient, check_finite=False)
        if gradient @ step < 1e-9 * (1 + now):
            break
        weights = damped_step(loss, weights, step)
    return weights, root, now
