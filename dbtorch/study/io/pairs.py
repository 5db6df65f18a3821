"""Chosen and rejected texts: the form in which reward models and DPO take their data."""

from typing import Any

import numpy as np
import pandas as pd

from dbtorch.config.options import checked
from dbtorch.data.io.table import Table
from dbtorch.data.text.chats import chat_text, is_chat
from dbtorch.errors import DbtorchError, warn
from dbtorch.study.encoding import PROMPT_COLUMNS, Encoding, as_columns
from dbtorch.study.io.incoming import (
    Incoming,
    between_candidates,
    chosen_kinds,
    refuse_other_options,
)
from dbtorch.study.io.tables import TEXT_OR_VECTOR, contexts_in, values_in
from dbtorch.study.questions import make_questions
from dbtorch.study.store import queries
from dbtorch.study.store.store import Store

SIDES = ("chosen", "rejected")


def trl_frame(store: Store, conversational: bool) -> pd.DataFrame:
    """A row for each duel that its answers decide: `prompt` if there is one, and the two sides."""
    encoding = store.snapshot().encoding
    if encoding is None or encoding.candidate is None or encoding.candidate.kind != "text":
        raise DbtorchError(
            "TRL's formats need the responses, and a study keeps those only as text candidates."
        )
    column, rows, ties = _prompt_column(encoding), [], 0
    for question, *sides, _, outcome in queries.decided_duels(store):
        if abs(outcome - 0.5) < 1e-9:
            ties += 1
            continue
        assert question.candidates is not None
        texts = [question.candidates[side] for side in sides[:: 1 if outcome > 0.5 else -1]]
        row = {
            name: _as(text, "assistant", conversational)
            for name, text in zip(SIDES, texts, strict=True)
        }
        if column:
            prompt = as_columns(question.context, list(encoding.columns))[column]
            row = {"prompt": _as(prompt or "", "user", conversational)} | row
        rows.append(row)
    if ties:
        warn(f"Left out {ties:,} of {ties + len(rows):,} answered duels, since they are ties.")
    return pd.DataFrame(rows, columns=["prompt"] * bool(column) + list(SIDES), dtype=object)


def _prompt_column(encoding: Encoding) -> str | None:
    texts = [name for name, column in encoding.columns.items() if column.kind == "text"]
    usual = [name for name in PROMPT_COLUMNS if name in encoding.columns] or texts
    if len(usual) > 1 and usual is texts:
        raise DbtorchError(f"Any of {texts} could be TRL's prompt. Export the log, and choose.")
    return usual[0] if usual else None


def _as(value: Any, role: str, conversational: bool) -> Any:
    if is_chat(value):
        return value if conversational else chat_text(value)
    return [{"role": role, "content": value}] if conversational else value


def read_pairs(table: Table, store: Store, context: Any, options: dict[str, Any]) -> Incoming:
    """A file's rows, as questions with two candidates each."""
    names = [
        checked(options.pop(key, None), str | None, key) or usual
        for key, usual in zip(("winner", "loser"), SIDES, strict=True)
    ]
    refuse_other_options(options, "Chosen and rejected texts take only winner and loser")
    kinds = chosen_kinds(store.context_kinds(), context)
    if kinds is None:
        kinds = dict.fromkeys(table.find_all(PROMPT_COLUMNS)[:1], "auto")
    contexts = contexts_in(table, kinds)
    for name in kinds:
        for row, cell in enumerate(_chats(table, table.column(name))):
            if cell and (columns := contexts[row]):
                columns[name] = cell
    sides = [_responses(table, table.column(name)) for name in names]
    candidates = [dict(zip(SIDES, pair, strict=True)) for pair in zip(*sides, strict=True)]
    questions = make_questions({}, contexts, candidates, None, None)
    taken = table.find_all([*kinds, *names])
    return between_candidates(table, questions, [1.0] * len(table), ordered=False, taken=taken)


def _chats(table: Table, column: str) -> list[Any]:
    """Each cell as a list of messages, or None where it is none."""
    cells = (
        cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in table.frame[column]
    )
    return [cell if is_chat(cell) else None for cell in cells]


def _responses(table: Table, column: str) -> list[Any]:
    table.refuse(
        column, table.texts(column) == "", "should hold a response. Fill in or drop the row."
    )
    plain = values_in(table, column, TEXT_OR_VECTOR)
    return [chat or value for chat, value in zip(_chats(table, column), plain, strict=True)]
