"""Refits, in a process of their own: in a thread they would hold requests up for Python's lock."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from dbtorch.errors import DbtorchError
from dbtorch.study import Study

POLL_SECONDS = 0.25
# Once no answer has come for so long, the model catches up without waiting for the epoch's end.
QUIET_SECONDS = 5
RETRY_SECONDS = 30


@contextmanager
def refitting(study: Study) -> Iterator[None]:
    """Keeps a worker running for the length of the block."""
    stop = threading.Event()

    def keep_alive() -> None:
        while not stop.is_set():
            worker = multiprocessing.get_context("spawn").Process(target=_work, args=(study,))
            worker.start()
            while worker.is_alive() and not stop.wait(POLL_SECONDS):
                pass
            worker.kill()  # A fit is published in one transaction, so none is left half done.
            worker.join()
            if not stop.wait(1):
                _warn(f"the refitting process ended with code {worker.exitcode}.")
                stop.wait(RETRY_SECONDS)

    (keeper := threading.Thread(target=keep_alive)).start()
    try:
        yield
    finally:
        stop.set()
        keeper.join()


def _warn(message: str) -> None:
    print(f"warning: {message} The previous model stays in use for now.", file=sys.stderr)


def _work(study: Study) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the server's to handle
    threading.Thread(target=_end_with_the_server, daemon=True).start()
    if hasattr(os, "nice"):
        os.nice(10)
    answers, changed_at = -1, 0.0
    while True:
        try:
            if answers != (answers := len(study)):
                changed_at = time.monotonic()
            if study.refit_due or time.monotonic() - changed_at > QUIET_SECONDS:
                study.refit()
            time.sleep(POLL_SECONDS)
        except DbtorchError as error:
            _warn(str(error))
            time.sleep(RETRY_SECONDS)


def _end_with_the_server() -> None:
    server = multiprocessing.parent_process()
    assert server is not None
    server.join()
    os._exit(0)
