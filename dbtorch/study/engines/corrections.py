"""What a study allows for before its model learns the answers: repeats, biases and bad raters."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dbtorch.data.votes.log import Votes
from dbtorch.ranking.covariates import BLANK, SIDE, Covariates, contrast
from dbtorch.ranking.fitting import RankingFit, fit
from dbtorch.ranking.judging import raters_of
from dbtorch.ranking.results import Rater
from dbtorch.study.store import queries
from dbtorch.study.store.rows import Snapshot
from dbtorch.study.store.store import Store

# Until so many duels have shown otherwise, the answers to one duel are taken to be all alike.
PRIOR_DUELS = 5


@dataclass(frozen=True)
class Answers:
    """A study's N answers, in the order received. Candidates all count as one arm."""

    votes: Votes
    duel: np.ndarray  # [N], from 0 up
    rater: np.ndarray  # [N], into `raters`
    raters: list[str]
    length: np.ndarray  # [N]: the contrast of the sides' lengths, or 0 where they are unknown

    @classmethod
    def read(cls, store: Store, snapshot: Snapshot) -> "Answers":
        rows = queries.rated_answers(store, snapshot.last_answer)
        first, second, outcome, duel, rater, *numbers = list(zip(*rows, strict=True)) or [()] * 8
        weight, *lengths = np.nan_to_num(np.array(numbers, float))
        arms = list(snapshot.arms)
        sides = (pd.Index(arms).get_indexer(pd.Index(side)).clip(0) for side in (first, second))
        votes = Votes(arms or [""], next(sides), next(sides), np.array(outcome), counts=weight)
        codes, names = pd.factorize(np.array(rater, object))
        duels = np.unique(duel, return_inverse=True)[1]
        return cls(votes, duels, codes, [name or BLANK for name in names], contrast(*lengths))

    def _fit(self, control: Collection[str]) -> tuple[np.ndarray, Covariates, RankingFit]:
        """The rows fitted, their covariates and the fit. Duels with oneself are left out."""
        votes = self.votes
        rows = np.flatnonzero((votes.first != votes.second) | (len(votes.arms) == 1))
        known = {SIDE: np.ones(len(votes)), "length": self.length}
        controls = {name: values for name, values in known.items() if name in control}
        rater = self.rater if "rater" in control and len(self.raters) > 1 else None
        covariates = Covariates({}, controls, rater, self.raters).take(rows)
        return rows, covariates, fit(votes.take(rows), covariates)

    def corrected(self, control: Collection[str]) -> tuple[np.ndarray, np.ndarray]:
        """The outcomes and weights [N] to learn from."""
        outcome, weight = self.votes.outcome.copy(), self.votes.weight.copy()
        rows, _, found = self._fit(control)
        outcome[rows], factors = found.corrected()
        residuals = found.residuals()[0] / weight[rows]
        company = np.bincount(self.duel)[self.duel[rows]] - 1
        weight[rows] *= factors / (1 + company * _likeness(residuals, self.duel[rows]))
        return outcome, np.maximum(weight, 1e-9)

    def judged_raters(self, control: Collection[str]) -> list[Rater]:
        """Empty unless several raters have voted on named arms."""
        if len(self.raters) < 2 or len(self.votes.arms) < 2:
            return []
        _, covariates, found = self._fit([*control, "rater"])
        assert found.reliabilities is not None
        return raters_of(found.design.votes, covariates, found.reliabilities)


def _likeness(residuals: np.ndarray, duel: np.ndarray) -> float:
    """The correlation rho of two answers to one duel. m answers are worth m / (1 + (m - 1) rho)."""
    counts, sums, squares = (np.bincount(duel, residuals**power) for power in range(3))
    shared, whole = np.sum(sums**2 - squares), (counts - 1) @ squares
    repeated = np.sum(counts > 1)
    measured = np.clip(shared / whole, 0, 1) if whole > 0 else 1
    return float((repeated * measured + PRIOR_DUELS) / (repeated + PRIOR_DUELS))
