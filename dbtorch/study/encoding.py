"""Contexts and candidates as vectors.

A live study has no table to fit an encoder on. So the first questions fix only each column's
kind, values are encoded without looking at any others, and scaling is left to the oracle.
"""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from dbtorch.core.contexts import ContextSpec, flatten
from dbtorch.core.names import caseless, is_id
from dbtorch.data.text.chats import chat_text, is_chat
from dbtorch.data.text.embedders import embed_texts, pinned
from dbtorch.data.text.tokens import Tokenizer
from dbtorch.errors import DbtorchError, warn
from dbtorch.storage import State
from dbtorch.tuning.space import Space

Kind = Literal["auto", "number", "category", "text", "vector"]
PROMPT_COLUMNS = ("prompt", "question", "query", "instruction", "text")
_TEXT_WORDS = (
    "message",
    "messages",
    "input",
    "content",
    "request",
    "body",
    "comment",
    "description",
)
CATEGORY_BITS = 32
# Beyond this, a fit's squares would overflow.
_LARGEST = 1e30


@dataclass(frozen=True)
class Column:
    kind: str
    dim: int

    @classmethod
    def guess(cls, name: str, values: Sequence[Any], kind: str, text: str) -> "Column":
        """For the first `values` seen. `kind` is what the user declared, or auto."""
        given = [value for value in values if value is not None]
        if kind == "auto":
            kind = _guess_kind(name, given)
            if kind == "category" and any(" " in str(value).strip() for value in given):
                warn(f"Took {name!r} as a category. If it holds texts, {_declare(name)}")
        if kind == "text":
            return cls(kind, embed_texts([], pinned(text)).shape[1])
        if kind != "vector":
            return cls(kind, 2 if kind == "number" else CATEGORY_BITS)
        if not given or not isinstance(given[0], list) or not given[0]:
            raise DbtorchError(f"The first value of {name!r} must be a list of numbers.")
        return cls(kind, len(given[0]))

    def encode(self, values: Sequence[Any], what: str, text: str) -> np.ndarray:
        """[B, dim]. None is a blank."""
        rows = [self.checked(value, what) for value in values]
        if self.kind == "category" and any(str(value).count(" ") >= 5 for value in values):
            warn(
                f"In this study {what} is a category, so texts there teach nothing about other "
                f"texts. If it should be a text, {_declare('COLUMN')}"
            )
        if self.kind == "text":
            return embed_texts(rows, text)
        return np.array(rows, float).reshape(len(rows), self.dim)

    def checked(self, value: Any, what: str) -> Any:
        match self.kind, value:
            case "text", None | str():
                return value or ""
            case "text", list() if is_chat(value):
                return chat_text(value)
            case "category", None | str() | int() | float():
                return _code("" if value is None else str(value).removesuffix(".0"))
            case "number", None:
                return [0, 1]
            case "number", _ if _is_number(value):
                return [value, 0]
            case "vector", None:
                return np.zeros(self.dim)
            case "vector", list() if len(value) == self.dim and _are_numbers(value):
                return value
        expected = {"vector": f"list of {self.dim} finite numbers", "number": "finite number"}
        found = f"{len(value)} values: " if isinstance(value, list) else ""
        raise DbtorchError(
            f"In this study, {what} is a {expected.get(self.kind, self.kind)}. "
            f"Got {found}{value!r:.60}."
        )


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and abs(value) < _LARGEST


def _are_numbers(values: list[Any]) -> bool:
    if set(map(type, values)) == {float}:  # as an embedding is, which numpy checks far sooner
        return bool((np.abs(values) < _LARGEST).all())
    return all(map(_is_number, values))


def _code(category: str) -> np.ndarray:
    """Hashed signs. Unlike a hashed slot, they are all but never the same for two categories."""
    digest = hashlib.sha256(ascii(caseless(category)).encode()).digest()
    return np.unpackbits(np.frombuffer(digest, np.uint8), count=CATEGORY_BITS) * 2.0 - 1


def _guess_kind(name: str, values: Sequence[Any]) -> str:
    if any(map(is_chat, values)):
        return "text"
    if values and isinstance(values[0], list):
        return "vector"
    if values and not any(isinstance(value, str) for value in values):
        return "category" if is_id(name) else "number"
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).lower().split()
    named_as_text = bool(words) and words[-1] in (*PROMPT_COLUMNS, *_TEXT_WORDS)
    return "text" if named_as_text or _is_prose([str(v) for v in values]) else "category"


def _is_prose(texts: Sequence[str]) -> bool:
    """Whether they have over 40 characters on average, or three words or more."""
    length, spaces = sum(map(len, texts)), sum(text.count(" ") for text in texts)
    return bool(texts) and (length > 40 * len(texts) or spaces >= 2 * len(texts))


def _declare(name: str) -> str:
    return f"start a study with context={{{name!r}: 'text'}}, and import this one's export."


@dataclass(frozen=True)
class Encoding:
    """How a study turns its contexts and candidates into numbers. The first questions fix it."""

    columns: dict[str, Column]
    candidate: Column | None
    text: str
    # With one, a context's texts are stored as token ids, for a model that reads them itself.
    tokenizer: Tokenizer | None = None
    space: State | None = None  # with one, a candidate is a dict of its settings

    @classmethod
    def guess(
        cls,
        contexts: Sequence[Any],
        candidates: Sequence[Any],
        declared: Mapping[str, str] | None,
        text: str,
        tokenizer: Tokenizer | None,
        space: State | None,
    ) -> "Encoding":
        """From the first questions' contexts, and all their candidates' texts or vectors."""
        kinds = dict.fromkeys(_names_in(contexts[0]), "auto") if declared is None else declared
        rows = [as_columns(context, list(kinds)) for context in contexts]
        columns = {
            name: Column.guess(name, [row[name] for row in rows], kind, text)
            for name, kind in kinds.items()
        }
        if all(column.kind != "text" for column in columns.values()):
            tokenizer = None
        candidate = None
        if space:
            candidate = Column("settings", len(space))
        elif candidates:
            kind = "text" if isinstance(candidates[0], str) or is_chat(candidates[0]) else "vector"
            candidate = Column.guess("candidates", candidates, kind, text)
        if any(column and column.kind == "text" for column in (*columns.values(), candidate)):
            text = pinned(text)
        return cls(columns, candidate, text, tokenizer, space)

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
    def spec(self) -> ContextSpec:
        """What the learner sees. `spec.unflatten` makes it from `encode_contexts`'s result."""
        dim = sum(column.dim for column in self._vector_columns().values())
        return self.tokenizer.spec(dim) if self.tokenizer else ContextSpec.vector(dim)

    def encode_contexts(self, contexts: Sequence[Any]) -> np.ndarray:
        """[B, D]."""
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

    def encode_candidates(self, candidates: Sequence[Any]) -> np.ndarray:
        """[N, d]."""
        assert self.candidate is not None
        if self.space:
            return Space.from_state(self.space).points_of(candidates)
        return self.candidate.encode(candidates, "a candidate", self.text)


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
