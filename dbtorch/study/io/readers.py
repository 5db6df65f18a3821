"""Opening a file of votes, and choosing the reader for its layout."""

from typing import Any

from dbtorch.config.options import checked_options
from dbtorch.core.names import as_list
from dbtorch.data.columns import exported_contexts
from dbtorch.data.io.joining import join_by_id
from dbtorch.data.io.reading import Source
from dbtorch.data.io.table import Table
from dbtorch.data.votes.columns import VoteColumns
from dbtorch.data.votes.log import read_vote_table
from dbtorch.data.votes.responses import DECIDED_RESPONSES, SHOWN_RESPONSES, holds_responses
from dbtorch.study.io.exports import is_export, read_export
from dbtorch.study.io.incoming import Incoming, candidate_kind, counted_rows
from dbtorch.study.io.logs import read_log
from dbtorch.study.io.pairs import read_responses
from dbtorch.study.store.store import Store


def open_votes(source: Source, options: dict[str, Any]) -> Table:
    """The whole table, below any title."""
    named = (options.get(key) for key in ("first", "second", "winner", "loser"))
    return read_vote_table(source, named, SHOWN_RESPONSES + DECIDED_RESPONSES)


def read_incoming(table: Table, store: Store, context: Any, options: dict[str, Any]) -> Incoming:
    """Votes between named arms or between candidates."""
    if is_export(table, options):
        return read_export(counted_rows(table, options, exported_contexts(table)), store, context)
    join, join_on = options.pop("join", None), options.pop("join_on", None)
    options["outcomes"] = as_list(options.get("outcomes"))
    columns = VoteColumns(**checked_options(VoteColumns, options, ""))
    snapshot = store.snapshot()
    takes_candidates = snapshot.goal.name == "reward_model" or candidate_kind(snapshot)
    if takes_candidates or holds_responses(table, columns, snapshot.arms):
        return read_responses(join_by_id(table, join, join_on), store, context, columns)
    return read_log(table, store, context, columns, join, join_on)
