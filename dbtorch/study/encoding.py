"""Contexts and candidates as vectors.

A live study has no table to fit an encoder on. So a question is stored as numbers that depend on
no other question. Each fit then gives the categories their one-hot codes, and leaves scaling to
the oracle.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from dbtorch.core.contexts import ContextSpec, flatten
from dbtorch.data.columns import are_phrases, is_prose_so_far
from dbtorch.data.text.chats import is_chat
from dbtorch.data.text.embedders import pinned
from dbtorch.data.text.tokens import Tokenizer
from dbtorch.errors import DbtorchError
from dbtorch.storage import State
from dbtorch.study.columns import Column
from dbtorch.study.kinds import UNKNOWN, guess_kind
from dbtorch.tuning.space import Space

Kind = Literal["auto", "number", "category", "text", "vector"]


class EncodingChanged(DbtorchError):
    """Another caller changed the encoding after this one had read it."""

    def __init__(self) -> None:
        super().__init__("The kinds of the study's context columns changed meanwhile. Try again.")


@dataclass(frozen=True)
class Encoding:
    """How a study turns its contexts and candidates into numbers.

    The first questions fix the columns. A model version has its own copy, from `fitted`.
    """

    columns: dict[str, Column]
    candidate: Column | None
    text: str
    # With one, a context's texts are stored as token ids, for a model that reads them itself.
    tokenizer: Tokenizer | None = None
    space: State | None = None  # with one, a candidate is a dict of its settings

    @classmethod
    def start(
        cls,
        context: Any,
        candidates: Sequence[Any],
        declared: Mapping[str, str] | None,
        text: str,
        space: State | None,
    ) -> "Encoding":
        """From the first context, and all the first questions' candidates. `revised` goes on."""
        kinds = dict.fromkeys(_names_in(context), UNKNOWN) if declared is None else declared
        columns = {name: Column(kind, 0, guessed=kind == UNKNOWN) for name, kind in kinds.items()}
        candidate = None
        if space:
            candidate = Column("settings", len(space))
        elif candidates:
            kind = "text" if isinstance(candidates[0], str) or is_chat(candidates[0]) else "vector"
            text = pinned(text) if kind == "text" else text
            candidate = Column.of(kind, "candidates", candidates, text)
        return cls(columns, candidate, text, None, space)

    def revised(
        self,
        contexts: Sequence[Any],
        repeats: Sequence[int],
        tokenizer: Callable[[], Tokenizer | None],
        fixed_width: bool,
    ) -> "Encoding":
        """With the kinds that all the study's `contexts` show, which are in `repeats` duels each.

        For a model that needs a `fixed_width`, categories are hashed signs, and how often values
        repeat changes no kind.
        """
        rows = [as_columns(context, list(self.columns)) for context in contexts]
        columns, is_prose = dict(self.columns), are_phrases if fixed_width else is_prose_so_far
        for name, column in self.columns.items():
            values, kind = [row[name] for row in rows], column.kind
            if column.guessed and not (kind == "text" and (fixed_width or self.tokenizer)):
                kind = guess_kind(name, values, repeats, kind, is_prose)
            if kind == UNKNOWN and fixed_width:
                kind = "category"
            if kind != column.kind or not column.dim:
                made = Column.of(kind, name, values, self.text, fixed_width)
                columns[name] = replace(made, guessed=column.guessed)
        if columns == self.columns:
            return self
        reader = self.tokenizer or tokenizer()
        if all(column.kind != "text" for column in columns.values()):
            if reader is None:
                return replace(self, columns=columns)
            name = _only_text(columns)
            columns[name] = replace(Column.of("text", name, [], self.text), guessed=True)
        return replace(self, columns=columns, text=pinned(self.text), tokenizer=reader)

    @property
    def is_settled(self) -> bool:
        """Whether only a value that `suits` refuses could change a column's kind."""
        return all(column.is_settled(name) for name, column in self.columns.items())

    def suits(self, contexts: Sequence[Any]) -> bool:
        """Whether no value in `contexts` is of another type than was guessed for its column."""
        rows = (as_columns(context, list(self.columns)) for context in contexts)
        return all(column.suits(row[name]) for row in rows for name, column in self.columns.items())

    @classmethod
    def from_state(cls, state: State) -> "Encoding":
        columns = {name: Column(**column) for name, column in state["columns"].items()}
        candidate = state["candidate"] and Column(**state["candidate"])
        tokenizer = Tokenizer(**state["tokenizer"]) if state["tokenizer"] else None
        return cls(columns, candidate, state["text"], tokenizer, state["space"])

    def _vector_columns(self) -> dict[str, Column]:
        columns = self.columns.items()
        return {
            name: each for name, each in columns if not (self.tokenizer and each.kind == "text")
        }

    @property
    def _token_size(self) -> int:
        """A mask and the ids, which come before the other columns' numbers."""
        return 2 * self.tokenizer.length if self.tokenizer else 0

    @property
    def size(self) -> int:
        """D: how many numbers are stored for a context."""
        return self._token_size + sum(column.dim for column in self._vector_columns().values())

    @property
    def spec(self) -> ContextSpec:
        """What the learner sees. `spec.unflatten` makes it from the result of `inputs`."""
        dim = sum(column.width for column in self._vector_columns().values())
        return self.tokenizer.spec(dim) if self.tokenizer else ContextSpec.vector(dim)

    def encode_contexts(self, contexts: Sequence[Any]) -> np.ndarray:
        """As they are stored: [B, D]."""
        rows = [as_columns(context, list(self.columns)) for context in contexts]
        vectors = self._vector_columns()
        parts = [
            column.encode([row[name] for row in rows], repr(name), self.text)
            for name, column in vectors.items()
        ]
        numbers = np.hstack([np.empty((len(rows), 0)), *parts])
        if self.tokenizer is None:
            return numbers
        texts = [
            [column.checked(row[name], repr(name)) for row in rows]
            for name, column in self.columns.items()
            if name not in vectors
        ]
        return flatten(self.tokenizer.encode(texts, numbers))

    def split(self, stored: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """[B, D] as the tokens, and each other column's numbers."""
        if stored.shape[1] != self.size:
            raise EncodingChanged
        columns = self._vector_columns()
        ends = np.cumsum([self._token_size, *(column.dim for column in columns.values())])
        tokens, *parts = np.split(stored, ends[:-1], axis=1)
        return tokens, dict(zip(columns, parts, strict=True))

    @property
    def needs_codes(self) -> bool:
        """Whether a model sees other numbers than are stored."""
        return any(column.known is not None for column in self.columns.values())

    def fitted(self, stored: np.ndarray, weights: np.ndarray) -> "Encoding":
        """With codes for the categories of N answers: their contexts [N, D] and weights [N]."""
        fitted = {
            name: self.columns[name].fitted(part, weights, name)
            for name, part in self.split(stored)[1].items()
        }
        return replace(self, columns=self.columns | fitted)

    def inputs(self, stored: np.ndarray, source: "Encoding | None" = None) -> np.ndarray:
        """A model's inputs [B, `spec.size`], for contexts [B, D] from this encoding or `source`.

        A column that has another kind there is a blank.
        """
        source, columns = source or self, self._vector_columns()
        tokens, parts = source.split(stored)
        if source == self and not self.needs_codes:
            return stored
        if source.tokenizer != self.tokenizer:
            tokens = np.zeros((len(stored), self._token_size))
        expanded = [
            column.inputs(parts[name])
            if name in parts and source.columns[name].kind == column.kind
            else column.blanks(len(stored))
            for name, column in columns.items()
        ]
        return np.hstack([tokens, *expanded], dtype=float)

    def encode_candidates(self, candidates: Sequence[Any]) -> np.ndarray:
        """[N, d]."""
        assert self.candidate is not None
        if self.space:
            return Space.from_state(self.space).points_of(candidates)
        return self.candidate.encode(candidates, "a candidate", self.text)


def _only_text(columns: Mapping[str, Column]) -> str:
    """The column for a model that reads texts itself, where none has shown a text yet."""
    names = [
        name
        for name, column in columns.items()
        if column.guessed and column.kind in (UNKNOWN, "category")
    ]
    if len(names) != 1:
        raise DbtorchError(
            f"The model reads text, and none of the columns {list(columns)} is known to hold any. "
            "Create the study with their kinds, as in context={'prompt': 'text'}."
        )
    return names[0]


def _names_in(context: Any) -> list[str]:
    if isinstance(context, dict):
        return list(context)
    is_text = isinstance(context, str) or is_chat(context)
    return [] if context in (None, []) else ["prompt" if is_text else "context"]


def as_columns(context: Any, names: Sequence[str]) -> dict[str, Any]:
    """A context by column. A text or vector on its own is the value of the only column."""
    if isinstance(context, dict) and context.keys() == set(names):
        return context
    if not names and context in (None, []):
        return {}
    if len(names) == 1 and context is not None and not isinstance(context, dict):
        return {names[0]: context}
    if not names:
        raise DbtorchError("This study's questions have no context. Pass it as `metadata`.")
    found = f"the columns {list(context)}" if isinstance(context, dict) else f"{context!r:.60}"
    raise DbtorchError(
        f"This study's contexts have the columns {list(names)}, but got {found}. Give each of "
        "them and no other, with None for a blank."
    )
