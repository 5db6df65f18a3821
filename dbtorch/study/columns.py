"""How one column of a study's questions is stored, and what a model sees of it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dbtorch.data.columns import MAX_CATEGORIES, RECURRING, is_named_as_text
from dbtorch.data.encoders.categories import commonest, one_hot
from dbtorch.data.text.chats import chat_text, is_chat
from dbtorch.data.text.embedders import embed_texts, pinned
from dbtorch.errors import DbtorchError, warn
from dbtorch.study.kinds import LARGEST, UNKNOWN, as_number, is_blank, is_number, label

HASHED_SIGNS = 32
# A fit holds a number for each answer and code, so both of these bound a column's codes.
MAX_CODES = 1000
MAX_CODED_NUMBERS = 2**28


@dataclass(frozen=True)
class Column:
    kind: str
    dim: int  # how many numbers are stored
    guessed: bool = False  # if so, later values may change its kind
    # A one-hot category is stored as its id, and these are the ids that a model has a code for.
    known: list[int] | None = None

    @classmethod
    def of(
        cls, kind: str, name: str, values: Sequence[Any], text: str, fixed_width: bool = False
    ) -> "Column":
        if kind == "text":
            return cls(kind, embed_texts([], pinned(text)).shape[1])
        if kind == "category":
            return cls(kind, HASHED_SIGNS) if fixed_width else cls(kind, 1, known=[])
        if kind != "vector":
            return cls(kind, 2 if kind == "number" else 0)
        first = next((value for value in values if not is_blank(value)), None)
        if not isinstance(first, list) or not first:
            raise DbtorchError(f"The first value of {name!r} must be a list of numbers.")
        return cls(kind, len(first))

    @property
    def width(self) -> int:
        """How many numbers a model sees."""
        return self.dim if self.known is None else len(self.known)

    def is_settled(self, name: str) -> bool:
        """Whether it keeps its kind, however often its values repeat."""
        is_open = self.kind == "category" or (self.kind == "text" and not is_named_as_text(name))
        return not (self.guessed and is_open)

    def suits(self, value: Any) -> bool:
        """False if `value` calls for another guess at once."""
        if not self.guessed or is_blank(value):
            return True
        if self.kind == "number":
            return as_number(value) is not None if isinstance(value, str) else not is_chat(value)
        return self.kind != UNKNOWN and not (self.kind == "category" and isinstance(value, list))

    def encode(self, values: Sequence[Any], what: str, text: str) -> np.ndarray:
        """[B, dim]. None is a blank."""
        rows = [self.checked(value, what) for value in values]
        is_fixed = self.kind == "category" and not self.guessed
        if is_fixed and any(str(value).count(" ") >= 5 for value in values):
            warn(
                f"In this study {what} is a category, so texts there teach nothing about other "
                f"texts. If it should be a text, {_declare(what, 'text')}"
            )
        if self.kind == "text":
            return embed_texts(rows, text)
        return np.array(rows, float).reshape(len(rows), self.dim)

    def checked(self, value: Any, what: str) -> Any:
        if self.guessed:
            value = self._converted(value)
        match self.kind, value:
            case "auto", _:
                return []
            case "text", None | str():
                return value or ""
            case "text", list() if is_chat(value):
                return chat_text(value)
            case "category", None | str() | int() | float():
                return _signs(value) if self.known is None else _id(value)
            case "number", None:
                return [0, 1]
            case "number", _ if is_number(value):
                return [value, 0]
            case "vector", None:
                return np.zeros(self.dim)
            case "vector", list() if len(value) == self.dim and _are_numbers(value):
                return value
        expected = {"vector": f"list of {self.dim} finite numbers", "number": "finite number"}
        found = f"{len(value)} values: " if isinstance(value, list) else ""
        remedy = ""
        if self.guessed and self.kind == "number" and isinstance(value, str):
            remedy = f" Correct it. If the column holds texts, {_declare(what, 'text')} For names"
            remedy += " or codes, the kind is 'category'."
        raise DbtorchError(
            f"In this study, {what} is a {expected.get(self.kind, self.kind)}. "
            f"Got {found}{value!r:.60}.{remedy}"
        )

    def _converted(self, value: Any) -> Any:
        """A value of the kinds that a guessed column may have had before, or may yet get."""
        if is_blank(value):
            return None
        match self.kind, value:
            case "number", str() if (number := as_number(value)) is not None:
                return number
            case "text", int() | float():
                return str(value).removesuffix(".0")
            case "category", list() if is_chat(value):
                return chat_text(value)
        return value

    def fitted(self, stored: np.ndarray, weights: np.ndarray, name: str) -> "Column":
        """With codes for the categories of N answers: [N, dim] and [N]."""
        if self.known is None or not len(stored):
            return self
        counts = pd.Series(np.maximum(weights, 1)).groupby(stored[:, 0].astype(np.int64)).sum()
        recurring = int((counts >= RECURRING).sum())
        most = max(MAX_CATEGORIES, min(recurring, MAX_CODES, MAX_CODED_NUMBERS // len(stored)))
        if recurring > most:
            warn(
                f"The column {name!r} has too many categories for a code each. All but the "
                f"commonest {most:,} count as one. Give broader groups instead."
            )
        return replace(self, known=commonest(counts, most))

    def inputs(self, stored: np.ndarray) -> np.ndarray:
        """[B, dim] -> [B, width]. A category with no code is zeros."""
        return stored if self.known is None else one_hot(stored[:, 0].astype(np.int64), self.known)

    def blanks(self, count: int) -> np.ndarray:
        """[count, width]."""
        return np.tile([0, 1] if self.kind == "number" else np.zeros(self.width), (count, 1))


def _are_numbers(values: list[Any]) -> bool:
    if set(map(type, values)) == {float}:  # as an embedding is, which numpy checks far sooner
        return bool((np.abs(values) < LARGEST).all())
    return all(map(is_number, values))


def _digest(category: Any) -> bytes:
    return hashlib.sha256(ascii(label(category)).encode()).digest()


def _id(category: Any) -> int:
    """A hash that a float holds exactly. Every process finds the same, with no list to agree on."""
    return int.from_bytes(_digest(category)[:7]) >> 3


def _signs(category: Any) -> np.ndarray:
    """Hashed signs. Unlike a hashed slot, they are all but never the same for two categories."""
    return np.unpackbits(np.frombuffer(_digest(category), np.uint8), count=HASHED_SIGNS) * 2.0 - 1


def _declare(what: str, kind: str) -> str:
    return f"start a study with context={{{what}: {kind!r}}}, and import this one's export."
