"""From a user's questions to stored duels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dbtorch.config.options import Count, checked
from dbtorch.errors import DbtorchError
from dbtorch.study.engines.base import Engine, Offers
from dbtorch.study.engines.drawing import Deliver
from dbtorch.study.engines.fitting import Fitter
from dbtorch.study.questions import EncodedQuestions, Question
from dbtorch.study.records import Duel
from dbtorch.study.store.rows import Snapshot


def ask(
    engine: Engine,
    contexts: Any,
    candidates: Any,
    available: Any,
    metadata: Any,
    count: int | None = None,
    deliver: Deliver | None = None,
    responses: Sequence[Mapping[str, Any]] | None = None,
) -> list[Duel]:
    """`Study.ask_many`. `deliver` gets the duels and their questions' places, before the commit.

    Of each question's `responses` by arm, the two that are drawn are kept in its metadata.
    """
    fitter = engine.fitter
    snapshot = fitter.store.snapshot()
    questions = engine.questions(snapshot, Offers(contexts, candidates, available), metadata)
    places = list(range(len(questions)))
    if count is not None:
        places = _most_useful(fitter, snapshot, questions, checked(count, Count, "count"))
    if not places:
        return []
    snapshot, batch = _encoded(fitter, snapshot, [questions[place] for place in places])
    batch.places, batch.responses = places, responses and [responses[place] for place in places]
    return engine.draw(snapshot, batch, deliver)


def _most_useful(
    fitter: Fitter, snapshot: Snapshot, pool: Sequence[Question], count: int
) -> list[int]:
    """The places of the `count` most useful questions. Before any fit they are random."""
    if snapshot.goal.name == "serve":
        raise DbtorchError(
            "Choosing among questions needs a goal other than 'serve'. Ask them all."
        )
    if count > len(pool):
        raise DbtorchError(f"Can't choose {count:,} of {len(pool):,} questions. Give more.")
    model, batch = fitter.for_asking(snapshot), fitter.encoded(pool, snapshot)
    worth = np.concatenate([model.worth(rounds) for _, rounds in batch.chunks()])
    shuffled = np.random.default_rng([fitter.store.config.seed, snapshot.answers]).permutation(
        len(pool)
    )
    return sorted(shuffled[np.argsort(-worth[shuffled], kind="stable")[:count]].tolist())


def _encoded(
    fitter: Fitter, snapshot: Snapshot, questions: Sequence[Question]
) -> tuple[Snapshot, EncodedQuestions]:
    """The first questions also fix the encoding of all later ones."""
    batch = fitter.encoded(questions, snapshot)
    if snapshot.encoding is not None:
        return snapshot, batch
    fitter.check(batch.encoding, len(snapshot.arms))
    with fitter.store.transaction(write=True) as transaction:
        if (now := transaction.snapshot()).encoding is None and (
            batch.encoding.candidate is None or not now.arms
        ):
            transaction.set_encoding(batch.encoding)
        now = transaction.snapshot()
    # Another process may have been first.
    if now.encoding is None or bool(now.encoding.candidate) != bool(batch.encoding.candidate):
        raise DbtorchError("The study's arms or candidates changed meanwhile. Ask again.")
    return now, batch if now.encoding == batch.encoding else fitter.encoded(questions, now)
