"""A policy's win rate against one arm, estimated from the duels that happened to be played."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dbtorch.errors import DbtorchError
from dbtorch.stats.gaussian import Z_95
from dbtorch.study.analysis.held_out import Play
from dbtorch.study.analysis.logged import Logged
from dbtorch.study.analysis.sampling_error import Spread, margin_of_mean

# With less than any of these, the interval would say next to nothing.
MIN_DUELS = 10
MIN_EFFECTIVE_DUELS = 5
MIN_COVERED_SHARE = 1 / 3
# A policy that serves another arm on so few questions is near 1/2, whatever happens on those.
SELDOM = 0.25
# On the questions that the weights leave to the model, it may be off by at least this in win rate.
MODEL_ERROR = 0.1


@dataclass(frozen=True)
class Estimate:
    """A policy's win rate against an arm, in which a tie counts half.

    Attributes:
        win_rate: The estimate, whose 95% interval runs from `low` to `high`.
        duels: How many were between the policy's choice and the arm.
        effective_duels: What those are worth, given their unequal weights.
    """

    win_rate: float
    low: float
    high: float
    duels: int
    effective_duels: float


class Unsupported(DbtorchError):
    """Too few duels set the policy's choice against the arm."""


class Matchups:
    """N of a study's answers, from the side of whichever arm met `against`."""

    def __init__(self, log: Logged, rows: np.ndarray, against: str) -> None:
        self.against, self.answers = against, log.answers.take(rows)
        outcome, weight = (each[rows] for each in log.evidence.to_learn)
        is_against, is_outdated = log.sides[rows] == against, log.is_outdated[rows]
        self.rivals = np.where(is_against[:, 0], *log.sides[rows].T[::-1])
        self.wins = np.where(is_against[:, 0], 1 - outcome, outcome)
        # A win's chance moves by at most a quarter of its logit.
        self.bias_errors = np.where(is_against[:, :1], -1, 1) * log.evidence.bias_errors[rows] / 4
        # The two orders of a pair are equally likely.
        self.inverse_chance = ((is_against.sum(1) == 1) & ~is_outdated) / (
            2 * self.answers.probability
        )
        # A duel counts once, however many answer it, and less if the study discounts its answers.
        self.duel = duel = np.unique(self.answers.duel, return_inverse=True)[1]
        given = self.answers.votes.weight
        weight = np.where(is_outdated, given, weight)  # its question is still one of the sample
        totals = np.bincount(duel, weight)
        self.share_of_duel = weight / totals[duel]
        trust = np.minimum(totals * np.bincount(duel) / np.bincount(duel, given), 1)
        self.shares = self.share_of_duel * trust[duel] / trust.sum()  # sum to 1

    def margin_of_controls(self, coefficients: np.ndarray) -> float:
        """The wins were corrected by estimated effects, whose errors don't average out."""
        return Z_95 * float(np.linalg.norm(coefficients @ self.bias_errors))

    def capped(self, ratios: np.ndarray, mean: float) -> np.ndarray:
        """Importance weights [N], capped at sqrt(N) times their `mean` (Ionides, 2008)."""
        return np.minimum(ratios, mean * math.sqrt(self.duel.max() + 1))


