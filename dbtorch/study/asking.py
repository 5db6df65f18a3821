"""From a user's questions to stored duels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dbtorch.config.options import Count, checked
from dbtorch.errors import DbtorchError
from dbtorch.study.encoding import EncodingChanged
from dbtorch.study.engines.base import Engine, Offers
from dbtorch.study.engines.drawing import Deliver
from dbtorch.study.engines.fitting import Fitter
from dbtorch.study.engines.reencoding import Reencoding
from dbtorch.study.questions import EncodedQuestions, Question, all_candidates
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
    chosen = [questions[place] for place in places]
    while True:
        seen = snapshot.encoding
        try:
            snapshot, batch = _encoded(fitter, snapshot, chosen)
            batch.places, seen = places, batch.encoding
            batch.responses = responses and [responses[place] for place in places]
            return engine.draw(snapshot, batch, deliver)
        except EncodingChanged:
            if (snapshot := fitter.store.snapshot()).encoding == seen:
                raise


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
    """The first questions also fix the study's columns, and any may change their guessed kinds."""
    contexts, candidates = [question.context for question in questions], all_candidates(questions)
    _check_no_arms(snapshot, candidates)
    change = Reencoding.of(fitter, snapshot.encoding, contexts, candidates, [1] * len(contexts))
    batch = fitter.encoded(questions, replace(snapshot, encoding=change.encoding))
    if change.encoding == snapshot.encoding:
        return snapshot, batch
    fitter.check(change.encoding, len(snapshot.arms))
    with fitter.store.transaction(write=True) as transaction:
        _check_no_arms(transaction.snapshot(), candidates)
        change.store(transaction)
        return transaction.snapshot(), batch


def _check_no_arms(snapshot: Snapshot, candidates: Sequence[Any]) -> None:
    if candidates and snapshot.arms:
        raise DbtorchError("The study was given named arms meanwhile, so it takes no candidates.")
