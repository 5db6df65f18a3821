"""Votes counted by pair, and the win rates that they suggest."""

from dataclasses import dataclass

import numpy as np
import scipy  # whose packages load on first use
from scipy.special import expit, log_expit

from dbtorch.data.votes.log import Votes

# A normal prior on utilities, in log-odds. It is wide enough to matter only where the votes
# alone would send a utility to infinity.
UTILITY_SD = 4.0
# A pair's own record outweighs the model that it is shrunk towards after this many votes.
PRIOR_VOTES = 10.0


@dataclass(frozen=True)
class Tally:
    """The wins and ties of each pair of arms, whichever was shown first."""

    wins: np.ndarray  # [K, K]: the row's wins against the column, shares of a win included
    ties: np.ndarray  # [K, K], symmetric

    @classmethod
    def of(cls, votes: Votes) -> "Tally":
        outcome, is_tie = votes.outcome, votes.outcome == 0.5
        shares = (outcome * ~is_tie, (1 - outcome) * ~is_tie, is_tie)
        won, lost, tied = (count_pairs(votes, share) for share in shares)
        return cls(won + lost.T, tied + tied.T)

    @property
    def met(self) -> np.ndarray:
        """The number of votes on each pair: [K, K]."""
        return self.wins + self.wins.T + self.ties

    @property
    def points(self) -> np.ndarray:
        """Wins, and half of the ties."""
        return self.wins + self.ties / 2

    def fit_utilities(self, sd: float = UTILITY_SD, offsets: np.ndarray | float = 0) -> np.ndarray:
        """The likeliest u [K], where P(i beats j) = sigmoid(offsets_ij + u_i - u_j).

        With no offsets this is the Bradley-Terry model. `sd` is that of a normal prior on u.
        """
        met, points, identity = self.met, self.points, np.eye(len(self.wins))

        def loss(u: np.ndarray) -> tuple[float, np.ndarray]:
            logits = offsets + differences(u)
            value = u @ u / (2 * sd**2) - np.sum(points * log_expit(logits))
            return value, u / sd**2 + np.sum(met * expit(logits) - points, 1)

        def curvature(u: np.ndarray) -> np.ndarray:
            return identity / sd**2 + self.information(offsets + differences(u))

        return scipy.optimize.minimize(
            loss, np.zeros(len(met)), jac=True, hess=curvature, method="trust-exact"
        ).x

    def information(self, logits: np.ndarray) -> np.ndarray:
        """The Fisher information about utilities, were there no ties: [K, K] -> [K, K]."""
        weights = self.met * expit(logits) * expit(-logits)
        return np.diag(weights.sum(1)) - weights

    def win_rates(self, logits: np.ndarray) -> np.ndarray:
        """Each pair's own rate, shrunk towards a model's `logits`: [K, K]. Cycles survive."""
        return (self.points + PRIOR_VOTES * expit(logits)) / (self.met + PRIOR_VOTES)

    def tie_rates(self, prior: np.ndarray | float) -> np.ndarray:
        """Each pair's share of ties, shrunk towards `prior`: [K, K]."""
        return (self.ties + PRIOR_VOTES * prior) / (self.met + PRIOR_VOTES)


def count_pairs(votes: Votes, values: np.ndarray | float = 1) -> np.ndarray:
    """The sum of `values` [N] over the votes, for each first and second arm: [K, K]."""
    arms, weights = len(votes.arms), votes.weight * values
    return np.bincount(votes.first * arms + votes.second, weights, arms**2).reshape(arms, arms)


def differences(utilities: np.ndarray) -> np.ndarray:
    """u_i - u_j: [K] -> [K, K]."""
    return utilities[:, None] - utilities


def rows_by_group(groups: np.ndarray) -> list[np.ndarray]:
    """The rows of group 0, of group 1, and so on, given each row's group [N]."""
    return np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum()[:-1])
