"""Who won each row of a log: from verdicts, from two scores, or from two counts of wins."""

from typing import NamedTuple

import numpy as np

from dbtorch.core.names import as_list, keyword
from dbtorch.data.columns import (
    COUNT_WORDS,
    SCORE_WORDS,
    SCORELINE_COLUMNS,
    SIDES,
    THINGS,
    TIE_COLUMNS,
    TIE_COUNT_COLUMNS,
    WINNER_COLUMNS,
    WINNER_ENDINGS,
    side_names,
)
from dbtorch.data.io.table import Table
from dbtorch.data.votes.columns import Pair, VoteColumns, find_pairs, named_pair
from dbtorch.data.votes.outcomes import is_scoreline, read_outcomes
from dbtorch.errors import DbtorchError, suggest, warn

_CHOOSE = (
    "Give --winner, or --first-score and --second-score (env.winner=COLUMN and so on, in a run)."
)


class Verdicts(NamedTuple):
    outcome: np.ndarray  # [N]: the first side's share of the win, or NaN
    # Where a row sums up many votes, [N, 3]: wins of the first side, of the second, and ties.
    counts: np.ndarray | None = None
    columns: tuple[str, ...] = ()  # those that were read


def read_verdicts(table: Table, columns: VoteColumns, sides: Pair) -> Verdicts:
    """Each row's result, for the arms in the columns `sides`.

    A column of verdicts is preferred to two columns of scores, unless an option asks for scores.
    """
    named = _named_scores(table, columns)
    scores = [named] if named else _side_columns(table, sides, SCORE_WORDS + COUNT_WORDS)
    winners = columns.winners(table)
    usual = [] if winners else _usual_winners(table, sides)
    asked_for_scores = named or (
        scores and columns.lower_is_better and usual[:1] != table.find_all(["winner"])[:1]
    )
    if asked_for_scores or (scores and not winners + usual):
        passed_over = [*winners, *usual, *scores[1:]]
        if passed_over and (winners or not named):
            warn(f"{table.source}: took the result from {scores[0]}, not {passed_over}. {_CHOOSE}")
        return _by_scores(table, columns, sides, scores[0], bool(named))
    if not winners + usual:
        several = _like_winners(table, sides)
        hint = f"To average several: --winner {','.join(several)}" if len(several) > 1 else ""
        raise DbtorchError(
            f"Which column of {table.source} says who won? {_CHOOSE} "
            + (hint or suggest("", table.columns))
        )
    try:
        outcome = _mean_outcome(table, columns, winners or usual[:1], sides)
    except DbtorchError as error:
        if winners or columns.outcomes or not scores or keyword(usual[0]) == "winner":
            raise
        warn(f"Took the result from {scores[0]}, since {usual[0]!r} can't be read. {error}")
        return _by_scores(table, columns, sides, scores[0], named=False)
    if not winners:
        others = [
            name for name in dict.fromkeys(usual + _like_winners(table, sides)) if name != usual[0]
        ]
        if others:
            warn(f"{table.source}: took {usual[0]!r} as the verdict, not {others}. {_CHOOSE}")
        for pair in scores:
            _warn_if_scores_disagree(table, usual[0], outcome, pair, columns.lower_is_better)
    return Verdicts(outcome, columns=tuple(winners or usual[:1]))


def read_decided(table: Table, columns: VoteColumns, sides: Pair) -> Verdicts:
    """The results in a log of winners and losers. Equal scores or a `tie` column mark ties."""
    if columns.outcomes or columns.lower_is_better:
        warn(f"outcomes and lower_is_better have no effect, because {sides[0]!r} names the winner.")
    tied = np.zeros(len(table), bool)
    named = _named_scores(table, columns)
    for one, other in [named] if named else _side_columns(table, sides, SCORE_WORDS)[:1]:
        tied |= table.numbers(one) == table.numbers(other)
    if not named and (counted := _side_columns(table, sides, COUNT_WORDS)):
        return _by_scores(table, VoteColumns(), sides, counted[0], named=False)
    for column in table.find_all(TIE_COLUMNS):
        tied |= table.numbers(column) > 0
    return Verdicts(np.where(tied, 0.5, 1))


