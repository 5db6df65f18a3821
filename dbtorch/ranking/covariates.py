"""What a log says of each vote besides its result: its clusters, its rater and its style."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from dbtorch.core.names import as_list, keyword
from dbtorch.data.columns import ITEM_COLUMNS, RATER_COLUMNS
from dbtorch.data.io.table import Table, joint_codes
from dbtorch.data.votes.log import Votes
from dbtorch.data.votes.tallies import count_pairs
from dbtorch.errors import DbtorchError, warn

SIDE, BLANK = "side", "(blank)"
MAX_CLUSTER_COLUMNS = 3
# A column makes clusters if the average vote shares its value with this many others.
_MIN_SHARING = 0.5
_MARKDOWN = {
    "headings": r"(?m)^ {0,3}#{1,6}\s",
    "lists": r"(?m)^[ \t]*(?:[-*+]|\d+[.)])\s",
    "bold": r"\*\*[^*\n]+\*\*|__[^_\n]+__",
}


@dataclass(frozen=True)
class Covariates:
    """What a fit allows for besides the arms. Each array has a value for each of N votes."""

    clusters: dict[str, np.ndarray] = field(default_factory=dict)  # codes, by column
    controls: dict[str, np.ndarray] = field(default_factory=dict)  # each favours `first` if > 0
    rater: np.ndarray | None = None  # into `raters`
    raters: Sequence[str] = ()
    topic: np.ndarray | None = None  # codes of groups of votes, in which arms may truly differ

    def take(self, rows: np.ndarray) -> "Covariates":
        clusters, controls = (
            {name: values[rows] for name, values in part.items()}
            for part in (self.clusters, self.controls)
        )
        rater, topic = (None if each is None else each[rows] for each in (self.rater, self.topic))
        return replace(self, clusters=clusters, controls=controls, rater=rater, topic=topic)


def can_tell_side(votes: Votes) -> bool:
    """Whether the votes can tell the effect of the side shown from the arms' strengths.

    That takes a pair in both orders, and a win for each side: else the order may be the result.
    """
    shown = count_pairs(votes) > 0
    each_side_won = (votes.outcome > 0.5).any() and (votes.outcome < 0.5).any()
    return bool(votes.ordered and each_side_won and (shown & shown.T).any())


def names_in(table: Table, option: Any) -> list[str]:
    """The names in an option, split at commas unless the whole text is a column's name."""
    parts = ([name] if table.find([name]) else name.split(",") for name in as_list(option))
    return list(dict.fromkeys(name.strip() for part in parts for name in part))


def read_covariates(
    table: Table, votes: Votes, cluster: Any, control: Any, rater: str | None
) -> Covariates:
    """Read the columns that `rank`'s options name. `table` has a row for each of the `votes`."""
    columns = list(dict.fromkeys(map(table.column, names_in(table, cluster))))
    if len(columns) > MAX_CLUSTER_COLUMNS:
        raise DbtorchError(f"Cluster by at most {MAX_CLUSTER_COLUMNS} columns, not {columns}.")
    clusters = {column: cluster_codes(table, column) for column in columns}
    for column, codes in clusters.items():
        if codes.max() == 0:
            raise DbtorchError(
                f"{table.source}: column {column!r} has one value, so it makes no clusters."
            )
    controls: dict[str, np.ndarray] = {}
    for name in names_in(table, control):
        controls |= _side(table, votes) if keyword(name) == SIDE else _contrasts(table, name)
    if rater is None:
        return Covariates(clusters, controls)
    codes, names = table.labels(table.column(rater))
    if len(names) < 2:
        raise DbtorchError(f"{table.source}: column {rater!r} has one rater, and none to compare.")
    return Covariates(clusters, controls, codes, [name or BLANK for name in names])


def cluster_codes(table: Table, column: str) -> np.ndarray:
    """Each row's cluster [N], numbered from 0. Each blank is a cluster of its own."""
    cells = table.cells(column)
    if cells.dtype.kind in "iu" and not cells.hasnans:
        return pd.factorize(cells)[0]
    codes, names = pd.factorize(table.texts(column))
    return pd.factorize(np.where((names == "")[codes], -1 - np.arange(len(codes)), codes))[0]


def unnamed_clusters(table: Table, named: dict[str, np.ndarray]) -> list[str]:
    """Columns of prompts or raters that repeat, and that no named cluster covers."""
    wanted = set(map(keyword, ITEM_COLUMNS + RATER_COLUMNS))
    found: dict[str, np.ndarray] = {}
    for column in (name for name in table.columns if keyword(name) in wanted):
        sizes = np.bincount(codes := cluster_codes(table, column))
        covered = (
            joint_codes([codes, other]).max() == codes.max() for other in (named | found).values()
        )
        if len(sizes) > 1 and sizes @ (sizes - 1) >= _MIN_SHARING * len(codes) and not any(covered):
            found[column] = codes
    return list(found)


def contrast(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(a - b) / (a + b), and 0 where both are 0."""
    return (first - second) / np.where(first + second > 0, first + second, 1)


def _side(table: Table, votes: Votes) -> dict[str, np.ndarray]:
    if not votes.ordered:
        raise DbtorchError(
            f"{table.source} lists winners and losers, and not which was shown first, so it "
            "can't be controlled for the side."
        )
    return {SIDE: np.ones(len(votes))}


def _contrasts(table: Table, pair: str) -> dict[str, np.ndarray]:
    """The covariates for `A:B`: one for amounts, or the length and Markdown counts for texts."""
    if len(names := pair.split(":")) != 2:
        raise DbtorchError(
            f"Can't control for {pair!r}. Give '{SIDE}', or the first and the second side's "
            "columns as COLUMN_A:COLUMN_B."
        )
    columns = [table.column(name.strip()) for name in names]
    head = table.take(slice(1000))
    if any(head.numeric_share(column) >= 0.5 for column in columns):
        measures = {pair: [_amounts(table, column) for column in columns]}
    else:
        first, second = (_styles(table.texts(column)) for column in columns)
        measures = {f"{name} of {pair}": [first[name], second[name]] for name in first}
    found = {name: contrast(*sides) for name, sides in measures.items()}
    if not (varying := {name: values for name, values in found.items() if values.any()}):
        raise DbtorchError(
            f"{table.source}: {columns} never differ, so there is no effect to find."
        )
    if constant := [name for name in found if name not in varying]:
        warn(f"{table.source}: left out {constant}, in which the two sides never differ.")
    return varying


def _amounts(table: Table, column: str) -> np.ndarray:
    amounts = table.numbers(column)
    table.refuse(column, ~(amounts >= 0), "should be an amount of 0 or more. Correct or drop it.")
    return amounts


def _styles(texts: pd.Series) -> dict[str, np.ndarray]:
    """Each text's length, and its count of each kind of Markdown: [N] each."""
    # A response is often voted on many times, so each is measured once.
    codes, distinct = pd.factorize(texts)
    counts = {name: distinct.str.count(pattern) for name, pattern in _MARKDOWN.items()}
    measures = {"length": distinct.str.len()} | counts
    return {name: np.asarray(values, float)[codes] for name, values in measures.items()}
