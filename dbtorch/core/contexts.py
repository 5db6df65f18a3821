"""A batch of contexts: one array of any shape and type, or a dict of them, with B rows each."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dbtorch.errors import DbtorchError

# np.ndarray | dict[str, np.ndarray]. Most code knows which of the two it has.
Contexts = Any
# The name that a bare array goes by, where arrays are listed by name.
BARE = ""


def by_name(contexts: Contexts) -> Mapping[str, np.ndarray]:
    return contexts if isinstance(contexts, Mapping) else {BARE: contexts}


def from_names(arrays: dict[str, Any]) -> Contexts:
    """The inverse of `by_name`."""
    return arrays.get(BARE, arrays)


def each(function: Callable[[Any], Any], contexts: Contexts) -> Contexts:
    """`function` of the array, or of each array in the dict."""
    if isinstance(contexts, Mapping):
        return {name: function(array) for name, array in contexts.items()}
    return function(contexts)


def count(contexts: Contexts) -> int:
    return len(next(iter(contexts.values())) if isinstance(contexts, dict) else contexts)


def take(contexts: Contexts, rows: slice | np.ndarray) -> Contexts:
    return each(lambda array: array[rows], contexts)


def as_matrix(array: np.ndarray) -> np.ndarray:
    """[B, ...] -> [B, D], even where B or D is 0."""
    return array.reshape(len(array), math.prod(array.shape[1:]))


def flatten(contexts: Contexts) -> np.ndarray:
    """All of each context's numbers as floats, [B, D]. A dict's arrays go in order of name."""
    if not isinstance(contexts, Mapping):
        return np.asarray(contexts if contexts.ndim == 2 else as_matrix(contexts), float)
    return np.hstack([as_matrix(contexts[name]) for name in sorted(contexts)], dtype=float)


def distinct_rows(contexts: Contexts, *more: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Where each distinct context first occurs, [U], and which one each row is, [B].

    Rows must agree in the arrays `more` too. None where the leading rows hardly repeat, so that
    sorting wouldn't pay.
    """
    matrices = [as_matrix(array) for array in (*by_name(contexts).values(), *more)]
    widths = [matrix.shape[1] for matrix in matrices]
    if not any(widths):
        return np.zeros(1, np.intp), np.zeros(len(matrices[0]), np.intp)
    # Sorting one projection is far quicker than sorting whole rows; collisions are checked below.
    directions = np.split(np.cos(np.arange(1, sum(widths) + 1)), np.cumsum(widths)[:-1])

    def keys(rows: slice) -> Any:
        parts = zip(matrices, directions, strict=True)
        return sum(np.einsum("bd,d->b", matrix[rows], direction) for matrix, direction in parts)

    sample = keys(slice(512))
    if len(np.unique(sample)) > 0.8 * len(sample):
        return None
    _, first, inverse = np.unique(keys(slice(None)), return_index=True, return_inverse=True)
    same = all(np.array_equal(matrix[first[inverse]], matrix) for matrix in matrices)
    return (first, inverse) if same else None


def as_contexts(values: Any, what: str) -> Contexts:
    """The user's arrays, tensors or nested lists as a batch, without a copy where possible."""
    arrays = {}
    for name, value in by_name(values).items():
        try:
            array = np.asarray(value)
        except (TypeError, ValueError, RuntimeError):
            array = np.empty((), object)
        if array.dtype.kind not in "biuf" or not array.ndim or not isinstance(name, str):
            raise DbtorchError(
                f"Give {what} as an array of numbers with a row for each context, or as a dict of "
                f"such arrays by name. Got {value!r:.60}."
            )
        arrays[name] = array
    if len(lengths := {len(array) for array in arrays.values()}) != 1:
        raise DbtorchError(f"The arrays of {what} need one length, and have {sorted(lengths)}.")
    return from_names(arrays)


class Field(NamedTuple):
    """One array of a context."""

    shape: tuple[int, ...]  # of one row
    dtype: str
    levels: int | None  # for whole numbers from 0 up: one more than the largest

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @classmethod
    def of(cls, array: np.ndarray) -> "Field":
        counting = array.dtype.kind != "f" and array.size and array.min() >= 0
        return cls(array.shape[1:], array.dtype.name, int(array.max()) + 1 if counting else None)


@dataclass(frozen=True)
class ContextSpec:
    """The shape and type that all of a problem's contexts have."""

    fields: dict[str, Field]

    @classmethod
    def of(cls, contexts: Contexts) -> "ContextSpec":
        return cls({name: Field.of(array) for name, array in sorted(by_name(contexts).items())})

    @classmethod
    def vector(cls, dim: int) -> "ContextSpec":
        return cls({BARE: Field((dim,), "float64", None)})

    @property
    def size(self) -> int:
        return sum(field.size for field in self.fields.values())

    @property
    def shape(self) -> Any:
        """One context's shape, or a dict of shapes."""
        return from_names({name: field.shape for name, field in self.fields.items()})

    @property
    def is_vector(self) -> bool:
        """Whether a context is one flat array of floats."""
        field = self.fields.get(BARE)
        return field is not None and len(field.shape) == 1 and field.dtype.startswith("float")

    def example(self, size: int) -> Contexts:
        """A made-up batch, for trying a model before there are any duels."""
        rng = np.random.default_rng(0)
        arrays = {}
        for name, (shape, dtype, levels) in self.fields.items():
            # Ones are valid as token ids and as a mask.
            values = np.full((size, *shape), levels > 1) if levels else rng.random((size, *shape))
            arrays[name] = values.astype(dtype)
        return from_names(arrays)

    def unflatten(self, numbers: np.ndarray) -> Contexts:
        """The inverse of `flatten`: [B, D] -> contexts."""
        if self.is_vector:
            return numbers
        ends = np.cumsum([field.size for field in self.fields.values()])
        parts = zip(self.fields.items(), np.split(numbers, ends[:-1], axis=1), strict=True)
        return from_names(
            {name: part.reshape(len(part), *f.shape).astype(f.dtype) for (name, f), part in parts}
        )

    def read(self, contexts: Any) -> Contexts:
        """A user's batch, or list of single contexts, in this spec's types."""
        if isinstance(contexts, Sequence) and contexts and isinstance(contexts[0], Mapping):
            contexts = {name: [one.get(name) for one in contexts] for name in contexts[0]}
        arrays = dict(by_name(as_contexts(contexts, "contexts")))
        for name in arrays.keys() & self.fields.keys():
            given, dtype = arrays[name], "float64" if self.is_vector else self.fields[name].dtype
            with np.errstate(invalid="ignore"):
                arrays[name] = given.astype(dtype, copy=False)
            if arrays[name].dtype.kind != "f" and not np.array_equal(arrays[name], given):
                raise DbtorchError(
                    f"The model learned from {name or 'contexts'} of type {dtype}, and these "
                    "values don't fit that type. Give them in the units that it was trained on."
                )
        return from_names(arrays)

    def state(self) -> dict[str, Any]:
        return {name: field._asdict() for name, field in self.fields.items()}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "ContextSpec":
        return cls(
            {name: Field(tuple(f["shape"]), f["dtype"], f["levels"]) for name, f in state.items()}
        )
