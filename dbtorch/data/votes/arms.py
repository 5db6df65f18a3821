"""Which two columns of a log name the arms."""

import re

import pandas as pd

from dbtorch.core.names import is_id, keyword
from dbtorch.data.columns import (
    DECIDED_COLUMNS,
    DECIDED_SIDES,
    SIDE_COLUMNS,
    SIDES,
    THINGS,
    WINNER_COLUMNS,
    side_names,
)
from dbtorch.data.io.table import Table
from dbtorch.data.votes.columns import Pair, VoteColumns, find_pairs, named_pair
from dbtorch.data.votes.flags import flag
from dbtorch.errors import DbtorchError, suggest

_NAME_THEM = (
    "Give --first and --second, or --winner and --loser (env.first=COLUMN and so on, in a run)."
)


def arm_columns(table: Table, columns: VoteColumns) -> tuple[str, str, bool]:
    """The two arms' columns, and whether they are in the order shown."""
    winners = columns.winners(table)
    if pair := named_pair(table, columns.first, columns.second, "first and second"):
        if columns.loser:
            raise DbtorchError("first and second name the arms, so leave out the loser option.")
        return *pair, True
    if columns.loser:
        winner, *more = winners or [table.column("winner")]
        if more:
            raise DbtorchError("With a column of losers, name one column of winners.")
        return winner, table.column(columns.loser), False
    ordered, decided = find_pairs(table, SIDE_COLUMNS), find_pairs(table, DECIDED_COLUMNS)
    if not (found := ordered + decided or _decided_by_ending(table)):
        raise DbtorchError(
            f"Which columns of {table.source} name the two arms? {_NAME_THEM} "
            + suggest("", table.names)
        )
    if not (named := [pair for pair in found if not _holds_responses(table, pair)]):
        raise DbtorchError(
            f"{table.source}: {found[0][0]!r} and {found[0][1]!r} hold responses, and no column "
            f"names the arms. Add columns for the systems that wrote them. {_NAME_THEM}"
        )
    # A response's writer is the arm, however short the responses are.
    named = [pair for pair in named if "response" not in keyword(pair[0])] or named
    if shown := [pair for pair in named if pair in ordered]:
        verdicts = winners or table.find_all(WINNER_COLUMNS)[:1]
        pairs = _spoken_of(table, shown, verdicts)
        return *_only(table, pairs, ("first", "second")), True
    if winners and not (named := [pair for pair in named if [pair[0]] == winners]):
        raise DbtorchError(
            f"{table.source} lists winners and losers. Give --loser with --winner, or name the "
            "arms that its verdicts speak of with --first and --second."
        )
    return *_only(table, named, ("winner", "loser")), False


def _decided_by_ending(table: Table) -> list[Pair]:
    """Columns such as `essay_chosen` and `essay_not_chosen`, which share some of their names."""
    things = [
        match[1] or match[2]
        for word in dict.fromkeys(won for won, _ in DECIDED_SIDES)
        for column in table.columns
        if (match := re.fullmatch(f"{word}(.+)|(.+){word}", keyword(column)))
    ]
    return [
        (won, lost)
        for won, lost in find_pairs(table, side_names(things, DECIDED_SIDES))
        if (is_id(won) or table.numeric_share(won) < 1)
        and table.texts(won).isin(table.texts(lost)).any()
    ]


def _holds_responses(table: Table, pair: Pair) -> bool:
    """Whether the columns hold responses, which are long and seldom repeat, and not names."""
    texts = pd.concat([table.take(slice(1000)).texts(column) for column in pair])
    words, named = texts.str.count(r"\s+").mean() + 1, keyword(pair[0])
    if "response" in named or named == "chosen":
        return bool(words >= 4 or (words >= 2 and texts.is_unique and len(texts) > 6))
    sentences = texts.str.len().mean() >= 60 or texts.str.contains(r"[.!?]$").mean() > 0.5
    return bool(words >= 4 and sentences and texts.nunique() > len(texts) / 2)


def _spoken_of(table: Table, pairs: list[Pair], verdicts: list[str]) -> list[Pair]:
    """Those of `pairs` that the columns `verdicts` speak of, by column, by arm or by side."""
    letters = find_pairs(table, side_names(THINGS, [("x", "y")]))
    if len(pairs) == 1 and pairs[0] not in letters:
        return pairs
    said = {keyword(label) for column in verdicts for label in table.labels(column)[1]}
    by_side = [
        pair
        for sides in SIDES
        if said & _keywords(sides)
        for pair in find_pairs(table, side_names(THINGS, [sides]))
    ]
    for is_spoken_of in (
        lambda pair: said.intersection(keyword(name) for name in pair if len(name) > 1),
        lambda pair: pair in by_side,
        lambda pair: said.intersection(map(keyword, table.labels(pair[0])[1])) - {""},
    ):
        if found := list(filter(is_spoken_of, pairs)):
            return found
    # Unlike `left` and `right`, x and y need not be in the order shown.
    if pairs[0] in letters and (words := said & set().union(*map(_keywords, SIDES[:3]))):
        raise DbtorchError(
            f"{table.source}: is the side {min(words)!r} in {pairs[0][0]!r} or {pairs[0][1]!r}? "
            f"Give {_options(pairs[0], ('first', 'second'))} or the reverse (env.first=COLUMN and "
            "so on, in a run)."
        )
    return pairs


def _keywords(sides: Pair) -> set[str]:
    return {keyword(name) for pair in side_names(THINGS, [sides]) for name in pair}


def _only(table: Table, pairs: list[Pair], options: Pair) -> Pair:
    """The one pair of columns that names the arms. Others may give the same arms other names."""
    if len(pairs) == 1:
        return pairs[0]
    arms = [pd.factorize(pd.concat(map(table.texts, pair)))[0] for pair in pairs]
    if any((codes != arms[0]).any() for codes in arms[1:]):
        choices = " or ".join(_options(pair, options) for pair in pairs)
        raise DbtorchError(
            f"Which columns of {table.source} name the two arms? Give {choices} "
            f"(env.{options[0]}=COLUMN and so on, in a run)."
        )
    return min(pairs, key=lambda pair: table.numeric_share(pair[0]) == 1)


def _options(pair: Pair, options: Pair) -> str:
    return " ".join(map(flag, options, pair))
