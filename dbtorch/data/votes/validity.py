"""Columns that mark some rows of a log as not to be counted."""

from collections.abc import Collection

import numpy as np

from dbtorch.core.names import keyword
from dbtorch.data.columns import (
    INVALID_WORDS,
    STATUS_WORDS,
    VALID_WORDS,
    own_name,
    words_in,
)
from dbtorch.data.io.table import Table
from dbtorch.data.votes.flags import flag
from dbtorch.data.votes.where import truth_of
from dbtorch.errors import DbtorchError

# Words around a mark's own, as in `is_valid_vote`, `deleted_at` and `exclusion_reason`.
_FILLERS = {
    *("is", "was", "has", "been", "should", "to", "be", "marked", "as", "flag", "at", "reason"),
    *("vote", "row", "record", "answer", "response", "rating", "judgment", "judgement", "trial"),
    *("annotation", "comparison", "match", "game", "rater", "worker", "user", "session"),
    *("from", "in", "for", "analysis"),
}
_BLANKS = ("", "na", "nan", "null", "none", "-")
_MAX_LISTED = 6


def refuse_invalid(table: Table, spared: Collection[str]) -> None:
    """Raise if a column marks rows as invalid. The columns `spared` have another use.

    A nested field counts if it lies on the way to one of those, as an annotation's own mark does.
    """
    ways = [name.rpartition(".")[0] + "." for name in spared if name not in table.columns]
    fields = [name for name in (table.names if ways else ()) if name not in table.columns]
    fields = [n for n in fields if any(way.startswith(n.rpartition(".")[0] + ".") for way in ways)]
    for column in (name for name in table.columns + fields if name not in spared):
        words = [word for word in words_in(own_name(column)) if word not in _FILLERS]
        name = "".join(words)
        if name not in VALID_WORDS + INVALID_WORDS and not name.endswith(STATUS_WORDS):
            continue
        try:
            codes, labels = table.labels(column)
        except DbtorchError:
            continue  # a list in which only one item gave the vote, and others have marks too
        if not (marked := _marks(name, labels)).any():
            continue
        kept = [label for label, is_marked in zip(labels, marked, strict=True) if not is_marked]
        remedy = f"To leave them out, give {_where(column, kept)}. " if kept else ""
        if len(labels) <= _MAX_LISTED:
            remedy += f"To count every row, give {_where(column, labels)}"
        else:
            remedy += "To count every row, rename the column"
        table.refuse(
            column,
            marked[codes],
            f"marks a row as invalid, as it does {marked[codes].sum():,} of {len(table):,}. "
            f'{remedy} ("env.where={{COLUMN:[VALUE,...]}}" in a run).',
        )


def _marks(name: str, labels: list[str]) -> np.ndarray:
    """Which of the `labels` in a column called `name` mark a row."""
    truths = [truth_of(label) for label in labels]
    words = [keyword(label) for label in labels]
    blank = np.array([word in _BLANKS for word in words])
    true, false = (np.array([truth is value for truth in truths]) for value in (True, False))
    worded = np.array([word in (*INVALID_WORDS, "fail") for word in words])
    if name not in INVALID_WORDS:
        # A column of prose, or of counts, isn't made a mark by one cell that says "no".
        is_flag = name in VALID_WORDS and np.sum(~(true | false | blank)) <= 1
        return worded | (false & is_flag)
    # A reason, a date or an x marks a row too, where other rows have none. But `rejected` is
    # also what a losing response is called.
    is_flag = (true | false | blank).all() or ((false | blank).any() and name != "rejected")
    return ~(false | blank) & is_flag


def _where(column: str, values: list[str]) -> str:
    listed = " ".join(flag("where", f"{column}={value}") for value in values[:_MAX_LISTED])
    return listed + (" and so on" if len(values) > _MAX_LISTED else "")
