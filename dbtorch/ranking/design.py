"""The design matrix of a ranking's regression.

It has N votes and P coefficients: the utilities of K arms, then the effects of C covariates.
"""

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np

from dbtorch.data.votes.log import Votes
from dbtorch.data.votes.tallies import Tally, count_pairs
from dbtorch.stats.bradley_terry import UTILITY_SD

Prior = tuple[float, float]  # a normal distribution's mean and standard deviation
WIDE: Prior = (0, UTILITY_SD)


class Design:
    """The matrix [N, P], which is never built whole.

    A vote's row is +1 at its first arm and -1 at its second, followed by its covariates.
    """

    def __init__(
        self, votes: Votes, covariates: Collection[np.ndarray], priors: Sequence[Prior] = ()
    ) -> None:
        """`priors` are for the first covariates' effects. The others' are as wide as an arm's."""
        self.votes, self.arms = votes, len(votes.arms)
        self.covariates = np.array(list(covariates)).reshape(len(covariates), len(votes))  # [C, N]
        self.width = self.arms + len(covariates)
        normals = [WIDE] * self.arms + [*priors] + [WIDE] * (len(covariates) - len(priors))
        self.prior_mean, deviations = np.array(normals, float).T  # [P] each
        self.prior_precision = deviations**-2

    @cached_property
    def tally(self) -> Tally:
        return Tally.of(self.votes)

    @cached_property
    def plain_utilities(self) -> np.ndarray:
        """The Bradley-Terry utilities [K], with no correction for covariates or raters."""
        return self.tally.fit_utilities()

    def gaps(self, coefficients: np.ndarray) -> np.ndarray:
        """Each vote's first utility less its second: [P] -> [N]."""
        return coefficients[self.votes.first] - coefficients[self.votes.second]

    def biases(self, coefficients: np.ndarray) -> np.ndarray:
        """What the covariates add to each vote's logit: [P] -> [N]."""
        return coefficients[self.arms :] @ self.covariates

    def summed(self, values: np.ndarray) -> np.ndarray:
        """The sum of the rows, each times its value: [N] -> [P]."""
        sides = (
            np.bincount(side, values, self.arms) for side in (self.votes.first, self.votes.second)
        )
        return np.append(np.subtract(*sides), self.covariates @ values)

    def gram(self, values: np.ndarray) -> np.ndarray:
        """The sum of row row^T, each times its value: [N] -> [P, P]."""
        gram, arms = np.zeros((self.width, self.width)), self.arms
        edges = count_pairs(self.votes, values / self.votes.weight).astype(float)
        edges += edges.T
        gram[:arms, :arms] = np.diag(edges.sum(1)) - edges
        for place, covariate in enumerate(self.covariates, arms):
            gram[place] = gram[:, place] = self.summed(values * covariate)
        return gram


def centred_variances(covariance: np.ndarray, arms: int) -> np.ndarray:
    """The variance of each arm's distance from the mean arm: covariance [P, P] -> [K]."""
    among_arms = covariance[:arms, :arms]
    return among_arms.diagonal() - 2 * among_arms.mean(1) + among_arms.mean()