@dataclass(frozen=True)
class Comparison:
    """Where the policy serves `against` itself, it wins half. The rest is importance sampling."""

    matchups: Matchups
    plays: Sequence[Play]

    @cached_property
    def _differing(self) -> np.ndarray:
        return np.array([1 - play.get(self.matchups.against, 0) for play in self.plays])

    @property
    def differs(self) -> float:
        """On what share of the questions it serves another arm."""
        return float(self.matchups.shares @ self._differing)

    @cached_property
    def ratios(self) -> np.ndarray:
        """The importance weights [N], which should average `differs`."""
        chosen = map(lambda play, rival: play.get(rival, 0), self.plays, self.matchups.rivals)
        return np.fromiter(chosen, float) * self.matchups.inverse_chance

    def _covered(self, ratios: np.ndarray) -> float:
        """A shortfall stands for questions on which the study hardly ever plays this pair."""
        shares = self.matchups.share_of_duel
        return min(1, float(shares @ ratios / (shares @ self._differing)))

    def _coefficients(self, ratios: np.ndarray) -> np.ndarray:
        return self.matchups.shares * ratios / (self.matchups.shares @ ratios)

    @cached_property
    def _support(self) -> tuple[int, float, float]:
        """How many duels have a weight, what they are worth, and their share of the questions."""
        weights = np.bincount(self.matchups.duel, self.matchups.shares * self.ratios)
        if not (duels := int(np.count_nonzero(weights))):
            return 0, 0.0, 0.0
        return duels, float(weights.sum() ** 2 / (weights @ weights)), self._covered(self.ratios)

    @property
    def is_supported(self) -> bool:
        duels, effective, covered = self._support
        return (
            duels >= MIN_DUELS and effective >= MIN_EFFECTIVE_DUELS and covered >= MIN_COVERED_SHARE
        )

    def plain(self) -> Estimate:
        """On the questions that the weights miss, the policy might win all or nothing."""
        matchups, differs, (duels, effective, covered) = self.matchups, self.differs, self._support
        if not self.is_supported:
            if differs <= SELDOM:
                return _estimate(0.5, differs / 2, differs / 2, duels, effective)
            raise Unsupported(
                f"The log can't support this estimate: {duels:,} duels set the policy's choice "
                f"against {matchups.against!r}, are worth {effective:.1f} and stand for "
                f"{covered:.0%} of the questions. It takes {MIN_DUELS}, {MIN_EFFECTIVE_DUELS} and "
                f"{MIN_COVERED_SHARE:.0%}. Ask more, with `available` narrowed to those two arms."
            )
        coefficients = self._coefficients(self.ratios)
        rate = float(np.clip(coefficients @ matchups.wins, 0, 1))
        low, high = Spread.of(coefficients, matchups.wins, matchups.answers).wilson(rate)
        reaches = differs * np.array([rate - covered * low, 1 - covered * (1 - high) - rate])
        of_differs = margin_of_mean(matchups.shares, self._differing, matchups.answers)
        of_controls = differs * matchups.margin_of_controls(coefficients)
        below, above = np.hypot(reaches, math.hypot(of_differs * (rate - 0.5), of_controls))
        return _estimate(0.5 + differs * (rate - 0.5), below, above, duels, effective)

    def doubly_robust(self, chances: Sequence[Play]) -> Estimate:
        """A model's estimate, corrected by the weighted mean of its errors.

        It must be `is_supported`. `chances` are the model's, of each arm beating `against`. Capping
        the weights leaves a little more to the model, and takes out most of the noise.
        """
        matchups, differs = self.matchups, self.differs
        served = np.array(
            [
                sum(share * own[name] for name, share in play.items())
                for play, own in zip(self.plays, chances, strict=True)
            ]
        )
        played = np.array([own[rival] for own, rival in zip(chances, matchups.rivals, strict=True)])
        errors, capped = matchups.wins - played, matchups.capped(self.ratios, differs)
        # A few duels can all go as predicted, so a coin's variance counts as much as the errors.
        noises = (errors**2 + played * (1 - played)) / 2
        covered, whole = self._covered(capped), differs * self._coefficients(capped)
        # As far as the model's mean error stands out from noise, it holds on the questions that
        # the weights miss as well.
        bias = whole @ errors
        carried = (1 - covered) * max(0, 1 - whole**2 @ noises / max(bias**2, 1e-18))
        coefficients = (covered + carried) * whole
        margin = math.hypot(
            Spread.of(coefficients, errors, matchups.answers).margin(
                np.average(noises, weights=whole**2)
            ),
            margin_of_mean(matchups.shares, served, matchups.answers),
            matchups.margin_of_controls(whole),
            Z_95 * max(differs * (1 - covered) * MODEL_ERROR, abs(carried * bias) / 2),
        )
        rate = matchups.shares @ served + coefficients @ errors
        return _estimate(rate, margin, margin, *self._support[:2])


def _estimate(rate: float, below: float, above: float, duels: int, effective: float) -> Estimate:
    rate = np.clip(rate, 0, 1)
    ends = np.clip([rate, rate - below, rate + above], 0, 1).round(12).tolist()
    return Estimate(ends[0], ends[1], ends[2], duels, effective)


def widened(estimate: Estimate, low: float, high: float) -> Estimate:
    """With an interval that holds another as well."""
    low, high = max(min(estimate.low, low), 0), min(max(estimate.high, high), 1)
    return replace(estimate, low=float(low), high=float(high))
