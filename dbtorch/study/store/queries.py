"""Reading stored duels back: one, all, or those that wait for an answer."""

from collections.abc import Iterator
from typing import Any

from dbtorch.study.records import Duel
from dbtorch.study.store.store import ASKED, QUESTION_COLUMNS, Store

DUEL_COLUMNS = f"id, first, second, probability, model_version, {QUESTION_COLUMNS}"


def pending_duels(store: Store, rater: str | None = None) -> Iterator[Duel]:
    return (duel_of(store, row[1:]) for row in pending_rows(store, rater))


def asked_duels(store: Store, after: int) -> Iterator[Duel]:
    """The duels whose number is above `after`, without the imported ones."""
    rows = store.scan(DUEL_COLUMNS, ASKED, "probability IS NOT NULL", after)
    return (duel_of(store, row) for row in rows)


def one_duel(store: Store, duel_id: object) -> Duel:
    with store.transaction() as transaction:
        number = transaction.duel(duel_id).number
        row = transaction.columns_of(number, DUEL_COLUMNS)
    return duel_of(store, row)


def pending_rows(store: Store, rater: str | None) -> Iterator[tuple[Any, ...]]:
    """The time and `DUEL_COLUMNS` of the duels with no answer at all, or with none by `rater`."""
    columns = f"duels.time, {DUEL_COLUMNS}"
    if rater is None:
        return store.scan(columns, ASKED, "duels.answers = 0")
    own = "SELECT 1 FROM answers WHERE duel = duels.number AND rater = ?"
    return store.scan(
        columns, ASKED, f"probability IS NOT NULL AND NOT EXISTS ({own})", values=[rater]
    )


def duel_of(store: Store, row: tuple[Any, ...]) -> Duel:
    duel_id, first, second, probability, version, *stored = row
    question = store.question(stored, [])
    asked = question.context, question.candidates, question.metadata
    return Duel(duel_id, first, second, probability, version, *asked)
