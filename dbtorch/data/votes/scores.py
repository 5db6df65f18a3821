"""Who won each row of a log, from a number for each side: two scores, or two counts of wins."""

from typing import NamedTuple

import numpy as np

from dbtorch.data.columns import (
    COUNT_WORDS,
    HIGHER_WORDS,
    LOWER_WORDS,
    SIDES,
    THINGS,
    TIE_COUNT_COLUMNS,
    own_name,
    side_names,
    words_in,
)
from dbtorch.data.io.table import Table
from dbtorch.data.votes.columns import Pair, find_pairs
from dbtorch.errors import DbtorchError, warn


class Verdicts(NamedTuple):
    outcome: np.ndarray  # [N]: the first side's share of the win, or NaN
    # Where a row sums up many votes, [N, 3]: wins of the first side, of the second, and ties.
    counts: np.ndarray | None = None
    columns: tuple[str, ...] = ()  # those that were read


def side_columns(table: Table, sides: Pair, words: tuple[str, ...]) -> list[Pair]:
    """Pairs of columns named by one of `words` and the arms' own sides.

    So `home_score` goes with `home_team`, and `score_1` doesn't.
    """
    own = [sides]
    for pair in (*SIDES, *(pair[::-1] for pair in SIDES), ("winner", "loser")):
        if sides in find_pairs(table, side_names(THINGS, [pair])):
            own.append(pair)
    return [pair for pair in find_pairs(table, side_names(words, own)) if pair != sides]


def by_scores(table: Table, scores: Pair, lower_is_better: bool | None) -> Verdicts:
    """One vote a row, for the better score. With None that is the higher, unless it is in doubt."""
    first, second = (table.numbers(column) for column in scores)
    if lower_is_better is None and _lower_may_win(scores, first, second):
        raise DbtorchError(
            f"{table.source}: {scores[0]!r} and {scores[1]!r} look like ranks or costs. Say which "
            "wins, with --lower-is-better or --higher-is-better (env.lower_is_better=true or "
            "env.higher_is_better=true in a run)."
        )
    margin = second - first if lower_is_better else first - second
    return Verdicts((1 + np.sign(margin)) / 2, columns=scores)


def _lower_may_win(scores: Pair, first: np.ndarray, second: np.ndarray) -> bool:
    """By the columns' names or, where those say nothing, because the scores are 1st and 2nd."""
    words = set(words_in(own_name(scores[0]))) & set(words_in(own_name(scores[1])))
    if words.intersection(LOWER_WORDS) or any("rank" in word for word in words):
        return True
    values = set(np.unique(np.concatenate([first, second])[~np.isnan(np.tile(first + second, 2))]))
    return not words.intersection(HIGHER_WORDS) and {1, 2} <= values <= {1, 1.5, 2}


def by_counts(table: Table, wins: Pair) -> Verdicts:
    """As many votes a row as the columns `wins`, and one of ties, count."""
    counted = (*wins, *table.find_all(TIE_COUNT_COLUMNS)[:1])
    counts = np.zeros((len(table), 3))
    for place, column in enumerate(counted):
        counts[:, place] = np.nan_to_num(table.numbers(column))
        table.refuse(column, counts[:, place] < 0, "isn't a count. Correct it.")
    flags = by_scores(table, wins, lower_is_better=False)
    if counts.max() <= 1:
        return flags
    warn(
        f"{table.source}: took {list(counted)} as counts of votes. If each row is one match, give "
        "them as --first-score and --second-score."
    )
    return Verdicts(np.where(counts.any(1), flags.outcome, np.nan), counts, counted)


def are_counts(table: Table, sides: Pair, scores: Pair) -> bool:
    return scores in side_columns(table, sides, COUNT_WORDS)
