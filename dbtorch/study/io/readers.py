"""Opening a file of votes, and choosing the reader for its layout."""

from typing import Any

from dbtorch.config.options import checked
from dbtorch.data.columns import DECIDED_COLUMNS, SIDE_COLUMNS
from dbtorch.data.io.reading import Source, read_table
from dbtorch.data.io.table import Table
from dbtorch.data.votes.where import Where, rows_where
from dbtorch.study.io.exports import is_export, read_export
from dbtorch.study.io.incoming import Incoming, given_options
from dbtorch.study.io.logs import read_log
from dbtorch.study.io.pairs import read_pairs
from dbtorch.study.store.store import Store


def open_votes(source: Source, where: Where | None, options: dict[str, Any]) -> Table:
    """The rows that `where` wants, below any title."""
    usual = [name for pair in SIDE_COLUMNS + DECIDED_COLUMNS for name in pair if len(name) > 1]
    named = (options.get(key) for key in ("first", "second", "winner", "loser"))
    table = read_table(source, [*usual, *(name for name in named if isinstance(name, str))])
    return rows_where(table, checked(where, Where | None, "where"))


def read_incoming(table: Table, store: Store, context: Any, options: dict[str, Any]) -> Incoming:
    """Votes between named arms or between candidates."""
    if is_export(table) and not given_options(options):
        return read_export(table, store, context)
    snapshot = store.snapshot()
    if snapshot.goal.name == "reward_model" or (snapshot.encoding and snapshot.encoding.candidate):
        return read_pairs(table, store, context, options)
    return read_log(table, store, context, options)
