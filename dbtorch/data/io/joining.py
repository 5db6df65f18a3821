"""Columns from a second file, matched to a table's rows by id."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from dbtorch.core.names import as_list, is_id, keyword
from dbtorch.data.io.reading import Source, read_table
from dbtorch.data.io.table import Table
from dbtorch.errors import DbtorchError


def join_by_id(table: Table, source: Source | None, on: str | Sequence[str] | None) -> Table:
    """`table` with the columns of `source`, which take the place of any of the same name.

    `on` is the id column, or its name in `table` and then its name in `source`.
    """
    names = as_list(on)
    if source is None:
        if names:
            raise DbtorchError("join_on needs a second file. Name it with the join option.")
        return table
    other = read_table(source)
    names = names or _shared_ids(table, other)
    if len(names) not in (1, 2):
        raise DbtorchError(
            f"Which column joins {table.source} to {other.source}? Give --join-on COLUMN "
            "(env.join_on=COLUMN in a run), or two names where the files differ: ONE,OTHER."
        )
    here, there = table.column(names[0]), other.column(names[-1])
    known = pd.Index(_ids(other, there))
    other.refuse(there, known.duplicated(), "repeats an id. Keep one row for each.")
    rows = known.get_indexer(pd.Index(_ids(table, here)))
    table.refuse(here, rows < 0, f"isn't an id in {other.source}. Add it, or check join_on.")
    added = {
        table.find([column]) or column: _take_shared(other.frame[column], rows, table.frame.index)
        for column in other.columns
        if column != there
    }
    return replace(table, frame=pd.DataFrame(dict(table.frame.items()) | added, copy=False))


def _shared_ids(table: Table, other: Table) -> list[str]:
    """The `*_id` column that both have, if just one. A bare `id` is only a row number."""
    named = [column for column in other.columns if is_id(column) and len(keyword(column)) > 2]
    shared = [name for name in named if keyword(name).endswith("id") and table.find([name])]
    return shared if len(shared) == 1 else []


def _ids(table: Table, column: str) -> pd.Series:
    return table.texts(column).str.removesuffix(".0")


def _take_shared(cells: pd.Series, rows: np.ndarray, index: pd.Index) -> pd.Series:
    """`cells[rows]`. Texts aren't copied, since a long prompt may have thousands of votes."""
    shared = cells if cells.dtype.kind in "biuf" else cells.astype(object)
    return shared.iloc[rows].set_axis(index)
