"""What a fit says of those who voted: their biases, their reliability and their agreement."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dbtorch.core.names import as_list
from dbtorch.data.io.table import Table, joint_codes
from dbtorch.data.votes.columns import VoteColumns
from dbtorch.data.votes.log import Votes
from dbtorch.data.votes.outcomes import UnusedOutcomes, read_outcomes
from dbtorch.errors import DbtorchError
from dbtorch.ranking import agreement
from dbtorch.ranking.covariates import Covariates
from dbtorch.ranking.reliability import Reliabilities
from dbtorch.ranking.results import Ranking, Rater
from dbtorch.stats.gaussian import Z_95


def raters_of(
    votes: Votes,
    covariates: Covariates,
    found: Reliabilities,
    agreed: np.ndarray | None = None,
) -> list[Rater]:
    """A record of each rater, the least reliable first.

    `agreed` [R] is how often each one agrees with the others, or NaN where that is unknown.
    """
    assert covariates.rater is not None
    counts, margins = (
        np.bincount(covariates.rater, votes.weight, len(found.mean)),
        Z_95 * np.sqrt(found.variance),
    )
    numbers = np.column_stack([found.mean, found.mean - margins, found.mean + margins]).tolist()
    rates = [None] * len(counts) if agreed is None else np.ma.masked_invalid(agreed).tolist()
    rows = zip(covariates.raters, numbers, counts, found.flags(), rates, strict=True)
    raters = [
        Rater(name, mean, low, high, round(count), flag, rate)
        for name, (mean, low, high), count, flag, rate in rows
    ]
    return sorted(raters, key=lambda rater: (rater.reliability, rater.rater))


def shared_prompts(covariates: Covariates) -> list[np.ndarray]:
    """The clusters that hold several raters' votes, and so are prompts of some kind."""
    rater = covariates.rater
    assert rater is not None
    return [
        codes
        for codes in covariates.clusters.values()
        if joint_codes([codes, rater]).max() > max(codes.max(), rater.max())
    ]


def with_raters(
    ranking: Ranking,
    votes: Votes,
    covariates: Covariates,
    found: Reliabilities,
    duels: np.ndarray | None,
) -> Ranking:
    """`ranking`, with the raters' reliabilities and how often they agree on the `duels` [N]."""
    assert covariates.rater is not None
    overall, each = None, None
    if duels is not None and len(votes):
        overall, each = agreement.among_raters(votes, duels, covariates.rater)
    raters = raters_of(votes, covariates, found, each)
    return replace(ranking, raters=raters, agreement=[overall] if overall else [])


def read_judges(
    table: Table, votes: Votes, judges: Sequence[str], columns: VoteColumns, outcomes_used: bool
) -> dict[str, np.ndarray]:
    """Each judge's outcomes [N]. If the votes had no use for `columns.outcomes`, these must."""
    found = {}
    for judge in map(table.column, judges):
        try:
            found[judge] = read_outcomes(table, judge, *votes.columns, as_list(columns.outcomes))
        except UnusedOutcomes:
            if not outcomes_used:
                raise
            found[judge] = read_outcomes(table, judge, *votes.columns)
        if np.isnan(found[judge]).all():
            raise DbtorchError(f"{table.source}: column {judge!r} has no verdicts.")
    return found


def with_judges(ranking: Ranking, votes: Votes, judges: dict[str, np.ndarray]) -> Ranking:
    """`ranking`, with how often the outcomes [N] of each of `judges` match the votes."""
    found = (agreement.with_judge(name, votes, outcome) for name, outcome in judges.items())
    return replace(ranking, agreement=[*ranking.agreement, *filter(None, found)])
