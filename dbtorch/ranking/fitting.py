"""The Bradley-Terry model with a judge's biases and raters' reliabilities, fitted together."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri

from dbtorch.data.votes.log import Votes
from dbtorch.ranking.covariates import Covariates
from dbtorch.ranking.design import Design, centred_variances
from dbtorch.ranking.reliability import Reliabilities
from dbtorch.stats.bradley_terry import UTILITY_SD
from dbtorch.stats.likelihoods import LOGISTIC, judged, unjudged
from dbtorch.stats.newton import MAX_STEPS, damped_step

# A fit ends once no coefficient moves by more than this, in log-odds.
TOLERANCE = 1e-4
# A step this short, in log-odds, is taken without a pass over the votes to test it.
TRUSTED_STEP = 0.25


@dataclass(frozen=True)
class RankingFit:
    """The model at one value of its coefficients and reliabilities."""

    design: Design
    coefficients: np.ndarray  # [P]
    rater: np.ndarray | None = None  # [N]: who cast each vote
    reliabilities: Reliabilities | None = None

    @property
    def utilities(self) -> np.ndarray:
        return self.coefficients[: self.design.arms]

    @property
    def effects(self) -> np.ndarray:
        return self.coefficients[self.design.arms :]

    def _reliability(self) -> np.ndarray:
        """The reliability of each vote's rater: [N]."""
        if self.reliabilities is None:
            return np.ones(len(self.design.votes))
        return self.reliabilities.mean[self.rater]

    def logits(self) -> np.ndarray:
        """The log-odds that the first side wins each vote: [N]."""
        design, coefficients = self.design, self.coefficients
        return judged(design.gaps(coefficients), design.biases(coefficients), self._reliability())

    def residuals(self) -> tuple[np.ndarray, np.ndarray]:
        """The loss's slope and curvature in each vote's logit: [N] each."""
        return LOGISTIC.weighted(self.logits(), self.design.votes.outcome, self.design.votes.weight)

    def derivatives(self) -> tuple[np.ndarray, np.ndarray]:
        """The loss's slope and curvature in each vote's utility gap: [N] each."""
        (slopes, curvatures), reliability = self.residuals(), self._reliability()
        return reliability * slopes, reliability**2 * curvatures

    def loss(self) -> float:
        """The negative log posterior, up to a constant."""
        votes, prior = self.design.votes, self.coefficients @ self.coefficients / UTILITY_SD**2
        return votes.weight @ LOGISTIC.losses(self.logits(), votes.outcome) + prior / 2

    def corrected(self) -> tuple[np.ndarray, np.ndarray]:
        """The votes as good, unbiased raters would cast them: outcomes and weight factors, [N]."""
        bias = self.design.biases(self.coefficients)
        return unjudged(self.design.votes.outcome, bias, self._reliability())


def fit(votes: Votes, covariates: Covariates, known: Reliabilities | None = None) -> RankingFit:
    """The most probable utilities and effects, with the raters' reliabilities unless `known`.

    The search starts from the plain ratings, so it tells good raters from reversed ones only if
    most raters are good.
    """
    design, rater = Design(votes, covariates.controls.values()), covariates.rater
    start = np.append(design.plain_utilities, np.zeros(len(covariates.controls)))
    if rater is None:
        found = RankingFit(design, start)
        if not covariates.controls:
            return found
    else:
        found = RankingFit(
            design, start, rater, known or Reliabilities.assumed(len(covariates.raters))
        )
    for step in range(MAX_STEPS):
        before = found.coefficients
        found, covariance = _newton_step(found)
        if rater is not None and known is None:
            found = _with_new_reliabilities(found, covariance)
        if step and np.abs(found.coefficients - before).max() < TOLERANCE:
            break
    return found


def _newton_step(current: RankingFit) -> tuple[RankingFit, np.ndarray]:
    """The fit after one Newton step, and the coefficients' covariance [P, P] before it."""
    design, coefficients = current.design, current.coefficients
    slopes, curvatures = current.derivatives()
    prior = np.eye(design.width) / UTILITY_SD**2
    covariance = np.linalg.inv(design.gram(curvatures) + prior)
    step = covariance @ (design.summed(slopes) + prior @ coefficients)

    def loss(moved: np.ndarray) -> float:
        return replace(current, coefficients=moved).loss()

    moved = damped_step(loss, coefficients, step, TRUSTED_STEP)
    return replace(current, coefficients=moved), covariance


def _with_new_reliabilities(current: RankingFit, covariance: np.ndarray) -> RankingFit:
    """Update each rater's posterior, from a quadratic approximation of their votes' loss."""
    design, rater, old = current.design, current.rater, current.reliabilities
    assert rater is not None
    assert old is not None
    shrinkage = _shrinkage(current, covariance)
    shrunk = replace(current, coefficients=shrinkage * current.coefficients)
    signal = design.gaps(shrunk.coefficients) + design.biases(shrunk.coefficients)
    (slopes, curvatures), variances = shrunk.residuals(), covariance.diagonal()
    first, second = design.votes.first, design.votes.second
    # A rater's own votes pulled the gaps their way. Counting the gaps' variance makes up for that.
    gap_variances = shrinkage[0] * (variances[:, None] + variances - 2 * covariance)[first, second]
    slope, curvature, extra = (
        np.bincount(rater, values, len(old.mean))
        for values in (slopes * signal, curvatures * signal**2, curvatures * gap_variances)
    )
    new = Reliabilities.given(curvature * old.mean - slope, curvature + extra)
    return RankingFit(design, current.coefficients * new.typical, rater, new.rescaled())


def _shrinkage(current: RankingFit, covariance: np.ndarray) -> np.ndarray:
    """A factor in [0, 1] for each coefficient, which is 0 where noise could explain it: [P].

    Among equal arms the gaps are all noise, so a rater who doesn't follow them isn't careless.
    """
    arms = current.design.arms
    noise = np.median(centred_variances(covariance, arms))
    # Noise alone gives squares as large as these in 1% of logs.
    spread = noise * chdtri(max(arms - 1, 1), 0.01) / max(arms - 1, 1)
    by_chance = np.append(np.full(arms, spread), covariance.diagonal()[arms:] * chdtri(1, 0.01))
    seen = np.append(np.full(arms, current.utilities.var()), current.coefficients[arms:] ** 2)
    return np.maximum(1 - by_chance / np.maximum(seen, 1e-300), 0)
