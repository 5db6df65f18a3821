"""How sure a fit is: with independent votes, or with votes that come in clusters."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # whose packages load on first use
from scipy.special import ndtr, stdtr, stdtrit

from dbtorch.data.io.table import joint_codes
from dbtorch.ranking.design import Design, centred_variances
from dbtorch.ranking.fitting import RankingFit
from dbtorch.stats.bradley_terry import UTILITY_SD, differences

LEVEL = 0.05
_MAX_LEVERAGE = 0.9


@dataclass(frozen=True)
class Uncertainty:
    """Estimates of the covariance [P, P] of a fit's coefficients, and the intervals they give.

    The first estimate is for independent votes, and the others for clusters. Each variance is the
    largest that any of them gives, so clustering never makes an interval narrower.
    """

    arms: int
    covariances: list[np.ndarray]
    degrees_of_freedom: np.ndarray  # [P]: of each coefficient's t distribution

    @classmethod
    def of(cls, fit: RankingFit, clusters: Sequence[np.ndarray]) -> "Uncertainty":
        """`clusters` has each vote's code [N] for each column of clusters."""
        design, votes, (slopes, curvatures) = fit.design, fit.design.votes, fit.derivatives()
        # Ties vary less than wins and losses: an outcome o with mean p has the variance p (1 - p)
        # less the mean of o (1 - o). The 1 and the floor keep a few ties from shrinking it to 0.
        softness = votes.weight @ (votes.outcome * (1 - votes.outcome))
        dispersion = max(1 - softness / (fit.residuals()[1].sum() + 1), 0.1)
        prior = np.eye(design.width) / UTILITY_SD**2
        independent = np.linalg.inv(design.gram(curvatures) / dispersion + prior)
        covariances, degrees_of_freedom = [independent], np.full(design.width, np.inf)
        # Sandwich estimates, combined over the columns by inclusion and exclusion, as in Cameron,
        # Gelbach and Miller (2011).
        bread, total = independent / dispersion, np.zeros_like(independent)
        for size in range(1, len(clusters) + 1 if len(votes) else 0):
            for some in itertools.combinations(clusters, size):
                meat, effective = _cluster_scores(design, slopes, curvatures, joint_codes(some))
                total += (-1) ** (size + 1) * (covariance := bread @ meat @ bread)
                if size == 1:
                    covariances.append(covariance)
                    degrees_of_freedom = np.minimum(
                        degrees_of_freedom, np.maximum(effective - 1, 1)
                    )
        return cls(design.arms, covariances + [total] * (len(clusters) > 1), degrees_of_freedom)

    def among(self, arms: np.ndarray) -> "Uncertainty":
        """For only these `arms` [S], in their order, and all the effects."""
        kept = np.append(arms, np.arange(self.arms, len(self.degrees_of_freedom)))
        covariances = [each[np.ix_(kept, kept)] for each in self.covariances]
        return Uncertainty(len(arms), covariances, self.degrees_of_freedom[kept])

    def _deviations(self, variances: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        return np.sqrt(np.max([variances(each) for each in self.covariances], 0).clip(1e-300))

    def margins(self) -> np.ndarray:
        """Half the width of each 95% interval, [P]. An arm's is for its distance from the mean."""

        def variances(covariance: np.ndarray) -> np.ndarray:
            centred = centred_variances(covariance, self.arms)
            return np.append(centred, covariance.diagonal()[self.arms :])

        return stdtrit(self.degrees_of_freedom, 1 - LEVEL / 2) * self._deviations(variances)

    def chances_better(self, utilities: np.ndarray) -> np.ndarray:
        """The chance that the row's true rating is above the column's: [K, K]."""

        def variances(covariance: np.ndarray) -> np.ndarray:
            arms = covariance[: self.arms, : self.arms]
            return arms.diagonal()[:, None] + arms.diagonal() - (arms + arms.T)

        degrees_of_freedom = np.minimum.outer(*[self.degrees_of_freedom[: self.arms]] * 2)
        return stdtr(degrees_of_freedom, differences(utilities) / self._deviations(variances))


def rank_ranges(chances_better: np.ndarray) -> np.ndarray:
    """Each arm's best and worst rank, [K, 2], which hold for all arms at once in 95% of logs."""
    count = len(chances_better)
    surely_below = chances_better < _tukey_tail(max(count, 2))
    return np.stack([1 + surely_below.sum(1), count - surely_below.sum(0)], 1)


@functools.cache
def _tukey_tail(count: int) -> float:
    """The one-sided level for each pair, at which Tukey's test of all pairs has the `LEVEL`."""
    z = np.linspace(-8, 8, 801)
    lowest = count * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)

    def excess(spread: float) -> float:
        return scipy.integrate.simpson(
            lowest * (ndtr(z + spread) - ndtr(z)) ** (count - 1), x=z
        ) - (1 - LEVEL)

    return float(ndtr(-scipy.optimize.brentq(excess, 1, 15) / np.sqrt(2)))


def _cluster_scores(
    design: Design, slopes: np.ndarray, curvatures: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The summed outer products [P, P] of the clusters' scores, and their effective number [P].

    A cluster that holds a share h of a coefficient's information pulls the fit towards itself, and
    its residuals come out too small. So its score is divided by sqrt(1 - h). For G equal clusters
    that gives the usual factor G / (G - 1).
    """
    shares = design.by_group(curvatures, groups, power=2)
    shares.data /= np.maximum(shares.sum(0), 1e-300)[shares.indices]
    effective = 1 / np.maximum(np.bincount(shares.indices, shares.data**2, design.width), 1e-9)
    shares.data = 1 / np.sqrt(1 - np.minimum(shares.data, _MAX_LEVERAGE))
    scores = design.by_group(slopes, groups).multiply(shares)
    return (scores.T @ scores).toarray(), effective
