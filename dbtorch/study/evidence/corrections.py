"""What a study allows for before its model learns the answers: repeats, biases and bad raters."""

from collections.abc import Collection

import numpy as np

from dbtorch.ranking.covariates import SIDE, Covariates
from dbtorch.ranking.fitting import RankingFit, fit
from dbtorch.ranking.judging import raters_of
from dbtorch.ranking.results import Rater
from dbtorch.study.evidence.answers import Answers

PRIOR_DUELS = 5


def _fit(self: Answers, control: Collection[str]) -> tuple[np.ndarray, Covariates, RankingFit]:
    votes = self.votes
    rows = np.flatnonzero((votes.first != votes.second) | (len(votes.arms) == 1))
    known = {SIDE: np.ones(len(votes)), "length": self.length}
    controls = {name: values for name, values in known.items() if name in control}
    rater = self.rater if "rater" in control and len(self.raters) > 1 else None
    covariates = Covariates({}, controls, rater, self.raters).take(rows)
    return rows, covariates, fit(votes.take(rows), covariates)


def corrected(self: Answers, control: Collection[str]) -> tuple[np.ndarray, np.ndarray]:
    """The outcomes and weights [N] to learn from."""
    outcome, weight = self.votes.outcome.copy(), self.votes.weight.copy()
    rows, _, found = _fit(self, control)
    outcome[rows], factors = found.corrected()
    residuals = found.residuals()[0] / weight[rows]
    company = np.bincount(self.duel)[self.duel[rows]] - 1
    weight[rows] *= factors / (1 + company * _likeness(residuals, self.duel[rows]))
    return outcome, np.maximum(weight, 1e-9)


def judged_raters(self: Answers, control: Collection[str]) -> list[Rater]:
    """Empty unless several raters have voted on named arms."""
    if len(self.raters) < 2 or len(self.votes.arms) < 2:
        return []
    _, covariates, found = _fit(self, [*control, "rater"])
    assert found.reliabilities is not None
    return raters_of(found.design.votes, covariates, found.reliabilities)


def _likeness(residuals: np.ndarray, duel: np.ndarray) -> float:
    """The correlation rho of two answers to one duel. m answers are worth m / (1 + (m - 1) rho)."""
    counts, sums, squares = (np.bincount(duel, residuals**power) for power in range(3))
    shared, whole = np.sum(sums**2 - squares), (counts - 1) @ squares
    repeated = np.sum(counts > 1)
    measured = np.clip(shared / whole, 0, 1) if whole > 0 else 1
    return float((repeated * measured + PRIOR_DUELS) / (repeated + PRIOR_DUELS))
