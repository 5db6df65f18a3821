"""Which columns of a log hold the arms, and how much each row counts."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dbtorch.core.names import keyword
from dbtorch.data.columns import DECIDED_COLUMNS, SIDE_COLUMNS, THINGS, WEIGHT_COLUMNS, side_names
from dbtorch.data.io.table import Table
from dbtorch.data.votes.where import Where
from dbtorch.errors import DbtorchError, suggest, warn

Pair = tuple[str, str]

NO_WEIGHT = "none"
_NAME_THEM = (
    "Give --first and --second, or --winner and --loser (env.first=COLUMN and so on, in a run)."
)


@dataclass(frozen=True)
class VoteColumns:
    """Which columns hold a vote. What is left as None is recognised by its usual name."""

    first: str | None = None
    second: str | None = None
    winner: str | list[str] | None = None  # the verdicts of several columns are averaged
    loser: str | None = None
    first_score: str | None = None
    second_score: str | None = None
    outcomes: list[str] | str | None = None  # see `read_outcomes`
    lower_is_better: bool = False  # for two scores
    weight: str | None = None  # how many votes a row stands for, or `NO_WEIGHT`
    where: Where | None = None  # the rows to read: see `rows_where`

    def winners(self, table: Table) -> list[str]:
        """The columns that `winner` names: a list, or one text with commas between them."""
        if isinstance(self.winner, str):
            whole = table.find([self.winner])
            return [whole] if whole else [table.column(n.strip()) for n in self.winner.split(",")]
        return [table.column(name) for name in self.winner or ()]


def find_pairs(table: Table, pairs: Sequence[Pair]) -> list[Pair]:
    present = set(map(keyword, table.columns))
    found = [pair for pair in pairs if {keyword(pair[0]), keyword(pair[1])} <= present]
    return list(dict.fromkeys((table.column(one), table.column(other)) for one, other in found))


def named_pair(table: Table, one: str | None, other: str | None, options: str) -> Pair | None:
    if one is None and other is None:
        return None
    if one is None or other is None or table.column(one) == table.column(other):
        raise DbtorchError(f"Give {options} together, and a different column for each.")
    return table.column(one), table.column(other)


def arm_columns(table: Table, columns: VoteColumns) -> tuple[str, str, bool]:
    """The two arms' columns, and whether they are in the order shown."""
    if pair := named_pair(table, columns.first, columns.second, "first and second"):
        if columns.loser:
            warn("The loser option has no effect, because first and second name the arms.")
        return *pair, True
    if columns.loser:
        winner, *more = columns.winners(table) or [table.column("winner")]
        if more:
            raise DbtorchError("With a column of losers, name one column of winners.")
        return winner, table.column(columns.loser), False
    ordered, decided = find_pairs(table, SIDE_COLUMNS), find_pairs(table, DECIDED_COLUMNS)
    if not ordered + decided:
        raise DbtorchError(
            f"Which columns of {table.source} name the two arms? {_NAME_THEM} "
            + suggest("", table.columns)
        )
    names = (pair for pair in ordered + decided if not _holds_responses(table, pair))
    if (pair := next(names, None)) is None:
        raise DbtorchError(
            f"{table.source}: {_quoted([*ordered, *decided][0])} hold responses, and no column "
            f"names the arms. Add columns for the systems that wrote them. {_NAME_THEM}"
        )
    others = [other for other in ordered + (decided if pair in decided else []) if other != pair]
    # Unlike `left` and `right`, x and y need not be the sides that the verdicts speak of.
    if others or pair in find_pairs(table, side_names(THINGS, [("x", "y")])):
        passed_over = f", not {' or '.join(map(_quoted, others))}" if others else ""
        warn(f"{table.source}: took {_quoted(pair)} as the arms{passed_over}. {_NAME_THEM}")
    return *pair, pair in ordered


def _quoted(pair: Pair) -> str:
    return f"{pair[0]!r} and {pair[1]!r}"


def _holds_responses(table: Table, pair: Pair) -> bool:
    """Whether the columns hold responses, which are long and seldom repeat, and not names."""
    texts = pd.concat([table.take(slice(1000)).texts(column) for column in pair])
    words, named = texts.str.count(r"\s+").mean() + 1, keyword(pair[0])
    if "response" in named or named == "chosen":
        return bool(words >= 4 or (words >= 2 and texts.is_unique and len(texts) > 6))
    sentences = texts.str.len().mean() >= 60 or texts.str.contains(r"[.!?]$").mean() > 0.5
    return bool(words >= 4 and sentences and texts.nunique() > len(texts) / 2)


def read_weights(table: Table, weight: str | None, taken: Collection[str]) -> np.ndarray:
    """How many votes each row stands for, [N]. The columns `taken` have another use."""
    if weight == NO_WEIGHT and not table.find([weight]):
        return np.ones(len(table))
    column = _usual_weight(table, taken) if weight is None else table.column(weight)
    if column is None:
        return np.ones(len(table))
    weights = table.numbers(column)
    remedy = f"Correct it, or count each row once with --weight {NO_WEIGHT}."
    table.refuse(column, ~((weights >= 0) & (weights < 1e15)), f"isn't a weight. {remedy}")
    if table.decimal_comma:
        grouped = table.texts(column).str.fullmatch(r"[1-9][0-9]{0,2}\.[0-9]{3}")
        table.refuse(column, grouped, "has an ambiguous point. Write it with no thousands mark.")
    return weights


def _usual_weight(table: Table, taken: Collection[str]) -> str | None:
    found = [name for name in table.find_all(WEIGHT_COLUMNS) if name not in taken]
    option = f"--weight COLUMN or --weight {NO_WEIGHT} (env.weight=... in a run)"
    usable = [
        name
        for name in found
        if table.numeric_share(name) == 1 and not _numbers_the_rows(table, name)
    ]
    if len(usable) > 1:
        raise DbtorchError(f"{table.source}: any of {usable} could weigh a row. Give {option}.")
    if found and not usable:
        warn(f"{table.source}: each row counts once, whatever is in {found}. Choose by {option}.")
    if usable and (table.numbers(usable[0]) != 1).any():
        warn(f"{table.source}: each row counts as often as {usable[0]!r} says. Choose by {option}.")
    return usable[0] if usable else None


def _numbers_the_rows(table: Table, column: str) -> bool:
    """Whether the column just numbers the rows, rising by 1 through more than three of them."""
    return len(table) > 3 and bool((np.diff(table.numbers(column)) == 1).all())
