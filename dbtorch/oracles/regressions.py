"""Duels as an ordinary regression: rows of (context, action), each with a target.

A utility is never observed, only a difference of two. So each row's target is its last prediction,
moved by its share of the duel's residual. The residual is the paper's, 2 o - 1 less the predicted
2 P - 1, with the latter taken as half the logit. Under the true sigmoid, a region that was wrong
with confidence would take many epochs to turn round.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from dbtorch.core.actions import HeadName, Problem
from dbtorch.core.duels import Duels
from dbtorch.oracles.heads import pair_index

Predictor = Callable[[np.ndarray], np.ndarray]
# A predicted 2 P - 1 is kept within this, so that its logit is finite.
_LARGEST_MARGIN = 0.99


class Regression(ABC):
    """Each duel has R rows, one after the other. With `linear`, a row also holds products."""

    builds_on_last_fit = True

    def __init__(self, problem: Problem, outputs: int, linear: bool) -> None:
        self.actions: Any = problem.actions
        self.width, self.linear = outputs, linear
        code = self.code_width()
        self.row_width = problem.context_dim + code + linear * problem.context_dim * code

    def code_width(self) -> int:
        return self.width

    def _joined(self, contexts: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """[B, D], and codes [R, C] or [B, R, C] -> [B R, W]."""
        codes = np.broadcast_to(codes, (len(contexts), *codes.shape[-2:]))
        repeated = contexts.repeat(codes.shape[1], 0)
        parts = [repeated, codes := codes.reshape(len(repeated), -1)]
        if self.linear:
            parts.append((repeated[:, :, None] * codes[:, None]).reshape(len(codes), -1))
        return np.hstack(parts)

    @abstractmethod
    def rows(self, duels: Duels) -> np.ndarray:
        """[n R, W]."""

    def evidence(self, duels: Duels) -> np.ndarray:
        """How many duels bear on each output: [O], or [] if they all do alike."""
        return np.array(len(duels) / self.code_width())

    def logits(self, values: np.ndarray, duels: Duels) -> np.ndarray:
        """From the predictions for `rows`: [n R] -> [n]."""
        return values[::2] - values[1::2]

    def targets(self, values: np.ndarray, duels: Duels) -> np.ndarray:
        """[n R] -> [n R]."""
        return values + (self._steps(values, duels)[:, None] * [0.5, -0.5]).ravel()

    def _steps(self, values: np.ndarray, duels: Duels) -> np.ndarray:
        return 4 * duels.outcome - 2 - self.logits(values, duels)

    def outputs(
        self, predict: Predictor, contexts: np.ndarray, candidates: np.ndarray | None
    ) -> np.ndarray:
        """[B, O]."""
        codes = np.eye(self.width) if candidates is None else candidates
        return predict(self._joined(contexts, codes)).reshape(len(contexts), -1)


class UtilityRegression(Regression):
    """A row for each side, whose code is the arm's indicator."""

    def rows(self, duels: Duels) -> np.ndarray:
        sides = np.stack([duels.first, duels.second], 1)
        return self._joined(duels.contexts, np.eye(self.width)[sides])

    def evidence(self, duels: Duels) -> np.ndarray:
        return np.bincount(np.concatenate([duels.first, duels.second]), minlength=self.width)


class RewardRegression(Regression):
    """A row for each side, whose code is the action's features."""

    def code_width(self) -> int:
        return self.actions.dim

    def rows(self, duels: Duels) -> np.ndarray:
        return self._joined(duels.contexts, np.stack([duels.first, duels.second], 1))


class EmbeddingRegression(Regression):
    """A row for each coordinate of phi."""

    def rows(self, duels: Duels) -> np.ndarray:
        return self._joined(duels.contexts, np.eye(self.width))

    def logits(self, values: np.ndarray, duels: Duels) -> np.ndarray:
        return np.vecdot(values.reshape(len(duels), -1), duels.first - duels.second)

    def targets(self, values: np.ndarray, duels: Duels) -> np.ndarray:
        # The least change of phi that takes the duel's whole step.
        difference = duels.first - duels.second
        lengths = np.vecdot(difference, difference)
        shares = self._steps(values, duels) / np.maximum(lengths, lengths.mean())
        return values + (shares[:, None] * difference).ravel()


class PairwiseRegression(Regression):
    """The paper's: 2 o - 1 is regressed on both orders of the pair, and the two are averaged."""

    builds_on_last_fit = False

    def code_width(self) -> int:
        return self.width if self.linear else 2 * self.actions.count

    def _codes(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """[n] each -> [n, 2, C]. The arms' indicators, or with `linear` the pair's, signed."""
        orders = np.stack([first, second, second, first], 1).reshape(-1, 2, 2)
        if not self.linear:
            return np.eye(self.actions.count)[orders].reshape(len(first), 2, -1)
        pair = pair_index(orders.min(2), orders.max(2), self.actions.count)
        return np.sign(np.diff(orders)) * (pair[..., None] == np.arange(self.width))

    def rows(self, duels: Duels) -> np.ndarray:
        return self._joined(duels.contexts, self._codes(duels.first, duels.second))

    def evidence(self, duels: Duels) -> np.ndarray:
        low, high = np.sort([duels.first, duels.second], 0)
        return np.bincount(pair_index(low, high, self.actions.count), minlength=self.width)

    def logits(self, values: np.ndarray, duels: Duels | None = None) -> np.ndarray:
        margins = (values[::2] - values[1::2]) / 2
        return 2 * np.arctanh(margins.clip(-_LARGEST_MARGIN, _LARGEST_MARGIN))

    def targets(self, values: np.ndarray, duels: Duels) -> np.ndarray:
        return ((2 * duels.outcome - 1)[:, None] * [1, -1]).ravel()

    def outputs(
        self, predict: Predictor, contexts: np.ndarray, candidates: np.ndarray | None
    ) -> np.ndarray:
        codes = self._codes(*np.triu_indices(self.actions.count, 1))
        values = predict(self._joined(contexts, codes.reshape(2 * len(codes), -1)))
        return self.logits(values).reshape(len(contexts), -1)


REGRESSIONS: dict[HeadName, type[Regression]] = {
    "pairwise": PairwiseRegression,
    "utility": UtilityRegression,
    "embedding": EmbeddingRegression,
    "reward": RewardRegression,
}
