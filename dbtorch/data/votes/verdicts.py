"""Which columns of a log say who won: verdicts, two scores, or two counts of wins."""

import contextlib

import numpy as np
import pandas as pd

from dbtorch.core.names import as_list, keyword
from dbtorch.data.columns import (
    COUNT_WORDS,
    RANK_WORDS,
    SCORE_WORDS,
    SCORELINE_COLUMNS,
    TIE_COLUMNS,
    WINNER_COLUMNS,
    WINNER_ENDINGS,
)
from dbtorch.data.io.table import Table
from dbtorch.data.votes.columns import Pair, VoteColumns, named_pair
from dbtorch.data.votes.flags import flag
from dbtorch.data.votes.outcomes import is_scoreline, read_outcomes
from dbtorch.data.votes.scores import Verdicts, are_counts, by_counts, by_scores, side_columns
from dbtorch.errors import DbtorchError, suggest, warn

_IN_A_RUN = "(env.winner=COLUMN and so on, in a run)."
_CHOOSE = f"Give --winner, or --first-score and --second-score {_IN_A_RUN}"


def read_verdicts(table: Table, columns: VoteColumns, sides: Pair) -> Verdicts:
    """Each row's result, for the arms in the columns `sides`.

    A column of verdicts is preferred to two columns of scores, unless an option asks for scores.
    """
    named, winners = _named_scores(table, columns), columns.winners(table)
    if named and winners:
        raise DbtorchError("Give either the winner option or the two scores, and not both.")
    if named:
        _refuse_unused(columns.outcomes, "outcomes", f"the result comes from {named}")
        return by_scores(table, named, columns.lower_is_better)
    if winners:
        return _by_verdicts(table, columns, winners, sides)
    scores = side_columns(table, sides, SCORE_WORDS + COUNT_WORDS)
    usual = _usual_winners(table, sides)
    if not usual and not scores:
        scores = side_columns(table, sides, RANK_WORDS)
    if scores and (not usual or (columns.lower_is_better and keyword(usual[0]) != "winner")):
        _refuse_unused(columns.outcomes, "outcomes", f"the result comes from {scores[0]}")
        return _by_usual_scores(table, columns, sides, scores)
    if not usual:
        several = _like_winners(table, sides)
        hint = f"To average several: --winner {','.join(several)}" if len(several) > 1 else ""
        raise DbtorchError(
            f"Which column of {table.source} says who won? {_CHOOSE} "
            + (hint or suggest("", table.names))
        )
    return _by_usual_verdicts(table, columns, sides, usual, scores)


def read_decided(table: Table, columns: VoteColumns, sides: Pair) -> Verdicts:
    """The results in a log of winners and losers. Equal scores or a `tie` column mark ties."""
    _refuse_unused(columns.outcomes, "outcomes", f"{sides[0]!r} names the winner")
    _refuse_unused(columns.lower_is_better, "lower_is_better", f"{sides[0]!r} names the winner")
    named = _named_scores(table, columns)
    if not named and (counted := side_columns(table, sides, COUNT_WORDS)):
        return by_counts(table, counted[0])
    tied, read = np.zeros(len(table), bool), table.find_all(TIE_COLUMNS)
    for column in read:
        tied |= table.numbers(column) > 0
    for one, other in [named] if named else side_columns(table, sides, SCORE_WORDS)[:1]:
        tied |= table.numbers(one) == table.numbers(other)
    return Verdicts(np.where(tied, 0.5, 1), columns=tuple(read))


def _refuse_unused(value: object, option: str, reason: str) -> None:
    if value:
        raise DbtorchError(f"{option} would have no effect, because {reason}. Leave it out.")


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


def _by_verdicts(table: Table, columns: VoteColumns, winners: list[str], sides: Pair) -> Verdicts:
    """The mean of the verdicts in the columns `winners`."""
    lower, listed = bool(columns.lower_is_better), as_list(columns.outcomes)
    if lower and not any(is_scoreline(table, name) for name in winners):
        _refuse_unused(lower, "lower_is_better", f"{winners[0]!r} holds verdicts, not scores")
    outcomes = [read_outcomes(table, name, *sides, listed, lower) for name in winners]
    given = np.sum(~np.isnan(outcomes), 0)
    if partial := np.count_nonzero((given > 0) & (given < len(winners))):
        warn(f"{table.source}: {partial:,} rows lack a verdict of {winners}, and take the others'.")
    mean = np.nansum(outcomes, 0) / np.where(given > 0, given, np.nan)
    return Verdicts(mean, columns=tuple(winners))


