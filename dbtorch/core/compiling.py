"""Compiling with numba, whose cache on disk may save time but must never stop a run."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar

from numba import njit
from numba.core.caching import FunctionCache

F = TypeVar("F", bound=Callable[..., Any])


class _OptionalCache(FunctionCache):
    def load_overload(self, *args: Any) -> Any:
        try:
            return super().load_overload(*args)
        except Exception:  # a file that was cut short fails to unpickle in any number of ways
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *args: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(*args)


def compiled(**options: Any) -> Callable[[F], F]:
    """`njit(cache=True, **options)`."""

    def decorate(function: F) -> F:
        dispatcher = njit(**options)(function)
        with contextlib.suppress(RuntimeError):  # numba found no folder that it may write to
            dispatcher._cache = _OptionalCache(function)
        return dispatcher

    return decorate
