"""Duels for the order of K arms, chosen one at a time, each allowing for those before it.

With S the covariance of the arms' utilities, the expected error of the order falls about as
tr(G S) does. G is a Laplacian whose edges are the pairs that may well be out of order.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dbtorch.stats.gaussian import expected_sigmoid

# A pair's chance goes as its gain to this power, so that nearly equal pairs share it.
SHARPNESS = 128
# How close a pair's duels are is averaged over so many contexts.
WEIGHED_CONTEXTS = 16
_TINY = 1e-30


@dataclass(frozen=True)
class OrderDesign:
    """Each array is [K, K], with a number for each pair's gap."""

    variances: np.ndarray  # by S
    stakes: np.ndarray  # by S G S
    noise: np.ndarray  # the variance with which one duel measures it

    @classmethod
    def of(
        cls,
        utilities: np.ndarray,
        covariance: np.ndarray,
        active: np.ndarray,
        top: int | None,
        dispersion: float,
    ) -> Self:
        """For the order of the `active` [K] arms, or for which of them are the `top` ones.

        `utilities` [C, K] are in typical contexts, and the `covariance` is of their mean.
        """
        variances, mean = _on_gaps(covariance).clip(_TINY), utilities.mean(0)
        counted = np.outer(active, active) & ~np.eye(len(active), dtype=bool)
        if top:
            inside = np.argsort(np.argsort(np.where(active, -mean, np.inf))) < top
            counted &= inside[:, None] != inside
        exponents = np.where(counted, -((mean[:, None] - mean) ** 2) / (2 * variances), -1 / _TINY)
        # Only their ratios matter, and the closest pair keeps its weight however sure it gets.
        edges = counted * np.exp(exponents - exponents.max()) / variances
        stakes = covariance @ (np.diag(edges.sum(1)) - edges) @ covariance
        slopes = [
            expected_sigmoid(each[:, None] - each, variances)[1]
            for each in utilities[:WEIGHED_CONTEXTS]
        ]
        return cls(variances, _on_gaps(stakes), dispersion / (np.mean(slopes, 0) + _TINY))

    @classmethod
    def of_unknown(cls, active: np.ndarray) -> Self:
        """Before anything is learned, it gives each of the `active` [K] arms its turn."""
        return cls.of(np.zeros((1, len(active))), np.eye(len(active)), active, None, 1.0)

    def among_first(self, count: int) -> Self:
        return type(self)(*(each[:count, :count] for each in vars(self).values()))

    def expecting(self, first: np.ndarray, second: np.ndarray) -> Self:
        """Once those duels [n] are answered. By Woodbury's identity, on the U arms in them."""
        arms, sides = np.unique([first, second], return_inverse=True)
        edges = np.zeros((len(arms), len(arms)))
        np.add.at(edges, tuple(sides), 1 / self.noise[first, second])
        information = np.diag(edges.sum(0) + edges.sum(1)) - edges - edges.T
        # Where only gaps matter, minus half of a form's values on them can stand for the form.
        rows, staked = -self.variances[arms] / 2, -self.stakes[arms] / 2  # [U, K]
        gain = np.linalg.solve(np.eye(len(arms)) + information @ rows[:, arms], information @ rows)
        half = staked - staked[:, arms] @ gain / 2
        variances, stakes = (
            _lowered(self.variances, rows, gain),
            _lowered(self.stakes, 2 * half, gain),
        )
        return replace(self, variances=variances, stakes=stakes)

    def gains_at(self, logits: np.ndarray) -> np.ndarray:
        """How far each duel would lower tr(G S), in questions with these `logits` [B, K, K]."""
        slopes = expected_sigmoid(logits, self.variances)[1]
        return self.stakes * slopes / (1 + slopes * self.variances)

    def table(self, offered: np.ndarray) -> np.ndarray:
        """A distribution [K, K] over pairs of the `offered` [K] arms. All 0 if there is no pair."""
        table = self.stakes / (self.noise + self.variances)
        table[~offered] = table[:, ~offered] = 0
        np.fill_diagonal(table, 0)
        if (most := table.max()) <= 0:
            return np.zeros_like(table)
        # The rest would have a chance of next to nothing, and be slow to compute.
        near = table > 0.8 * most
        weights = (table[near] / most) ** SHARPNESS
        table[:] = 0
        table[near] = weights / weights.sum()
        return table


def _on_gaps(form: np.ndarray) -> np.ndarray:
    """The value of a symmetric `form` [K, K] on each two arms' difference."""
    return form.diagonal()[:, None] + form.diagonal() - 2 * form


def _lowered(values: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`values` [K, K] less those of the form left^T right on each gap, for factors [U, K]."""
    own, ones = np.sum(left * right, 0), np.ones(len(values))
    lowered = np.vstack([left, right, -own, ones]).T @ np.vstack([right, left, ones, -own])
    lowered += values
    return lowered
