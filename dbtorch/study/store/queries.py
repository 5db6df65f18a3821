"""Long reads, as named records. They are paged, since a reader holds writers up."""

import json
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from typing import Any

import numpy as np

from dbtorch.core.names import replace_surrogates
from dbtorch.study.questions import Question
from dbtorch.study.records import Duel, Name
from dbtorch.study.store import database
from dbtorch.study.store.rows import (
    VECTOR,
    AskedQuestion,
    DecidedDuel,
    EncodedAnswer,
    KnownDuel,
    LogEntry,
    RatedAnswer,
    Snapshot,
    StoredContext,
    StoredVote,
    vectors_in,
)
from dbtorch.study.store.store import Store

_PAGE_ROWS = 5000
_QUESTION = "context, candidates, metadata, offered"
_DUEL = "id, first, second, probability, model_version"
_ASKED = "duels JOIN questions ON questions.number = duels.question"
_JOINS = "JOIN duels ON duels.number = duel JOIN questions ON questions.number = duels.question"
_ANSWERED = f"answers {_JOINS}"


def scan(
    store: Store, columns: str, tables: str, where: str = "1", *values: Any, after: int = 0
) -> Iterator[tuple[Any, ...]]:
    """The rows in the order of the first table's `number`, from beyond `after`."""
    key = f"{tables.split()[0]}.number"
    query = f"SELECT {key}, {columns} FROM {tables} WHERE {key} > ? AND {where} ORDER BY {key}"
    while True:
        with database.transaction(store.path) as connection:
            rows = connection.execute(f"{query} LIMIT {_PAGE_ROWS}", [after, *values]).fetchall()
        yield from (row[1:] for row in rows)
        if len(rows) < _PAGE_ROWS:
            return
        after = rows[-1][0]


# Duels


def _duel(store: Store, row: Sequence[Any]) -> Duel:
    duel_id, first, second, probability, version, *stored = row
    question = store.question(stored, [])
    asked = question.context, question.candidates, question.metadata
    return Duel(duel_id, first, second, probability, version, *asked)


def _pending(store: Store, columns: str, rater: str | None) -> Iterator[tuple[Any, ...]]:
    if rater is None:
        return scan(store, columns, _ASKED, "duels.answers = 0 AND NOT imported")
    own = "SELECT 1 FROM answers WHERE duel = duels.number AND rater = ?"
    return scan(store, columns, _ASKED, f"NOT imported AND NOT EXISTS ({own})", rater)


def pending_duels(store: Store, rater: str | None = None) -> Iterator[Duel]:
    """Those with no answer at all, or with none by `rater`."""
    return (_duel(store, row) for row in _pending(store, f"{_DUEL}, {_QUESTION}", rater))


def count_pending(store: Store) -> int:
    return sum(1 for _ in _pending(store, "id", None))


def asked_duels(store: Store, after: int) -> Iterator[Duel]:
    """The duels whose number is above `after`, without the imported ones."""
    rows = scan(store, f"{_DUEL}, {_QUESTION}", _ASKED, "NOT imported", after=after)
    return (_duel(store, row) for row in rows)


def one_duel(store: Store, duel_id: object) -> Duel:
    with store.transaction() as transaction:
        number = transaction.duel(duel_id).number
    return _duel(
        store, next(scan(store, f"{_DUEL}, {_QUESTION}", _ASKED, "duels.number = ?", number))
    )


def decided_duels(store: Store) -> Iterator[DecidedDuel]:
    """Each duel that has an answer."""
    mean = "(SELECT sum(weight * outcome) / sum(weight) FROM answers WHERE duel = duels.number)"
    columns, arms = f"first, second, probability, {mean}, {_QUESTION}", list(store.snapshot().arms)
    for row in scan(store, columns, _ASKED, "duels.answers > 0"):
        yield DecidedDuel(store.question(row[4:], arms), *row[:4])


def _unlearned(store: Store, columns: str, after: int, learned: int) -> Iterator[tuple[Any, ...]]:
    """The duels numbered beyond `after` that have no answer up to `learned`."""
    answered = "SELECT 1 FROM answers WHERE duel = duels.number AND number <= ?"
    return scan(store, columns, _ASKED, f"NOT EXISTS ({answered})", learned, after=after)


def unlearned_sides(store: Store, after: int, learned: int) -> list[tuple[int, Name, Name]]:
    """The number and the two sides of each later duel with no answer up to `learned`."""
    return list(_unlearned(store, "duels.number, first, second", after, learned))


