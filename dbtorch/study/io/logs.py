"""Somebody else's log of votes between named arms."""

from collections.abc import Collection
from typing import Any

import numpy as np

from dbtorch.core.names import is_id
from dbtorch.data.columns import ITEM_COLUMNS, PROMPT_COLUMNS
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
    prompts = _prompt_columns(table, [*taken, *votes.columns])
    question_of, first_rows = context_groups(table, taken + prompts)
    contexts = contexts_in(distinct := table.take(first_rows), wanted)
    metadata = contexts_in(distinct, dict.fromkeys(prompts, "text"))
    arms = np.array(votes.arms, object)
    return Incoming(
        table,
        [
            Question(context, None, own, [], np.zeros(0, bool))
            for context, own in zip(contexts, metadata, strict=True)
        ],
        question_of,
        arms[votes.first],
        arms[votes.second],
        votes.outcome,
        votes.counts,
        lengths_in(table) if "length" in store.config.control else None,
        votes.ordered,
        [*taken, *votes.columns],
    )


def _prompt_columns(table: Table, taken: Collection[str]) -> list[str]:
    """Those that tell which votes share a prompt. Its text is kept only if it has no id."""
    found = [name for name in map(table.find, zip(ITEM_COLUMNS)) if name and name not in taken]
    has_id = table.find([f"{name}_id" for name in PROMPT_COLUMNS])
    return [name for name in dict.fromkeys(found) if not has_id or is_id(name)]
