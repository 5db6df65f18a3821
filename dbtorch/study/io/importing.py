"""Adding votes that the study didn't ask for."""

from typing import Any

import numpy as np

from dbtorch.data.io.reading import Source
from dbtorch.errors import DbtorchError, warn
from dbtorch.study.arms import as_spelled
from dbtorch.study.engines.fitting import Fitter
from dbtorch.study.engines.space_fitting import SpaceFitter
from dbtorch.study.io.logs import VoteLog
from dbtorch.study.io.pairs import Preferences
from dbtorch.study.io.settings import read_duels
from dbtorch.study.store.store import Snapshot


def import_votes(fitter: Fitter, source: Source, context: Any, columns: dict[str, Any]) -> int:
    """Returns how many rows were new."""
    store, snapshot = fitter.store, fitter.store.snapshot()
    if isinstance(fitter, SpaceFitter):
        return _add_pairs(
            fitter, snapshot, read_duels(source, store, fitter.space, context, columns)
        )
    if snapshot.goal.name == "reward_model" or (snapshot.encoding and snapshot.encoding.candidate):
        return _add_pairs(fitter, snapshot, Preferences.read(source, store, context, columns))
    return _add_log(fitter, snapshot, VoteLog.read(source, store, context, columns))


def _add_log(fitter: Fitter, snapshot: Snapshot, log: VoteLog) -> int:
    encoding, vectors = snapshot.encoding, np.empty((1, 0))
    if log.contexts != [None]:
        encoding = encoding or fitter.guess_encoding(log.contexts, [])
        vectors = fitter.vectors(log.contexts, encoding)
    arms = as_spelled(log.votes.arms, snapshot)
    strangers = [arm for arm in arms if arm not in snapshot.arms]
    fitter.check(encoding, len(snapshot.arms) + len(strangers))
    with fitter.store.transaction(write=True) as transaction:
        _check_unchanged(snapshot, transaction.snapshot())
        if encoding is not None:
            transaction.set_encoding(encoding)
        transaction.add_arms(strangers)
        transaction.set_retired(strangers, bool(snapshot.arms))
        added = log.store(transaction, arms, vectors)
    if snapshot.arms and strangers:
        warn(
            f"{log.source} has arms that the study lacks: {strangers!r:.200}. Their votes are "
            "kept, and they count as retired until they are added."
        )
    return added


def _add_pairs(fitter: Fitter, snapshot: Snapshot, pairs: Preferences) -> int:
    batch = fitter.encoded(pairs.questions, snapshot)
    fitter.check(batch.encoding, 0)
    with fitter.store.transaction(write=True) as transaction:
        _check_unchanged(snapshot, transaction.snapshot())
        transaction.set_encoding(batch.encoding)
        return pairs.store(transaction, batch)


def _check_unchanged(before: Snapshot, now: Snapshot) -> None:
    """An import is encoded outside the lock, for the study as it was `before`."""
    if (now.encoding, now.arms) != (before.encoding, before.arms):
        raise DbtorchError("The study's arms or contexts changed meanwhile. Import again.")
