"""Somebody else's log of votes between named arms, read and stored."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dbtorch.config.options import checked_options
from dbtorch.core.names import as_list
from dbtorch.data.io.joining import join_by_id
from dbtorch.data.io.reading import Source
from dbtorch.data.votes.log import VoteColumns, Votes, read_votes
from dbtorch.errors import DbtorchError, warn
from dbtorch.study.io.tables import (
    contexts_in,
    lengths_in,
    users_column,
)
from dbtorch.study.questions import Question
from dbtorch.study.records import Lengths, make_id
from dbtorch.study.store.store import DuelRow, Store, Transaction

RATER_COLUMNS = ("rater", "judge", "annotator")


@dataclass(frozen=True)
class VoteLog:
    """N votes on U distinct contexts."""

    source: str
    votes: Votes
    raters: list[str]  # [N]
    contexts: list[Any]  # [U]; [None] if the log has none
    context_of: np.ndarray  # [N]
    lengths: list[Lengths | None]  # [N]

    @classmethod
    def read(cls, source: Source, store: Store, context: Any, options: dict[str, Any]) -> "VoteLog":
        """Read a log for the study in `store`. `context` are the columns that the user names."""
        kinds, control = store.context_kinds(), store.config.control
        join, join_on = options.pop("join", None), options.pop("join_on", None)
        options["outcomes"] = as_list(options.get("outcomes"))
        columns = VoteColumns(**checked_options(VoteColumns, options, ""))
        wanted = chosen_kinds(kinds, context) or {}
        votes, table = read_votes(source, columns, taken=wanted)
        table = join_by_id(table, join, join_on)
        found = [table.find([users_column(name), name]) for name in wanted]
        if wanted and context is None and not any(found):
            warn(f"{table.source} lacks the columns {list(wanted)}, so its votes have no context.")
            wanted = {}
        context_of, first_rows = table.groups(filter(None, found))
        rater = table.choose(RATER_COLUMNS, "the rater", "For another, rename it `rater`.")
        raters = table.texts(rater).tolist() if rater else [""] * len(table)
        if "side" in control and not votes.ordered:
            raise DbtorchError(
                f"This study controls for the side shown, and {table.source} doesn't record it."
            )
        lengths: list[Lengths | None] = (
            lengths_in(table) if "length" in control else [None] * len(table)
        )
        if "length" in control and None in lengths:
            warn(
                f"{table.source}: {lengths.count(None):,} votes have no first_text and "
                "second_text, or first_length and second_length. Their length isn't controlled."
            )
        contexts = contexts_in(table.take(first_rows), wanted)
        return cls(table.source, votes, raters, contexts, context_of, lengths)

    def _part(self, rows: slice) -> "VoteLog":
        """What reading a file of just these rows would have given."""
        context_of, used = pd.factorize(self.context_of[rows])
        votes = self.votes.take(np.arange(len(self.votes))[rows]).compact()
        contexts = [self.contexts[place] for place in used]
        return VoteLog(
            self.source, votes, self.raters[rows], contexts, context_of, self.lengths[rows]
        )

    def _digest(self, spelling: Mapping[str, str]) -> bytes:
        votes, arms = self.votes, [spelling[arm] for arm in self.votes.arms]
        digest = hashlib.sha256(ascii((arms, self.raters, self.contexts)).encode())
        digest.update(np.stack([votes.first, votes.second, votes.outcome, self.context_of]).data)
        digest.update(b"" if (votes.weight == 1).all() else votes.weight.tobytes())
        return digest.digest()

    def _new_rows(self, transaction: Transaction, spelling: Mapping[str, str]) -> np.ndarray:
        """The rows that are left without an earlier import that this log begins or ends with."""
        (digests, sizes), rows = transaction.imports(), np.arange(len(self.votes))
        if self._digest(spelling) in digests:
            raise DbtorchError(f"{self.source}: these votes were imported before. Nothing changed.")
        for size in sorted((size for size in sizes if size < len(rows)), reverse=True):
            for end, old in (("first", slice(size)), ("last", slice(-size, None))):
                if self._part(old)._digest(spelling) in digests:
                    warn(f"{self.source}: left out its {end} {size:,} votes, imported before.")
                    return np.delete(rows, old)
        return rows

    def store(self, transaction: Transaction, arms: list[str], vectors: np.ndarray) -> int:
        """Returns how many rows were new.

        `arms` spell the log's as the study does, and `vectors` [U, D] encode its contexts.
        """
        spelling = dict(zip(self.votes.arms, arms, strict=True))
        rows = self._new_rows(transaction, spelling)
        transaction.note_import(self._digest(spelling), len(self.votes))
        votes, (context_of, used) = self.votes.take(rows), pd.factorize(self.context_of[rows])
        questions = [
            Question(self.contexts[place], None, None, [], np.zeros(0, bool)) for place in used
        ]
        places = (transaction.add_questions(questions, vectors[used]) + context_of).tolist()
        start = transaction.last("duels") + 1
        numbers = range(start, start + len(votes))
        sides = zip(numbers, places, votes.first.tolist(), votes.second.tolist(), strict=True)
        transaction.add_duels(
            DuelRow(number, make_id(number, arms[i], arms[j]), question, arms[i], arms[j])
            for number, question, i, j in sides
        )
        raters = (self.raters[row] for row in rows)
        results = votes.outcome.tolist(), votes.weight.tolist()
        lengths = zip(*(self.lengths[row] or (None, None) for row in rows), strict=True)
        transaction.add_answers(zip(numbers, raters, *results, *lengths, strict=True))
        return len(rows)


def chosen_kinds(kinds: Mapping[str, str] | None, context: Any) -> Mapping[str, str] | None:
    """The study's context columns, or while those are open, the ones that `context` names."""
    if context is None:
        return kinds
    if kinds is not None and set(kinds) != set(as_list(context)):
        raise DbtorchError(
            f"This study's context columns are {list(kinds)}, and they can't change. Name none."
        )
    return kinds or dict.fromkeys(as_list(context), "auto")
