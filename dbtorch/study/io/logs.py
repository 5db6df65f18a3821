"""Somebody else's log of votes between named arms."""

from typing import Any

import numpy as np

from dbtorch.data.io.table import Table
from dbtorch.data.votes.log import VoteColumns, read_votes
from dbtorch.errors import warn
from dbtorch.study.io.incoming import Incoming, chosen_kinds
from dbtorch.study.io.tables import context_groups, contexts_in, lengths_in, users_column
from dbtorch.study.questions import Question
from dbtorch.study.store.store import Store


def read_log(
    table: Table, store: Store, context: Any, columns: VoteColumns, join: Any, join_on: Any
) -> Incoming:
    """`context` are the columns that the user names. They may be in the file `join`."""
    wanted = chosen_kinds(store.context_kinds(), context) or {}
    votes, table = read_votes(table, columns, taken=wanted, join=join, join_on=join_on)
    found = [table.find([users_column(name), name]) for name in wanted]
    if wanted and context is None and not any(found):
        warn(f"{table.source} lacks the columns {list(wanted)}, so its votes have no context.")
        wanted = {}
    taken = list(filter(None, found))
    question_of, first_rows = context_groups(table, taken)
    contexts = contexts_in(table.take(first_rows), wanted)
    arms = np.array(votes.arms, object)
    return Incoming(
        table,
        [Question(each, None, None, [], np.zeros(0, bool)) for each in contexts],
        question_of,
        arms[votes.first],
        arms[votes.second],
        votes.outcome,
        votes.counts,
        lengths_in(table) if "length" in store.config.control else None,
        votes.ordered,
        [*taken, *votes.columns],
    )
