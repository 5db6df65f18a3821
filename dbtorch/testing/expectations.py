"""The small assertions that the checks are made of."""

import dataclasses
import numbers
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from dbtorch.errors import DbtorchError


def expect(condition: Any, otherwise: str) -> None:
    if not condition:
        raise DbtorchError(otherwise)


@contextmanager
def checking(subject: str, stage: str) -> Iterator[None]:
    """Say what was being checked when anything went wrong. The cause keeps its traceback."""
    try:
        yield
    except Exception as error:
        reason = error if isinstance(error, DbtorchError) else f"{type(error).__name__}: {error}"
        raise DbtorchError(f"{subject} failed the check of {stage}. {reason}") from error


def same(one: Any, other: Any) -> bool:
    """Whether two trees of arrays, records and plain values are equal up to rounding."""
    if dataclasses.is_dataclass(one) and type(one) is type(other):
        names = [field.name for field in dataclasses.fields(one)]
        return all(same(getattr(one, name), getattr(other, name)) for name in names)
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(same, one, other))
    are_floats = all(np.asarray(each).dtype.kind == "f" for each in (one, other))
    if are_floats and np.shape(one) == np.shape(other):
        return np.allclose(one, other, rtol=1e-7, atol=1e-9, equal_nan=True)
    return np.array_equal(one, other)


def expect_metrics(metrics: Any, what: str) -> None:
    expect(
        isinstance(metrics, dict)
        and all(isinstance(name, str) for name in metrics)
        and all(isinstance(value, numbers.Real) for value in metrics.values()),
        f"{what} must return a dict of numbers by name, not {metrics!r}.",
    )
