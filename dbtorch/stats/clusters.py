"""How much more M estimates vary when their votes come in clusters.

A sandwich estimate of each variance is compared with that for independent votes. Only the excess
is uncertain, so a few clusters that are alike leave an interval nearly as it was.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

# Votes come in clusters if the average vote shares its value with this many others.
MIN_SHARING = 0.05
# What the other estimates say of one's excess counts as this many degrees of freedom, at most.
_POOLED_FREEDOM = 6
_MAX_LEVERAGE = 0.9
_TINY = 1e-300


@dataclass(frozen=True)
class Partition:
    """The clusters of one column, or those of several columns at once."""

    codes: np.ndarray  # [N], from 0 up
    times: int  # how often its excess counts, by inclusion and exclusion
    is_column: bool


def crossed(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """A code for each distinct pair of codes, in order of appearance: all [N]."""
    return pd.factorize(one.astype(np.int64) * (other.max(initial=0) + 1) + other)[0]


def repeats(codes: np.ndarray) -> bool:
    """Whether enough of `codes` [N] repeat to make clusters."""
    sizes = np.bincount(codes)
    return bool(sizes @ (sizes - 1) > MIN_SHARING * len(codes))


def partitions(columns: Iterable[np.ndarray]) -> list[Partition]:
    """The terms of Cameron, Gelbach and Miller's (2011) sum over columns of codes [N]."""
    found: dict[bytes, Partition] = {}
    for column in (pd.factorize(codes)[0] for codes in columns):
        overlaps = [Partition(crossed(p.codes, column), -p.times, False) for p in found.values()]
        for new in (Partition(column, 1, True), *overlaps):
            if repeats(new.codes) and new.codes.any():
                old = found.get(key := new.codes.tobytes(), Partition(new.codes, 0, False))
                found[key] = Partition(
                    new.codes, old.times + new.times, old.is_column or new.is_column
                )
    return [each for each in found.values() if each.times or each.is_column]


def leverage_factors(shares: np.ndarray) -> np.ndarray:
    """What to multiply a score by, if its cluster has this share of an estimate's information.

    A large cluster pulls the estimate towards itself, so its residuals come out too small. For G
    equal clusters this gives the variance its usual factor G / (G - 1).
    """
    return 1 / np.sqrt(1 - np.minimum(shares, _MAX_LEVERAGE))


@dataclass(frozen=True)
class Excess:
    """What one partition adds to each estimate's variance. The arrays have one shape."""

    amount: np.ndarray  # as a multiple of the variance for independent votes
    freedom: np.ndarray  # the degrees of freedom of that
    clusters: np.ndarray  # the effective number of clusters


@dataclass(frozen=True)
class Spread:
    """How the information on each estimate is spread over clusters. The arrays have one shape."""

    freedom: np.ndarray  # the effective number of clusters, less one
    gain: np.ndarray  # the true excess over the sandwich's, which is 1 for equal clusters
    size: np.ndarray  # the information in a typical vote's cluster
    # What all the estimates show together: the excess for each unit of size, and its freedom.
    rate: float = 0
    pooled_freedom: float = 0

    @classmethod
    def of(cls, estimate: np.ndarray, information: np.ndarray, count: int) -> "Spread":
        """From C cells, each with one cluster's `information` on one of `count` estimates."""
        total = np.bincount(estimate, information, count)
        shares = information / np.maximum(total, _TINY)[estimate]
        squares = np.bincount(estimate, shares**2, count)
        kept = (1 - 2 * shares + squares[estimate]) * (shares * leverage_factors(shares)) ** 2
        gain = squares / np.maximum(np.bincount(estimate, kept, count), squares / 10 + _TINY)
        return cls(
            np.where(squares > 0, 1 / (squares + _TINY) - 1, 0).clip(0), gain, squares * total
        )

    def mapped(self, change: Callable[[np.ndarray], np.ndarray]) -> "Spread":
        freedom, gain, size = map(change, (self.freedom, self.gain, self.size))
        return replace(self, freedom=freedom, gain=gain, size=size)

    def pooled(self, ratios: np.ndarray, constraints: int = 0) -> "Spread":
        """With what the sandwich's `ratios` [M] to the independent variances show together.

        `constraints` of the estimates follow from the rest.
        """
        weights = self.freedom * self.size
        rate = weights @ (self.gain * (ratios - 1)) / max(weights @ self.size, _TINY)
        distinct = 1 - constraints / max(int(np.count_nonzero(self.size)), 1)
        return replace(self, rate=rate, pooled_freedom=distinct * self.freedom.sum())

    def excess(self, ratios: np.ndarray) -> Excess:
        """Each estimate's own excess by its `ratios`, drawn towards that of all."""
        borrowed = np.clip(self.pooled_freedom - self.freedom, 0, _POOLED_FREEDOM)
        total = self.freedom * self.gain * (ratios - 1) + borrowed * self.rate * self.size
        freedom = self.freedom + borrowed
        return Excess(total / np.maximum(freedom, 1e-6), np.maximum(freedom, 1), self.freedom + 1)


def combined(
    parts: Sequence[Partition], excesses: Sequence[Excess]
) -> tuple[np.ndarray, np.ndarray]:
    """The excess in all, which is never negative, and the degrees of freedom of the variance."""
    terms, zero = list(zip(parts, excesses, strict=True)), np.zeros(())
    columns = [(each.amount.clip(0), each) for part, each in terms if part.is_column]
    total = sum((part.times * each.amount for part, each in terms), zero)
    total = functools.reduce(np.maximum, (seen for seen, _ in columns), total)
    # A column's G clusters are compared with their mean, which hides 1 / G of the other columns'.
    total = total + sum((total - seen) / each.clusters for seen, each in columns)
    weight = sum((seen for seen, _ in columns), zero)
    doubt = sum((seen / each.freedom for seen, each in columns), zero)
    # The variance for independent votes is known, so only the excess's share of it is in doubt.
    # Satterthwaite would square that share, which covers too little when the excess is seen low.
    inverse = doubt / np.maximum(weight, _TINY) * np.sqrt(total / (1 + total))
    return total, 1 / np.maximum(inverse, 1e-12)


def design_effects(
    estimate: np.ndarray,
    count: int,
    scores: np.ndarray,
    information: np.ndarray,
    independent: np.ndarray,
    parts: Sequence[Partition],
) -> tuple[np.ndarray, np.ndarray]:
    """The factors [M] on the variances of `count` means, and their degrees of freedom [M].

    Args:
        estimate: The mean that each vote is part of, [N].
        count: The number of means, M.
        scores: Each vote's residual times its weight, [N].
        information: Each vote's weight, [N].
        independent: The variance of each mean's summed scores, if votes are independent: [M].
        parts: The clusters.
    """
    excesses = []
    for part in parts:
        cells = crossed(part.codes, estimate)
        owner = np.zeros(cells.max() + 1, np.intp)
        owner[cells] = estimate
        held = np.bincount(cells, information)
        shares = held / np.maximum(np.bincount(owner, held), _TINY)[owner]
        squares = (np.bincount(cells, scores) * leverage_factors(shares)) ** 2
        ratios = np.bincount(owner, squares, count) / np.maximum(independent, _TINY)
        excesses.append(Spread.of(owner, held, count).pooled(ratios).excess(ratios))
    excess, freedom = combined(parts, excesses)
    return np.ones(count) + excess, np.ones(count) * freedom
