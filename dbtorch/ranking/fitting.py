"""The Bradley-Terry model with a judge's biases, fitted to votes of unequal weight."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from dbtorch.data.votes.log import Votes
from dbtorch.ranking import weighting
from dbtorch.ranking.consensus import judge_raters
from dbtorch.ranking.covariates import Covariates
from dbtorch.ranking.design import WIDE, Design, Prior
from dbtorch.ranking.reliability import Reliabilities
from dbtorch.ranking.within_pairs import effects_within_pairs
from dbtorch.stats.likelihoods import LOGISTIC, judged, unjudged
from dbtorch.stats.newton import MAX_STEPS, damped_step

# A fit ends once no coefficient moves by more than this, in log-odds.
TOLERANCE = 1e-4
# A step this short, in log-odds, is taken without a pass over the votes to test it.
TRUSTED_STEP = 0.25
# Effects that are this many standard deviations from those within pairs are the model's misfit.
_MISFIT = 3


@dataclass(frozen=True)
class RankingFit:
    """The model at one value of its coefficients."""

    design: Design
    coefficients: np.ndarray  # [P]
    influence: np.ndarray  # [N]: a factor on each vote's weight, negative to turn the vote round
    doubts: np.ndarray  # [J, P]: errors that noise doesn't explain, each of one standard deviation
    reliabilities: Reliabilities | None = None

    @property
    def utilities(self) -> np.ndarray:
        return self.coefficients[: self.design.arms]

    @property
    def effects(self) -> np.ndarray:
        return self.coefficients[self.design.arms :]

    def logits(self) -> np.ndarray:
        """The log-odds that the first side wins each vote: [N]."""
        design, coefficients = self.design, self.coefficients
        gaps, biases = design.gaps(coefficients), design.biases(coefficients)
        return judged(gaps, biases, np.sign(self.influence))

    def residuals(self) -> tuple[np.ndarray, np.ndarray]:
        """The loss's slope and curvature in each vote's logit: [N] each."""
        return LOGISTIC.weighted(self.logits(), self.design.votes.outcome, self.design.votes.weight)

    def derivatives(self) -> tuple[np.ndarray, np.ndarray]:
        """The weighted loss's slope and curvature in each vote's utility gap: [N] each."""
        slopes, curvatures = self.residuals()
        return self.influence * slopes, np.abs(self.influence) * curvatures

    def loss(self) -> float:
        """The negative log posterior, up to a constant."""
        design, votes = self.design, self.design.votes
        prior = design.prior_precision @ (self.coefficients - design.prior_mean) ** 2
        weights = votes.weight * np.abs(self.influence)
        return weights @ LOGISTIC.losses(self.logits(), votes.outcome) + prior / 2

    def corrected(self) -> tuple[np.ndarray, np.ndarray]:
        """The votes as good, unbiased raters would cast them: outcomes and weight factors, [N]."""
        bias = self.design.biases(self.coefficients)
        outcome, factors = unjudged(self.design.votes.outcome, bias, np.sign(self.influence))
        return outcome, factors * np.abs(self.influence)

    def doubting(self, errors: np.ndarray) -> "RankingFit":
        """With more `doubts`, which are errors [J, K] or [J, P]."""
        errors = np.pad(errors, [(0, 0), (0, self.design.width - errors.shape[1])])
        return replace(self, doubts=np.vstack([self.doubts, errors]))


def fit(
    votes: Votes,
    covariates: Covariates,
    known: Reliabilities | None = None,
    priors: Mapping[str, Prior] | None = None,
) -> RankingFit:
    """The most probable utilities and effects.

    Raters are judged first, unless they are `known`. `priors` are for some controls' effects.
    """
    normals = [(priors or {}).get(name, WIDE) for name in covariates.controls]
    design, rater = Design(votes, covariates.controls.values(), normals), covariates.rater
    start = np.append(design.plain_utilities, np.zeros(len(covariates.controls)))
    found = RankingFit(design, start, np.ones(len(votes)), np.zeros((0, design.width)))
    if covariates.controls:
        found = _solved(found)
    if rater is not None:
        known = known or judge_raters(votes, covariates, design.biases(found.coefficients))
        found = _weighted(replace(found, reliabilities=known), known.directions[rater])
    if not len(votes):
        return found
    residuals = found.residuals()[0] * found.influence / votes.weight
    if (voter := rater if covariates.equal_say is None else covariates.equal_say) is not None:
        say = weighting.EqualSay(votes, voter, covariates.topics(len(votes)))
        found = _weighted(found, say.weights(residuals, votes.weight * np.abs(found.influence)))
    if (topic := covariates.equal_mix) is not None:
        found = _weighted(found, weighting.equal_mix(votes, topic))
        if (untried := weighting.untried_shares(votes, topic)).any():
            deviation = weighting.topic_deviation(votes, topic, residuals)
            found = found.doubting(np.diag(untried * deviation)[untried > 0])
    if covariates.controls:
        found = _without_misfit(found)
    if known is not None and not known.agreed:
        # The interval of each coefficient then reaches its opposite.
        found = found.doubting(found.coefficients[None])
    return found


def _weighted(current: RankingFit, factors: np.ndarray) -> RankingFit:
    """The fit with each vote's influence times its factor [N]."""
    if np.allclose(factors, 1):
        return current
    return _solved(replace(current, influence=current.influence * factors))


def _hessian(current: RankingFit, curvatures: np.ndarray) -> np.ndarray:
    return current.design.gram(curvatures) + np.diag(current.design.prior_precision)


def _solved(current: RankingFit, free: slice = slice(None)) -> RankingFit:
    """The most probable values of the `free` coefficients, by Newton's method."""
    start, design = current, current.design

    def loss(moved: np.ndarray) -> float:
        return replace(start, coefficients=moved).loss()

    for _ in range(MAX_STEPS):
        (slopes, curvatures), before = current.derivatives(), current.coefficients
        gradient = design.summed(slopes) + design.prior_precision * (before - design.prior_mean)
        step = np.zeros(design.width)
        step[free] = np.linalg.solve(_hessian(current, curvatures)[free, free], gradient[free])
        current = replace(current, coefficients=damped_step(loss, before, step, TRUSTED_STEP))
        if np.abs(current.coefficients - before).max() < TOLERANCE:
            break
    return current


def _without_misfit(current: RankingFit) -> RankingFit:
    """The fit with the effects that are seen within pairs, if its own are surely not those.

    Where pairs mostly come in one order, the ratings would pass a cycle off as the side's effect.
    """
    design, arms, votes = current.design, current.design.arms, current.design.votes
    turned = np.where(current.influence < 0, 1 - votes.outcome, votes.outcome)
    weights = votes.weight * np.abs(current.influence)
    effects, variances = effects_within_pairs(design, current.coefficients, turned, weights)
    covariance = np.linalg.inv(_hessian(current, current.derivatives()[1]))
    own = covariance.diagonal()[arms:]
    extra = np.maximum(variances - own, 0)
    if (np.abs(effects - current.effects) < _MISFIT * np.sqrt(np.maximum(extra, own))).all():
        return current
    current = replace(current, coefficients=np.append(current.utilities, effects))
    return _solved(current, slice(arms)).doubting(
        covariance[arms:] * (np.sqrt(extra) / own)[:, None]
    )