def _by_usual_scores(
    table: Table, columns: VoteColumns, sides: Pair, scores: list[Pair]
) -> Verdicts:
    found = [by_scores(table, scores[0], columns.lower_is_better)]
    found += _readable_scores(table, columns, scores[1:])
    _refuse_disagreement(table, found)
    if are_counts(table, sides, scores[0]) and not columns.lower_is_better:
        return by_counts(table, scores[0])
    return found[0]


def _by_usual_verdicts(
    table: Table, columns: VoteColumns, sides: Pair, usual: list[str], scores: list[Pair]
) -> Verdicts:
    """The verdicts in the first of `usual`, checked against the other columns that give results."""
    qualified = [name for name in _like_winners(table, sides) if name not in usual]
    others: list[Verdicts] = []
    for name in usual[1:] + qualified:
        with contextlib.suppress(DbtorchError):  # then it holds no verdicts, as a `label` may not
            others.append(_by_verdicts(table, columns, [name], sides))
    scored = _readable_scores(table, columns, scores)
    try:
        verdicts = _by_verdicts(table, columns, usual[:1], sides)
    except DbtorchError as error:
        if columns.outcomes or not others + scored:
            raise
        for other in others + scored:
            if other.columns[0] not in qualified and _spells_out(table, other, usual[0]):
                return other
        choices = " or ".join(map(_option_for, others + scored))
        raise DbtorchError(f"{error} Or read other columns, with {choices}") from None
    # Beside a plain `winner`, a `gpt4_winner` or a scoreline is a second opinion.
    is_plain = keyword(usual[0]) == "winner"
    rivals = [
        other
        for other in others
        if not is_scoreline(table, other.columns[0])
        and not (is_plain and other.columns[0] in qualified)
    ]
    _refuse_disagreement(table, [verdicts, *rivals])
    if unread := [o.columns[0] for o in others if o.columns[0] in qualified and is_plain]:
        warn(f"{table.source}: took {usual[0]!r} as the verdict, not {unread}. {_CHOOSE}")
    for other in scored:
        if (differ := _differing(verdicts, other)).any():
            warn(
                f"{table.where(differ.argmax())}: the verdict in {usual[0]!r} and the scores in "
                f"{other.columns} disagree, in {differ.sum():,} of {len(table):,} rows. Took the "
                f"verdict. {_CHOOSE}"
            )
    return verdicts


def _readable_scores(table: Table, columns: VoteColumns, scores: list[Pair]) -> list[Verdicts]:
    found = []
    for pair in scores:
        with contextlib.suppress(DbtorchError):  # they hold no numbers
            found.append(by_scores(table, pair, columns.lower_is_better))
    return found


def _spells_out(table: Table, verdicts: Verdicts, column: str) -> bool:
    """Whether `column` is `verdicts` in other words or numbers, one for each result."""
    cells = pd.DataFrame({"cell": table.texts(column).to_numpy(), "outcome": verdicts.outcome})
    cells = cells.drop_duplicates()
    blanks_agree = ((cells.cell == "") == cells.outcome.isna()).all()
    return bool(blanks_agree and cells.cell.is_unique and cells.outcome.is_unique)


def _differing(one: Verdicts, other: Verdicts) -> np.ndarray:
    """The rows [N] in which both have a result, and not the same winner."""
    return np.abs(np.sign(one.outcome - 0.5) - np.sign(other.outcome - 0.5)) > 0


def _refuse_disagreement(table: Table, found: list[Verdicts]) -> None:
    for other in found[1:]:
        if (differ := _differing(found[0], other)).any():
            raise DbtorchError(
                f"{table.where(differ.argmax())}: {list(found[0].columns)} and "
                f"{list(other.columns)} disagree on who won, in {differ.sum():,} of {len(table):,} "
                f"rows. Give {_option_for(found[0])} or {_option_for(other)} {_IN_A_RUN}"
            )


def _option_for(verdicts: Verdicts) -> str:
    names = ["winner"] if len(verdicts.columns) == 1 else ["first-score", "second-score"]
    return " ".join(map(flag, names, verdicts.columns))
