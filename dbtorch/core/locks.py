"""A lock that a forked child doesn't inherit in its held state."""

import os
import threading
import weakref

_ALL: "weakref.WeakSet[Lock]" = weakref.WeakSet()


class Lock:
    """Reentrant. The thread that held it at a fork doesn't exist in the child to release it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _ALL.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def _free_in_child(self) -> None:
        if self._lock.acquire(blocking=False):  # it is free, or the forking thread's own
            self._lock.release()
        else:
            self._lock = threading.RLock()


def _free_all() -> None:
    for lock in list(_ALL):
        lock._free_in_child()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_free_all)