def _named_scores(table: Table, columns: VoteColumns) -> Pair | None:
    options = "first_score and second_score"
    return named_pair(table, columns.first_score, columns.second_score, options)


def _usual_winners(table: Table, sides: Pair) -> list[str]:
    scorelines = [name for name in table.find_all(SCORELINE_COLUMNS) if is_scoreline(table, name)]
    return [name for name in table.find_all(WINNER_COLUMNS) + scorelines if name not in sides]


def _like_winners(table: Table, sides: Pair) -> list[str]:
    """Columns whose names end like a verdict's, such as `gpt4_winner`."""
    return [
        name
        for name in table.columns
        if keyword(name).endswith(WINNER_ENDINGS) and name not in sides
    ]


def _mean_outcome(
    table: Table, columns: VoteColumns, winners: list[str], sides: Pair
) -> np.ndarray:
    if columns.lower_is_better and not any(is_scoreline(table, name) for name in winners):
        warn(f"lower_is_better has no effect, because {winners[0]!r} holds verdicts, not scores.")
    listed = as_list(columns.outcomes)
    outcomes = [read_outcomes(table, n, *sides, listed, columns.lower_is_better) for n in winners]
    given = np.sum(~np.isnan(outcomes), 0)
    if partial := np.count_nonzero((given > 0) & (given < len(winners))):
        warn(f"{table.source}: {partial:,} rows lack a verdict of {winners}, and take the others'.")
    return np.nansum(outcomes, 0) / np.where(given > 0, given, np.nan)


def _side_columns(table: Table, sides: Pair, words: tuple[str, ...]) -> list[Pair]:
    """Pairs of columns named by one of `words` and the arms' own sides.

    So `home_score` goes with `home_team`, and `score_1` doesn't.
    """
    own = [sides]
    for pair in (*SIDES, *(pair[::-1] for pair in SIDES), ("winner", "loser")):
        if sides in find_pairs(table, side_names(THINGS, [pair])):
            own.append(pair)
    return [pair for pair in find_pairs(table, side_names(words, own)) if pair != sides]


def _higher_wins(table: Table, scores: Pair, lower_is_better: bool) -> np.ndarray:
    margin = table.numbers(scores[0]) - table.numbers(scores[1])
    return (1 + np.sign(-margin if lower_is_better else margin)) / 2


def _by_scores(
    table: Table, columns: VoteColumns, sides: Pair, scores: Pair, named: bool
) -> Verdicts:
    if columns.outcomes:
        warn(f"outcomes has no effect, because the result comes from {scores}.")
    outcome = _higher_wins(table, scores, columns.lower_is_better)
    if named or columns.lower_is_better or scores not in _side_columns(table, sides, COUNT_WORDS):
        return Verdicts(outcome, columns=scores)
    counted = [*scores, *table.find_all(TIE_COUNT_COLUMNS)[:1]]
    counts = np.zeros((len(table), 3))
    for place, column in enumerate(counted):
        counts[:, place] = np.nan_to_num(table.numbers(column))
        table.refuse(column, counts[:, place] < 0, "isn't a count. Correct it.")
    if counts.max() <= 1:  # flags, not counts
        return Verdicts(outcome, columns=scores)
    warn(
        f"{table.source}: took {counted} as counts of votes. If each row is one match, give them "
        "as --first-score and --second-score."
    )
    return Verdicts(np.where(counts.any(1), outcome, np.nan), counts, tuple(counted))


def _warn_if_scores_disagree(
    table: Table, winner: str, outcome: np.ndarray, scores: Pair, lower_is_better: bool
) -> None:
    try:
        by_scores = _higher_wins(table, scores, lower_is_better)
    except DbtorchError:
        return  # they hold no numbers, so there is nothing to compare
    if (differ := np.abs(np.sign(outcome - 0.5) - np.sign(by_scores - 0.5)) > 0).any():
        warn(
            f"{table.where(differ.argmax())}: the verdict in {winner!r} and the scores in {scores} "
            f"disagree, in {differ.sum():,} of {len(table):,} rows. Took the verdict. {_CHOOSE}"
        )
