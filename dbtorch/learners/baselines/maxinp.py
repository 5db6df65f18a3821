"""Maximum Informative Pair (Saha, 2021)."""

from dataclasses import dataclass

import numpy as np

from dbtorch.config.options import NonNegative, Positive
from dbtorch.core.duels import Rounds
from dbtorch.learners.baselines.linear import ConfidenceRival
from dbtorch.solvers.distributions import ChosenPairs


@dataclass
class MaxInP(ConfidenceRival):
    """Of the actions that might be the best, play the two whose difference is least known.

    The paper's eta is `width` sqrt(log(1 + t)) in round t. V starts as `ridge` I.
    """

    width: NonNegative = 1.0
    ridge: Positive = 1.0

    def choose(self, rounds: Rounds, rng: np.random.Generator) -> ChosenPairs:
        utilities, distances = self.predict(rounds), self.distances(rounds)
        size, count = utilities.shape
        mask = rounds.mask(count)
        optimistic = utilities[:, :, None] - utilities[:, None] + self.radius() * distances
        promising = mask & ((optimistic >= 0) | ~mask[:, None]).all(2)
        allowed = np.where(promising[:, :, None] & promising[:, None], distances, -1)
        first, second = np.divmod(allowed.reshape(size, count**2).argmax(1), count)
        return ChosenPairs(first, second, count, exact=True)
