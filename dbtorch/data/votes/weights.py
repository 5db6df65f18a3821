"""How many votes each row of a log stands for."""

from collections.abc import Collection
from typing import NoReturn

import numpy as np
import pandas as pd

from dbtorch.core.names import keyword
from dbtorch.data.columns import VOTE_WEIGHT, WEIGHT_COLUMNS
from dbtorch.data.io.table import Table, joint_codes
from dbtorch.data.votes.flags import flag
from dbtorch.errors import DbtorchError, warn

NO_WEIGHT = "none"


def read_weights(table: Table, column: str | None) -> np.ndarray:
    """The numbers in `column`, or ones for None or `NO_WEIGHT`: [N]."""
    if column is None or (column == NO_WEIGHT and not table.find([column])):
        return np.ones(len(table))
    weights = table.numbers(column := table.column(column))
    remedy = f"Correct it, or count each row once with --weight {NO_WEIGHT}."
    table.refuse(column, ~((weights >= 0) & (weights < 1e15)), f"isn't a weight. {remedy}")
    is_count = keyword(column) in map(keyword, WEIGHT_COLUMNS) and "weight" not in keyword(column)
    if table.decimal_comma or is_count:
        grouped = table.texts(column).str.fullmatch(r"[1-9][0-9]{0,2}\.[0-9]{3}")
        table.refuse(column, grouped, "has an ambiguous point. Write it with no thousands mark.")
    return weights


def find_weight(
    table: Table,
    pairs: np.ndarray,
    results: np.ndarray,
    read: Collection[str],
    taken: Collection[str],
) -> str | None:
    """The column that counts each row's votes, if there is one. A doubtful one is refused.

    `pairs` and `results` [N] are codes for each row's arms and verdict, which came from the
    columns `read`. The columns `taken` have another use.
    """
    found = [name for name in table.find_all(WEIGHT_COLUMNS) if name not in [*read, *taken]]
    if (own := table.find([VOTE_WEIGHT])) in found:
        return own
    if not (possible := [name for name in found if _may_count(table, name)]):
        return None
    if len(possible) > 1:
        _refuse(table, possible, f"any of {possible} could weigh a row")
    column = possible[0]
    doubt = f"column {column!r} may or may not say how many votes a row stands for"
    if table.numeric_share(column) < 1 or (np.nan_to_num(table.numbers(column)) % 1).any():
        _refuse(table, possible, f"{doubt}, since it isn't all whole numbers")
    others = [name for name in table.columns if name not in [*read, *found]]
    if not _is_tally(table, pairs, results, others):
        _refuse(table, possible, f"{doubt}, since the rows look like single votes")
    warn(f"{table.source}: each row counts as often as {column!r} says, since none repeats.")
    return column


def _may_count(table: Table, column: str) -> bool:
    """Whether it has numbers that would change anything, other than the rows' own numbers."""
    if not (share := table.numeric_share(column)) > 0:
        return False
    if share < 1:
        return True
    numbers = table.numbers(column)
    in_order = len(table) > 3 and numbers[0] in (0, 1) and (np.diff(numbers) == 1).all()
    return not in_order and not (numbers == 1).all()


def _is_tally(table: Table, pairs: np.ndarray, results: np.ndarray, others: list[str]) -> bool:
    """Whether the table has one row for each pair and verdict, perhaps within categories.

    An id, a time or a prompt also keeps rows from repeating. So beside `others`, most rows must
    share their pair with another verdict, which single votes seldom do without a repeat.
    """
    categories = [name for name in others if table.texts(name).nunique() <= len(table) / 2]
    for within in ([], categories):
        groups = joint_codes([pairs, table.groups(within)[0]])
        if not pd.Series(joint_codes([groups, results])).duplicated().any():
            return not others or bool(np.mean(np.bincount(groups)[groups] > 1) > 0.5)
    return False


def _refuse(table: Table, columns: list[str], reason: str) -> NoReturn:
    options = " or ".join(flag("weight", name) for name in columns)
    raise DbtorchError(
        f"{table.source}: {reason}. To count by it, give {options}. To count each row once, give "
        f"--weight {NO_WEIGHT} (env.weight={NO_WEIGHT} in a run)."
    )
