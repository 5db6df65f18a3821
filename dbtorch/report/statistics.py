"""Means with intervals, and growth exponents. What the data can't give is NaN."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

# Regret below this is rounding error, and has no place on a logarithmic scale.
NEGLIGIBLE = 1e-9


class MeanInterval(NamedTuple):
    """A mean, and the half-width of an interval around it."""

    mean: np.ndarray
    margin: np.ndarray


def standard_error(values: np.ndarray) -> np.ndarray:
    """The standard error of the mean over the first axis of [n, ...]. It needs two values."""
    if len(values) < 2:
        return np.full(values.shape[1:], np.nan)
    return values.std(0, ddof=1) / np.sqrt(len(values))


def estimate(values: np.ndarray) -> MeanInterval:
    """Student's 95% t interval over the first axis of [n, ...]. One value has no margin."""
    count, error = len(values), standard_error(values)
    if count < 2:
        return MeanInterval(values[0] if count else error, error)
    return MeanInterval(values.mean(0), stdtrit(count - 1, 0.975) * error)


def growth_exponent(rounds: np.ndarray, regret: np.ndarray) -> float:
    """The p of regret ~ round^p, by least squares from a tenth of the horizon on. Both are [R]."""
    # Rounds are recorded more densely towards the end, which would give the end more weight.
    even = np.geomspace(rounds[-1] / 10, rounds[-1], 21)
    values = np.interp(even, rounds, regret)
    if even[0] < rounds[0] or values.min() < NEGLIGIBLE:
        return np.nan
    return float(np.polyfit(np.log(even), np.log(values), 1)[0])
