"""From a log of votes to its ranking."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dbtorch.config.options import checked, checked_options
from dbtorch.core.names import as_list, caseless, tidy
from dbtorch.data.io.reading import Source
from dbtorch.data.io.table import Table
from dbtorch.data.votes.log import VoteColumns, read_votes
from dbtorch.data.votes.outcomes import UnusedOutcomes
from dbtorch.data.votes.tallies import Tally, rows_by_group
from dbtorch.errors import DbtorchError, warn
from dbtorch.ranking import judging
from dbtorch.ranking.covariates import BLANK, Covariates, names_in, read_covariates
from dbtorch.ranking.fitting import RankingFit, fit
from dbtorch.ranking.mixture import von_neumann_winner
from dbtorch.ranking.patterns import first_advantage, notable_cycles
from dbtorch.ranking.ratings import POINTS_PER_LOGIT, cautions, on_elo_scale
from dbtorch.ranking.results import Cycle, Effect, Ranking, Rating
from dbtorch.ranking.uncertainty import Uncertainty, rank_ranges
from dbtorch.stats.bradley_terry import differences

MAX_CATEGORIES = 200
# Fewer effective clusters than this say little about how clusters differ.
FEW_CLUSTERS = 5
# An effect whose interval reaches further than this, in log-odds, rests on the prior.
UNKNOWN_EFFECT = 4


def rank(
    path: Source,
    *,
    by: str | None = None,
    arms: Sequence[str] | None = None,
    where: Mapping[str, Any] | Sequence[str] | str | None = None,
    first: str | None = None,
    second: str | None = None,
    winner: str | Sequence[str] | None = None,
    loser: str | None = None,
    first_score: str | None = None,
    second_score: str | None = None,
    outcomes: Sequence[str | float] | str | None = None,
    lower_is_better: bool | None = None,
    weight: str | None = None,
    join: Source | None = None,
    join_on: Sequence[str] | str | None = None,
    cluster: Sequence[str] | str | None = None,
    control: Sequence[str] | str | None = None,
    rater: str | None = None,
    judge: Sequence[str] | str | None = None,
) -> Ranking:
    """Rate the arms in a log of votes, as `dbtorch rank` does.

    Each row of the log names two arms and says who won. Columns with usual names, such as
    `model_a`, `model_b` and `winner`, are found without being named.

    Args:
        path: A CSV, JSON, Parquet or spreadsheet file, or a pandas frame.
        by: A column of categories. Each category is also ranked alone, in the result's `groups`.
        arms: Use only the votes among these arms.
        where: Use only the rows with these values, as in `{"Valid": True, "lang": ["en", "de"]}`.
        first: The column with the arm shown first. Give it with `second`.
        second: The column with the arm shown second.
        winner: The column of verdicts, or several to average. With `loser`, the winning arm.
        loser: The column with the losing arm, in a log of winners and losers.
        first_score: In a log with no verdict, the column with the first arm's score.
        second_score: The column with the second arm's score.
        outcomes: The verdicts that mean a win for the first arm, for the second, and then any
            that mean a tie. Or "names", if a verdict is the name of the winning arm.
        lower_is_better: Whether the lower of two scores wins. Unset, the higher does, but scores
            that look like ranks or costs are refused.
        weight: The column that says how many votes a row stands for, or "none".
        join: A second file or frame with more columns, and one row for each id.
        join_on: The id column, or its name in `path` and then its name in `join`.
        cluster: Up to three columns, such as the prompt's id. Votes that share a value in one
            aren't taken to be independent, which widens the intervals.
        control: Biases to take out of the ratings: "side" for the side shown, or "A:B" for the
            two sides' columns of amounts or texts.
        rater: The column that says who voted. Votes then count by their rater's reliability.
        judge: Columns of a model's verdicts on the same rows, to compare with the votes.

    Returns:
        A `Ranking`, with the ratings best first.

    Raises:
        DbtorchError: If the log can't be read, or an option doesn't fit it.
    """
    sides = {"first": first, "second": second, "winner": winner, "loser": loser, "weight": weight}
    scores = {"first_score": first_score, "second_score": second_score}
    reading = {"outcomes": as_list(outcomes), "lower_is_better": lower_is_better, "where": where}
    columns = VoteColumns(**checked_options(VoteColumns, sides | scores | reading, ""))
    by = checked(by, str | None, "by")
    rater = checked(rater, str | None, "rater")
    named = [*as_list(by), *as_list(rater), *as_list(cluster), *as_list(control)]
    taken = {part for name in named for part in [name, *re.split("[,:]", name)]}
    read = partial(read_votes, path, arms=as_list(arms), taken=taken, join=join, join_on=join_on)
    try:
        votes, table = read(columns)
        outcomes_used = True
    except UnusedOutcomes:
        if not as_list(judge):
            raise
        votes, table = read(replace(columns, outcomes=None))
        outcomes_used = False
    categories = _categories(table, table.column(by)) if by else {}
    covariates = read_covariates(table, votes, cluster, control, rater)
    whole = fit(votes, covariates)
    ranking, groups = rank_fit(whole, covariates), {}
    for name, rows in categories.items():
        # A category has too few of a rater's votes to judge them anew.
        part = covariates.take(rows)
        groups[name] = rank_fit(fit(votes.take(rows).compact(), part, whole.reliabilities), part)
    ranking = replace(
        ranking,
        groups=groups,
        notes=judging.unnamed_cluster_notes(table, covariates) + ranking.notes,
    )
    if whole.reliabilities is not None:
        ranking = judging.with_raters(ranking, table, votes, covariates, whole.reliabilities)
    judges = judging.read_judges(table, votes, names_in(table, judge), columns, outcomes_used)
    ranking = judging.with_judges(ranking, votes, judges)
    for caution in ranking.warnings:
        warn(caution)
    for name, group in groups.items():
        for caution in group.warnings:
            warn(f"Where {by} is {name!r}: {caution}")
    return ranking


def rank_fit(found: RankingFit, covariates: Covariates) -> Ranking:
    """The ranking that a fit gives. Its warnings are only listed, for the caller to issue."""
    votes, count = found.design.votes, found.design.arms
    order = np.argsort(-found.utilities.round(9), kind="stable")
    best_first, arms = np.ix_(order, order), [votes.arms[arm] for arm in order]
    tally = corrected = found.design.tally
    plain = []
    if covariates.controls or covariates.rater is not None:
        plain = on_elo_scale(found.design.plain_utilities)[order].tolist()
        outcome, factors = found.corrected()
        corrected = Tally.of(replace(votes, outcome=outcome, counts=votes.weight * factors))
    smoothed = corrected.win_rates(differences(found.utilities))[best_first]
    mixture = von_neumann_winner(smoothed - smoothed.T)
    tally = Tally(tally.wins[best_first], tally.ties[best_first])

    met = np.maximum(tally.met.round(), tally.met > 0).astype(int)
    observed = tally.points / np.where(met > 0, tally.met, np.nan)
    cycles = []
    for cycle in notable_cycles(tally):
        edges = cycle, np.roll(cycle, -1)
        names = [arms[arm] for arm in cycle]
        cycles.append(Cycle(names, observed[edges].tolist(), met[edges].tolist()))

    uncertainty = Uncertainty.of(found, list(covariates.clusters.values()))
    better = uncertainty.chances_better(found.utilities)[best_first]
    margins = uncertainty.margins()
    points = np.append(on_elo_scale(found.utilities), POINTS_PER_LOGIT * found.coefficients[count:])
    rows = points[:, None] + POINTS_PER_LOGIT * margins[:, None] * [0, -1, 1]
    effects = zip(covariates.controls, rows[count:].tolist(), strict=True)
    return Ranking(
        ratings=[Rating(arm, *row) for arm, row in zip(arms, rows[order].tolist(), strict=True)],
        von_neumann={arms[arm]: float(mixture[arm]) for arm in np.flatnonzero(mixture)},
        cycles=cycles,
        first_advantage=first_advantage(votes),
        votes=max(1, round(votes.weight.sum())),
        ties=round(tally.ties.sum() / 2),
        warnings=cautions(tally, arms),
        win_rates=observed,
        pair_votes=met,
        rank_ranges=rank_ranges(better).tolist(),
        plain_ratings=plain,
        chance_better=better,
        clusters={name: len(np.unique(codes)) for name, codes in covariates.clusters.items()},
        effects=[Effect(name, *row) for name, row in effects],
        notes=_notes(uncertainty, list(covariates.controls)),
    )


def _notes(uncertainty: Uncertainty, controls: list[str]) -> list[str]:
    """Where the votes are too few to trust an effect or an interval."""
    margins = zip(controls, uncertainty.margins()[uncertainty.arms :], strict=True)
    notes = [
        f"These votes say little about the effect of {name}: it hardly varies within pairs of arms."
        for name, margin in margins
        if margin > UNKNOWN_EFFECT
    ]
    effective_clusters = uncertainty.degrees_of_freedom[: uncertainty.arms] + 1
    if few := int(np.sum(effective_clusters < FEW_CLUSTERS - 0.5)):
        notes.append(
            f"For {few} of the arms, most votes lie in fewer than {FEW_CLUSTERS} clusters, so "
            "their intervals are only rough."
        )
    return notes


def _categories(table: Table, column: str) -> dict[str, np.ndarray]:
    """Each category's rows, under its first spelling. Letter case makes no difference."""
    codes, keys = table.labels(column, caseless)
    if len(keys) > MAX_CATEGORIES:
        raise DbtorchError(
            f"{table.source}: column {column!r} has {len(keys):,} values, and the limit is "
            f"{MAX_CATEGORIES}. Rank by a column of categories."
        )
    texts = table.texts(column)
    groups = {tidy(texts.iloc[rows[0]]) or BLANK: rows for rows in rows_by_group(codes)}
    # Padding puts 2 before 10.
    order = sorted(groups, key=lambda name: name.zfill(20) if name.isdigit() else caseless(name))
    return {name: groups[name] for name in order}
