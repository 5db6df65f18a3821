"""An online regression oracle: a linear model that takes one Newton step for each duel."""

import math
from typing import Literal

import numpy as np

from dbtorch.core import compiling
from dbtorch.core.duels import Duels
from dbtorch.errors import DbtorchError
from dbtorch.oracles.heads import Head
from dbtorch.storage import State

Loss = Literal["square", "logistic"]

# The inverse curvature may take half a gigabyte.
MAX_NUMBERS = 2**26
CHUNK = 4096


class OnlineRegressor:
    """P(first wins) = sigmoid(logit), where a head's outputs are `weights @ features`.

    Each duel takes one Gauss-Newton step on its loss, with the curvature of all duels so far plus
    `ridge`. The square loss is 2 (P - outcome)^2, which has the logistic one's curvature at 1/2.
    """

    def __init__(
        self, head: Head, features: int, ridge: float = 1.0, loss: Loss = "square"
    ) -> None:
        outputs = head.layer_outputs
        # Outputs that no duel couples each have a small matrix of their own.
        blocks = outputs if head.exact_layout == "by_output" else 1
        size = outputs // blocks * features
        if blocks * size**2 > MAX_NUMBERS:
            raise DbtorchError(
                f"{outputs} outputs of {features} features are too many to update after every "
                "duel. Use a shorter context, or a learner with an offline oracle."
            )
        self.head, self.loss = head, loss
        self.weights = np.zeros((outputs, features))
        self.inverse = np.tile(np.eye(size) / ridge, (blocks, 1, 1))
        self.seen = 0
        # The sum of each step times the number of duels before it. `average` needs only this.
        self.lag = np.zeros((outputs, features))

    def learn(self, features: np.ndarray, duels: Duels) -> None:
        """Take a step for each duel in turn. `features` is [n, F]."""
        blocks, directions = self.head.coefficients(duels.first, duels.second)
        shape = self.inverse.shape[:2]
        _take_steps(
            self.weights.reshape(shape),
            self.lag.reshape(shape),
            self.inverse,
            blocks,
            directions,
            np.ascontiguousarray(features, float),
            np.ascontiguousarray(duels.outcome, float),
            self.seen,
            self.loss == "square",
        )
        self.seen += len(duels)

    def state(self) -> State:
        arrays = {"weights": self.weights, "inverse": self.inverse, "lag": self.lag}
        return {name: array.copy() for name, array in arrays.items()} | {"seen": self.seen}

    def restore(self, state: State) -> None:
        self.weights, self.inverse = state["weights"].copy(), state["inverse"].copy()
        self.lag, self.seen = state["lag"].copy(), state["seen"]

    def average(self) -> np.ndarray:
        """The mean of the weights after each duel so far: [outputs, F]."""
        return self.weights - self.lag / max(self.seen, 1)


def averaged_iterate(
    features: np.ndarray, duels: Duels, head: Head, ridge: float = 1.0
) -> np.ndarray:
    """The mean of the weights over one online pass, [outputs, F], for `features` [n, F].

    `ridge` applies to features scaled into [-1, 1], so their units change no prediction.
    """
    largest = np.maximum(features.max(0, initial=0), -features.min(0, initial=0))
    scale = np.where(largest > 0, largest, 1)
    regressor = OnlineRegressor(head, features.shape[1], ridge)
    for start in range(0, len(duels), CHUNK):
        rows = slice(start, start + CHUNK)
        regressor.learn(features[rows] / scale, duels[rows])
    return regressor.average() / scale


@compiling.compiled(fastmath=True)
def add_outer(inverse: np.ndarray, z: np.ndarray, weight: float) -> np.ndarray:
    """Turn H^-1 into (H + weight z z^T)^-1 in place, and return the new inverse times z."""
    size = len(z)
    gain = np.zeros(size)
    for i in range(size):
        if z[i] != 0:  # on K arms, all but two arms' features are zero
            for j in range(size):
                gain[j] += z[i] * inverse[i, j]
    shrink = 1 / (1 + weight * (z * gain).sum())
    root = gain * math.sqrt(weight * shrink)
    for i in range(size):
        for j in range(size):
            inverse[i, j] -= root[i] * root[j]
    return gain * shrink


@compiling.compiled()
def _take_steps(
    weights: np.ndarray,
    lag: np.ndarray,
    inverse: np.ndarray,
    blocks: np.ndarray,
    directions: np.ndarray,
    features: np.ndarray,
    outcomes: np.ndarray,
    seen: int,
    square: bool,
) -> None:
    for t, block in enumerate(blocks):
        if not directions[t].any():  # an action against itself
            continue
        z = np.outer(directions[t], features[t]).ravel()
        chance = (1 + math.tanh((weights[block] * z).sum() / 2)) / 2
        slope = chance * (1 - chance)
        damping = 4 * slope if square else 1.0
        gain = add_outer(inverse[block], z, damping * slope)
        for i in range(len(z)):
            step = damping * (outcomes[t] - chance) * gain[i]
            weights[block, i] += step
            lag[block, i] += (seen + t) * step
