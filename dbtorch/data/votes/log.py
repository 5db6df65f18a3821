"""Logs of votes: two arms and a verdict in each row."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dbtorch.core.names import check_distinct, places_of
from dbtorch.data.columns import DECIDED_COLUMNS, SIDE_COLUMNS, WEIGHT_COLUMNS, exported_contexts
from dbtorch.data.io.joining import join_by_id
from dbtorch.data.io.reading import Source, read_table
from dbtorch.data.io.table import Table, joint_codes
from dbtorch.data.limits import check_limit
from dbtorch.data.votes.arms import arm_columns
from dbtorch.data.votes.columns import VoteColumns
from dbtorch.data.votes.validity import refuse_invalid
from dbtorch.data.votes.verdicts import read_decided, read_verdicts
from dbtorch.data.votes.weights import find_weight, read_weights
from dbtorch.data.votes.where import Where, conditions, matching_rows
from dbtorch.errors import DbtorchError, warn


@dataclass(frozen=True)
class Votes:
    """N rows of votes between two arms."""

    arms: list[str]
    first: np.ndarray  # [N], into `arms`
    second: np.ndarray  # [N]
    outcome: np.ndarray  # [N]: `first`'s share of the win, so 1/2 for a tie
    ordered: bool = True  # whether `first` was shown first
    counts: np.ndarray | None = None  # [N]: how many votes each row stands for, if not one
    columns: tuple[str, str] = ("", "")  # those that named the arms

    @property
    def weight(self) -> np.ndarray:
        return np.ones(len(self)) if self.counts is None else self.counts

    def __len__(self) -> int:
        return len(self.outcome)

    def take(self, rows: np.ndarray) -> "Votes":
        first, second, outcome = self.first[rows], self.second[rows], self.outcome[rows]
        counts = None if self.counts is None else self.counts[rows]
        return replace(self, first=first, second=second, outcome=outcome, counts=counts)

    def compact(self) -> "Votes":
        """The same votes, with the arms that have none left out of `arms`."""
        used = np.zeros(len(self.arms), bool)
        used[self.first] = used[self.second] = True
        places = np.cumsum(used) - 1
        arms = [arm for arm, has_votes in zip(self.arms, used, strict=True) if has_votes]
        return replace(self, arms=arms, first=places[self.first], second=places[self.second])


def read_vote_table(
    source: Source | Table, named: Iterable[object], also: Sequence[tuple[str, str]] = ()
) -> Table:
    """The table below any title. Its header has usual sides, those `also`, or columns `named`."""
    # Names such as `a` and `1` are as likely to be arms, so they don't mark the header.
    pairs = [*SIDE_COLUMNS, *DECIDED_COLUMNS, *also]
    usual = [name for pair in pairs for name in pair if len(name) > 1]
    return read_table(source, [*usual, *(name for name in named if isinstance(name, str))])


def read_votes(
    source: Source | Table,
    columns: VoteColumns | None = None,
    arms: Sequence[str] = (),
    taken: Collection[str] = (),
    *,
    self_duels: bool = False,
    join: Source | None = None,
    join_on: Sequence[str] | str | None = None,
) -> tuple[Votes, Table]:
    """The votes among `arms` (by default all), and their rows of the table.

    The columns `taken` have another use, such as the context, so they are never weights. Rows of
    an arm against itself are left out, unless `self_duels`. The table gains the columns of
    `join`, as by `join_by_id`.
    """
    columns = columns or VoteColumns()
    table = read_vote_table(source, (columns.first, columns.second, columns.winner, columns.loser))
    table, filters = _filtered(table, columns.where, join, join_on)
    first, second, ordered = arm_columns(table, columns)
    names, sides = _read_arms(table, first, second)
    verdicts = (read_verdicts if ordered else read_decided)(table, columns, (first, second))
    votes = Votes(names, *sides, verdicts.outcome, ordered, columns=(first, second))
    read = [first, second, *verdicts.columns]
    taken = [*table.find_all(taken), *filters, *exported_contexts(table)]
    weight = columns.weight
    # Beside counts of wins, a column such as `n` is their total.
    if weight is None and verdicts.counts is None:
        weight = _find_weight(table, votes, read, taken)
    votes = replace(votes, counts=read_weights(table, weight))

    unwanted = {"with other arms": np.zeros(len(votes), bool)}
    if arms:
        chosen = places_of(arms, names, table.source)
        unwanted["with other arms"] = ~(
            np.isin(votes.first, chosen) & np.isin(votes.second, chosen)
        )
    unwanted["with no verdict"] = np.isnan(votes.outcome)
    if not self_duels:
        unwanted["with an arm against itself"] = votes.first == votes.second
    unwanted["with a weight of 0"] = votes.weight == 0
    rows = np.arange(len(votes))
    for reason, marked in unwanted.items():
        table, rows = table.without(marked[rows], reason), rows[~marked[rows]]
    refuse_invalid(table, [*read, *taken])
    votes = votes.take(rows).compact()
    if verdicts.counts is not None:
        rows, result = np.nonzero(counts := verdicts.counts[rows])
        table, votes = table.take(rows), votes.take(rows)
        outcome, weights = np.array([1, 0, 0.5])[result], votes.weight * counts[rows, result]
        votes = replace(votes, outcome=outcome, counts=weights)
    check_limit(table.source, len(votes.arms), "arms", "Choose some with the arms option.")
    votes = replace(votes, counts=None) if (votes.weight == 1).all() else votes
    return votes, join_by_id(table, join, join_on)


def _filtered(
    table: Table, where: Where | None, join: Source | None, join_on: Sequence[str] | str | None
) -> tuple[Table, list[str]]:
    """The rows that `where` keeps, and the columns that it names, which may be in `join`."""
    try:
        whole, named = table, conditions(table, where)
    except DbtorchError:
        if join is None:
            raise
        named = conditions(whole := join_by_id(table, join, join_on), where)
    return table.take(matching_rows(whole, where)) if named else table, list(named)


def _find_weight(table: Table, votes: Votes, read: list[str], taken: list[str]) -> str | None:
    if not table.find_all(WEIGHT_COLUMNS) or np.isnan(votes.outcome).all():
        return None
    rows = np.flatnonzero(~np.isnan(votes.outcome))
    votes = votes.take(rows)
    sides = np.stack([votes.first, votes.second])
    # Winner and loser are the same pair either way round, with another result.
    one, other = sides if votes.ordered else np.sort(sides, 0)
    results = joint_codes([np.unique(votes.outcome, return_inverse=True)[1], votes.first])
    return find_weight(table.take(rows), joint_codes([one, other]), results, read, taken)


def _read_arms(
    table: Table, first: str, second: str
) -> tuple[list[str], tuple[np.ndarray, np.ndarray]]:
    """The names in alphabetical order, so that the rows' order changes nothing, and both sides."""
    sides = [table.labels(column) for column in (first, second)]
    names = sorted({name for _, labels in sides for name in labels})
    places = {name: place for place, name in enumerate(names)}
    one, other = (np.array([places[name] for name in labels])[codes] for codes, labels in sides)
    if "" in places:
        for column, arms in ((first, one), (second, other)):
            table.refuse(column, arms == places[""], "should name an arm. Fill in or drop the row.")
    # The rarer spelling is the likelier slip, so that is the one to point at.
    counts = np.bincount(one, minlength=len(names)) + np.bincount(other, minlength=len(names))
    order = np.argsort(-counts, kind="stable")
    check_distinct(
        [names[arm] for arm in order],
        lambda place: table.where(np.argmax((one == order[place]) | (other == order[place]))),
    )
    for name in names:
        if (bare := name.rstrip(".,;:")) != name and bare in places:
            warn(f"{table.source}: {name!r} and {bare!r} are two arms. If not, spell them alike.")
    return names, (one, other)
