"""The options that say how to read a log, and the columns that they name."""

from collections.abc import Sequence
from dataclasses import dataclass

from dbtorch.core.names import keyword
from dbtorch.data.io.table import Table
from dbtorch.data.votes.where import Where
from dbtorch.errors import DbtorchError

Pair = tuple[str, str]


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
    lower_is_better: bool | None = None  # for two scores: see `by_scores`
    weight: str | None = None  # how many votes a row stands for, or "none"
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