def unlearned_pairs(store: Store, after: int, learned: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The context [D] and candidates [2, d] of each later duel with no answer up to `learned`."""
    rows = _unlearned(store, "features, actions", after, learned)
    return [
        (np.frombuffer(context, VECTOR), np.frombuffer(pair, VECTOR).reshape(2, -1))
        for context, pair in rows
    ]


def stored_contexts(store: Store) -> list[StoredContext]:
    """Of each question that has one."""
    rows = list(scan(store, "number, context", "questions", "context != 'null'"))
    duels = Counter(question for (question,) in scan(store, "question", "duels"))
    with database.decoding(store.path):
        return [
            StoredContext(number, replace_surrogates(json.loads(text)), duels[number])
            for number, text in rows
        ]


# Answers


def outcomes_by(store: Store, rater: str) -> dict[str, float]:
    """{duel id: outcome}."""
    return dict(scan(store, "id, outcome", _ANSWERED, "rater = ?", rater))


def encoded_answers(store: Store, last: int, after: int = 0) -> Iterator[EncodedAnswer]:
    columns = ", ".join(EncodedAnswer._fields)
    rows = scan(store, columns, _ANSWERED, "answers.number <= ?", last, after=after)
    return map(EncodedAnswer._make, rows)


def answered_features(store: Store, last: int) -> Iterator[tuple[bytes, float]]:
    """The encoded context and the weight of each answer up to `last` that has a context."""
    where = "length(features) AND answers.number <= ?"
    return scan(store, "features, weight", _ANSWERED, where, last)


def rated_answers(store: Store, last: int) -> Iterator[RatedAnswer]:
    columns = f"answers.number, {', '.join(RatedAnswer._fields[1:-1])}, duels.time"
    tables = "answers JOIN duels ON duels.number = duel"
    return map(RatedAnswer._make, scan(store, columns, tables, "answers.number <= ?", last))


def asked_questions(store: Store, numbers: Container[int]) -> Iterator[AskedQuestion]:
    """Those with these `numbers`, in order."""
    rows = scan(store, ", ".join(AskedQuestion._fields), "questions")
    return (AskedQuestion._make(row) for row in rows if row[0] in numbers)


def stored_votes(store: Store) -> Iterator[StoredVote]:
    """All answers, and then the imported ones that were retracted."""
    for retracted, table in enumerate(("answers", "retracted_answers")):
        told = f"{table}.number, duel, rater, outcome, weight"
        told += f", coalesce(log, 0), coalesce(row_key, 0), {table}.time"
        columns = f"{told}, {retracted}, first, second, imported, coalesce(vote_id, ''), key"
        yield from map(StoredVote._make, scan(store, columns, f"{table} {_JOINS}"))


_ENTRY = f"{_QUESTION}, {_DUEL}, vote_id, duels.time"


def _entries(store: Store, rows: Iterator[tuple[Any, ...]]) -> list[LogEntry]:
    arms = list(store.snapshot().arms)
    return [LogEntry(*row[4:11], store.question(row[:4], arms), *row[11:]) for row in rows]  # type: ignore[call-arg]


def answered_entries(store: Store) -> list[LogEntry]:
    told = "outcome, rater, weight, first_length, second_length, answers.time"
    return _entries(store, scan(store, f"{_ENTRY}, {told}", _ANSWERED))


def pending_entries(store: Store, rater: str | None) -> list[LogEntry]:
    return _entries(store, _pending(store, _ENTRY, rater))


def known_duels(store: Store) -> Iterator[KnownDuel]:
    columns = "duels.number, id, time, vote_id, first, second, key"
    return map(KnownDuel._make, scan(store, columns, _ASKED))


def imported_candidates(store: Store) -> dict[int, dict[Name, Any]]:
    """By the duel's number."""
    rows = scan(store, f"duels.number, {_QUESTION}", _ASKED, "imported")
    return {number: store.question(stored, []).candidates or {} for number, *stored in rows}


# Samples


def _sample(store: Store, columns: str, count: int, *rows: Any) -> list[tuple[Any, ...]]:
    """The questions' `columns` for up to `count` of the `rows`, which are as for `scan`."""
    numbers = [row[0] for row in scan(store, "question", *rows)]
    sample = np.random.default_rng(0).permutation(numbers)[:count].tolist()
    query = f"SELECT {columns} FROM questions WHERE number = ?"
    with database.transaction(store.path) as connection:
        return [connection.execute(query, [number]).fetchone() for number in sample]


def contexts_of(store: Store, questions: np.ndarray, snapshot: Snapshot) -> np.ndarray:
    """The vectors [B, D] of the questions with these numbers, with zeros for one that has none."""
    query = "SELECT features FROM questions WHERE number = ?"
    with database.transaction(store.path) as connection:
        rows = [connection.execute(query, [each]).fetchone()[0] for each in questions.tolist()]
    return vectors_in(rows, snapshot.encoding)


def sample_questions(store: Store, count: int, last_answer: int) -> list[Question]:
    """Up to `count` answered questions, among the answers numbered up to `last_answer`."""
    rows = _sample(store, _QUESTION, count, _ANSWERED, "answers.number <= ?", last_answer)
    return [store.question(row, []) for row in rows]


def sample_contexts(store: Store, count: int, last_answer: int | None = None) -> np.ndarray:
    """The vectors of up to `count` duels that have one, from all over the study: [B, D].

    With a `last_answer`, they are of the answers up to that one.
    """
    rows: tuple[Any, ...] = _ASKED, "length(features)"
    if last_answer is not None:
        rows = _ANSWERED, "length(features) AND answers.number <= ?", last_answer
    vectors = [row[0] for row in _sample(store, "features", count, *rows)]
    return np.stack([np.frombuffer(vector, VECTOR) for vector in vectors or [b""]])
