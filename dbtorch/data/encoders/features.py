"""How one column becomes part of a context. Each kind's fields are its saved state."""

from dataclasses import dataclass

import numpy as np

from dbtorch.core.names import caseless
from dbtorch.data.columns import MAX_CATEGORIES, as_vector, count_values, guess_kind, vector_length
from dbtorch.data.encoders.categories import commonest, one_hot
from dbtorch.data.io.table import Table
from dbtorch.data.text.embedders import choose_embedder, embed_texts, pinned
from dbtorch.errors import warn


@dataclass
class Number:
    """Standardised. A blank is the mean, and sets a flag if the fitted table had blanks too."""

    column: str
    mean: float
    scale: float
    flags_blanks: bool

    @property
    def dim(self) -> int:
        return 1 + self.flags_blanks

    def encode(self, table: Table, column: str) -> np.ndarray:
        values = (table.numbers(column) - self.mean) / self.scale
        return np.column_stack([np.nan_to_num(values), np.isnan(values)])[:, : self.dim]


@dataclass
class Category:
    """One-hot, whatever the letter case. A blank, rare or unseen value is all zeros."""

    column: str
    values: list[str]

    @property
    def dim(self) -> int:
        return len(self.values)

    def encode(self, table: Table, column: str) -> np.ndarray:
        codes, labels = table.labels(column, caseless)
        return one_hot(labels, self.values)[codes]


@dataclass
class Text:
    """A unit vector from `embedder`, in the stored form that `data.text` describes."""

    column: str
    embedder: str
    dim: int

    def encode(self, table: Table, column: str) -> np.ndarray:
        return embed_texts(table.texts(column).tolist(), self.embedder)


@dataclass
class Vector:
    """Cells that are lists of numbers, such as the user's own embeddings. A blank is zeros."""

    column: str
    dim: int

    def encode(self, table: Table, column: str) -> np.ndarray:
        cells = table.cells(column)
        given = cells.notna().to_numpy()
        vectors = [as_vector(cell) for cell in cells[given]]
        faulty = np.array([len(vector) != self.dim for vector in vectors], bool)
        table.take(given).refuse(column, faulty, f"should be a list of {self.dim} finite numbers.")
        encoded = np.zeros((len(table), self.dim))
        encoded[given] = np.reshape(vectors, (-1, self.dim))
        return encoded


Feature = Number | Category | Text | Vector
FEATURES: dict[str, type[Feature]] = {
    kind.__name__.lower(): kind for kind in (Number, Category, Text, Vector)
}


def fit_feature(table: Table, column: str, text: str, categorical: bool) -> Feature:
    """The kind of feature that suits what `column` holds."""
    kind = guess_kind(table, column, categorical)
    if kind == "vector":
        return Vector(column, vector_length(table, column))
    if kind == "number":
        return _fit_number(table, column)
    if kind == "text":
        embedder = pinned(choose_embedder(text))
        return Text(column, embedder, embed_texts([], embedder).shape[1])
    counts = count_values(table, column)
    if len(counts) > MAX_CATEGORIES:
        warn(
            f"{table.source}: column {column!r} has {len(counts):,} categories. All but the "
            f"commonest {MAX_CATEGORIES} count as one."
        )
    return Category(column, commonest(counts, MAX_CATEGORIES))


def _fit_number(table: Table, column: str) -> Number:
    values = table.numbers(column)
    varies = np.nanmax(values) > np.nanmin(values)
    scale = float(np.nanstd(values)) if varies else 1.0
    return Number(column, float(np.nanmean(values)), scale, bool(np.isnan(values).any()))
