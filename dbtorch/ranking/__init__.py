"""Ratings, cycles and the von Neumann winner of a log of votes."""

from dbtorch.ranking.results import (
    Agreement,
    Challenger,
    Cycle,
    Effect,
    FirstAdvantage,
    Ranking,
    Rater,
    Rating,
)
from dbtorch.ranking.summary import rank

__all__ = [
    "Agreement",
    "Challenger",
    "Cycle",
    "Effect",
    "FirstAdvantage",
    "Ranking",
    "Rater",
    "Rating",
    "rank",
]
