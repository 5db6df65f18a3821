"""Contextual linear stochastic transitivity imitator (Bengs, Saha and Hüllermeier, 2022)."""

import math
from dataclasses import dataclass

import numpy as np

from dbtorch.config.options import NonNegative, Positive
from dbtorch.core.duels import Rounds
from dbtorch.learners.baselines.linear import ConfidenceRival
from dbtorch.solvers.distributions import ChosenPairs


@dataclass
class CoLSTIM(ConfidenceRival):
    """The best action under perturbed utilities meets its toughest optimistic challenger.

    The paper's c_1 is `width` sqrt(log(1 + t)) in round t, and its C_thresh is `threshold`.
    V starts as `ridge` I.
    """

    width: NonNegative = 1.1
    threshold: NonNegative = 1.0
    ridge: Positive = 1.0

    def choose(self, rounds: Rounds, rng: np.random.Generator) -> ChosenPairs:
        utilities, distances = self.predict(rounds), self.distances(rounds)
        size, count = utilities.shape
        utilities = np.where(rounds.mask(count), utilities, -np.inf)
        norms = _centred_norms(distances, rounds.uniform(count))
        first = (utilities + self._perturbations(size, count, rng) * norms).argmax(1)
        second = (utilities + self.radius() * distances[np.arange(size), first]).argmax(1)
        return ChosenPairs(first, second, count)

    def _perturbations(self, size: int, count: int, rng: np.random.Generator) -> np.ndarray:
        """Gumbel noise, [B, K]: each action's own with probability p_t, or else one for all."""
        dim, t = self.regressor.weights.size, self.regressor.seen + 1
        separate = rng.random((size, 1)) < dim * math.log(dim * self.horizon) / math.sqrt(t)
        noise = rng.gumbel(size=(size, count))
        return np.where(separate, noise, noise[:, :1]).clip(-self.threshold, self.threshold)


def _centred_norms(distances: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """Each action's distance from the mean of those available: [B, K, K], [B, K] -> [B, K].

    Duels reveal only differences between actions, so an uncentred norm might never shrink to 0.
    """
    squares = np.einsum("bij,bj->bi", distances**2, uniform)
    return np.sqrt(np.maximum(squares - np.vecdot(squares, uniform)[:, None] / 2, 0))
