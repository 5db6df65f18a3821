"""How one column becomes part of a context. Each kind's fields are its saved state."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dbtorch.core.names import caseless, is_id
from dbtorch.data.io.table import Table
from dbtorch.data.text.embedders import choose_embedder, embed_texts, pinned
from dbtorch.errors import DbtorchError, warn

MAX_CATEGORIES = 64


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
        places = pd.Index(self.values).get_indexer(pd.Index(labels))
        return places[codes, None] == np.arange(self.dim)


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
        cells = table.frame[column]
        given = cells.notna().to_numpy()
        vectors = [_as_vector(cell) for cell in cells[given]]
        faulty = np.array([len(vector) != self.dim for vector in vectors], bool)
        table.take(given).refuse(column, faulty, f"should be a list of {self.dim} finite numbers.")
        encoded = np.zeros((len(table), self.dim))
        encoded[given] = np.reshape(vectors, (-1, self.dim))
        return encoded


def _as_vector(cell: object) -> np.ndarray:
    """`cell` as a vector, or an empty one if it isn't a list of finite numbers."""
    try:
        vector = np.asarray(cell, float)
    except (TypeError, ValueError):
        return np.empty(0)
    return vector if vector.ndim == 1 and np.isfinite(vector).all() else np.empty(0)


Feature = Number | Category | Text | Vector
FEATURES: dict[str, type[Feature]] = {
    kind.__name__.lower(): kind for kind in (Number, Category, Text, Vector)
}


def fit_feature(table: Table, column: str, text: str, categorical: bool) -> Feature:
    """The kind of feature that suits what `column` holds."""
    cells = table.frame[column]
    if dim := len(_as_vector(next(iter(cells.dropna()), None))):
        return Vector(column, dim)
    numeric = table.numeric_share(column)
    coded = categorical or (numeric > 0 and (is_id(column) or cells.dtype == "category"))
    if numeric == 1 and not coded:
        return _fit_number(table, column)
    counts = _count_values(table, column)
    if counts.empty:
        raise DbtorchError(f"{table.source}: column {column!r} is blank. Leave it out.")
    if numeric > 0.5 and not coded:
        # Numbers with a typing error, or else categories such as 1, 2 and 3+.
        try:
            return _fit_number(table, column)
        except DbtorchError as error:
            if len(counts) > MAX_CATEGORIES:
                raise
            warn(f"{error} Meanwhile, the column is read as categories.")
    elif not coded and _is_prose(counts):
        embedder = pinned(choose_embedder(text))
        return Text(column, embedder, embed_texts([], embedder).shape[1])
    if len(counts) > MAX_CATEGORIES:
        warn(
            f"{table.source}: column {column!r} has {len(counts):,} categories. All but the "
            f"commonest {MAX_CATEGORIES} count as one."
        )
    return Category(column, sorted(counts.nlargest(MAX_CATEGORIES).index))


def _fit_number(table: Table, column: str) -> Number:
    values = table.numbers(column)
    varies = np.nanmax(values) > np.nanmin(values)
    scale = float(np.nanstd(values)) if varies else 1.0
    return Number(column, float(np.nanmean(values)), scale, bool(np.isnan(values).any()))


def _count_values(table: Table, column: str) -> pd.Series:
    codes, labels = table.labels(column, caseless)
    return pd.Series(np.bincount(codes), labels).sort_index().drop("", errors="ignore")


def _is_prose(counts: pd.Series) -> bool:
    """Whether a column is text and not categories: its values are long, or seldom repeat."""
    values = counts.index.to_series()
    repeated = counts[counts > 1].nlargest(MAX_CATEGORIES).sum() >= counts.sum() / 2
    phrases = values.str.count(" ").mean() >= 2
    many = len(counts) > MAX_CATEGORIES
    return bool(values.str.len().mean() >= 40 or (not repeated and (phrases or many)))
