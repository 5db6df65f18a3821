"""When epochs end, which rounds the oracle is fitted on, and how gamma follows its error."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

from dbtorch.config.options import Count, NonNegative, OpenFraction, Positive
from dbtorch.config.registry import Registry
from dbtorch.storage import State


@dataclass(frozen=True)
class Paper:
    """Saha and Schapire's pseudocode, with epochs that end at 2^m.

    Attributes:
        gamma_scale: Multiplies gamma. A larger gamma explores less.
        delta: The chance that the bound on the oracle's error may fail.
        growth: An epoch's length, as a share of the rounds so far. With None, epoch m ends at
            floor(2 T^(1 - 2^-m)) for the horizon T.
        min_epoch: The fewest rounds in an epoch.
        fit_on: Whether the oracle is fitted on the last epoch's duels, or on all.
        window: If set, the oracle is fitted on at most this many of the latest rounds.
        error: How the oracle's error is found: by the bound for its class, as its parameters
            divided by the rounds, or estimated from the fit.
        ridge: Double-Monster-Inf's ridge. None takes the paper's formula.
    """

    gamma_scale: Positive = 1.0
    delta: OpenFraction = 0.05
    growth: NonNegative | None = 1.0
    min_epoch: Count = 2
    fit_on: Literal["last_epoch", "all"] = "last_epoch"
    window: Count | None = None
    error: Literal["bound", "parameters", "estimated"] = "bound"
    ridge: NonNegative | None = None

    # Whether a model that doesn't say otherwise is fitted as in the paper: square loss, no prior.
    least_squares: ClassVar[bool] = True

    def epoch_end(self, epoch: int, start: int, horizon: int) -> int:
        """The last round of `epoch`, which counts from 1 and follows round `start`: tau_m."""
        if self.growth is None:
            end = math.floor(2 * horizon ** (1 - 2.0**-epoch))
        else:
            end = start + int(self.growth * min(start, self.window or start))
        return max(end, start + self.min_epoch)

    def fit_from(self, epoch_start: int, rounds: int) -> int:
        """The first of `rounds` to fit on, at the end of the epoch that began at `epoch_start`."""
        first = epoch_start if self.fit_on == "last_epoch" else 0
        return max(first, rounds - (self.window or rounds))

    def arms_gamma(self, arms: int, error: float, is_ordered: bool) -> float:
        """Double-Monster's gamma for K `arms`, given the oracle's squared `error`."""
        return self.gamma_scale * arms / math.sqrt(error)

    def features_gamma(self, dim: int, error: float) -> float:
        """Double-Monster-Inf's gamma for actions with `dim` features."""
        return self.gamma_scale * math.sqrt(dim) / (2 * math.sqrt(2 * error))

    def describe(self) -> State:
        return SCHEDULES.describe(self)


@dataclass(frozen=True)
class PaperLogLog(Paper):
    """The paper's variant for a known horizon, with O(log log T) fits."""

    growth: NonNegative | None = None


@dataclass(frozen=True)
class Practical(Paper):
    """Ours, with no theorem: short epochs, all the data, and a much larger gamma."""

    growth: NonNegative | None = 0.2
    min_epoch: Count = 32
    fit_on: Literal["last_epoch", "all"] = "all"
    error: Literal["bound", "parameters", "estimated"] = "estimated"
    ridge: NonNegative | None = 0.0

    least_squares: ClassVar[bool] = False

    def arms_gamma(self, arms: int, error: float, is_ordered: bool) -> float:
        # All K pairs of an arm tell of its one utility, so each pair needs less exploring.
        sharing = math.sqrt(arms / 10) if is_ordered else 1
        return 36 * sharing * super().arms_gamma(arms, error, is_ordered)

    def features_gamma(self, dim: int, error: float) -> float:
        return 9 * super().features_gamma(dim, error)


SCHEDULES: Registry[Paper] = Registry(
    "schedule",
    {
        "practical": f"{__name__}:Practical",
        "paper": f"{__name__}:Paper",
        "paper_loglog": f"{__name__}:PaperLogLog",
    },
)
