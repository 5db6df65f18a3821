"""Everything that a study reads from its file and writes to it. schema.sql has the tables."""

import itertools
import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dbtorch.core.names import replace_surrogates
from dbtorch.errors import ConflictError, DbtorchError, NotFoundError
from dbtorch.storage.migrations import descriptions
from dbtorch.study.config import StudyConfig
from dbtorch.study.encoding import Encoding
from dbtorch.study.goals import Goal
from dbtorch.study.questions import Question
from dbtorch.study.records import Lengths, Name, number_in
from dbtorch.study.store import database

VECTOR = np.dtype("<f8")
QUESTION_COLUMNS = "context, candidates, metadata, offered"
ANSWERED = (
    "answers JOIN duels ON duels.number = answers.duel "
    "JOIN questions ON questions.number = duels.question"
)
ASKED = "duels JOIN questions ON questions.number = duels.question"
# A reader holds writers up, so a long read lets go after this many rows.
_PAGE_ROWS = 1000
_TRIED_BREAKS = 8


class Fit(NamedTuple):
    """The row of the table `model`, without its state."""

    version: int
    revision: int
    last_answer: int
    due_at: int


class DuelRow(NamedTuple):
    number: int
    id: str
    question: int
    first: Name
    second: Name
    probability: float | None = None
    model_version: int | None = None
    actions: bytes | None = None


@dataclass(frozen=True)
class Snapshot:
    """Where the study stands. It takes the same time to read whatever the study's size."""

    encoding: Encoding | None
    arms: dict[str, bool]  # whether each is active, in the order added
    answers: int
    last_answer: int
    revision: int
    fit: Fit
    goal: Goal

    @property
    def active(self) -> np.ndarray:
        """Which arms aren't retired: [K] bool."""
        return np.array(list(self.arms.values()), bool)

    @property
    def active_arms(self) -> list[str]:
        return [name for name, active in self.arms.items() if active]

    @property
    def refit_due(self) -> bool:
        return self.answers >= self.fit.due_at or self.revision != self.fit.revision


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path
        database.check_file(path)
        with database.transaction(path) as connection, database.decoding(path):
            (config,) = connection.execute("SELECT settings FROM study").fetchone()
            descriptions.settings(settings := json.loads(config))
            self.config = StudyConfig(**settings)

    @classmethod
    def create(
        cls, path: Path, config: StudyConfig, arms: Sequence[str], due_at: int, goal: Goal
    ) -> "Store":
        try:
            text = json.dumps(asdict(config), default=np.ndarray.tolist)
        except TypeError:
            raise DbtorchError("A study's options must be numbers, strings or lists.") from None
        with database.creating(path) as connection:
            connection.execute("INSERT INTO study (settings) VALUES (?)", [text])
            connection.execute("INSERT INTO model VALUES (0, 0, 0, ?, NULL)", [due_at])
            Transaction(connection).add_arms(arms)
            Transaction(connection).set_goal(goal)
        return cls(path)

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator["Transaction"]:
        with database.transaction(self.path, write) as connection:
            yield Transaction(connection, "length" in self.config.control)

    def snapshot(self) -> Snapshot:
        with self.transaction() as transaction, database.decoding(self.path):
            return transaction.snapshot()

    def scan(
        self,
        columns: str,
        tables: str,
        where: str = "1",
        after: int = 0,
        values: Sequence[Any] = (),
    ) -> Iterator[tuple[Any, ...]]:
        """The rows in the order of the first table's `number`, from beyond `after`.

        `values` fill the question marks in `where`.
        """
        key = f"{tables.split()[0]}.number"
        query = f"SELECT {key}, {columns} FROM {tables} WHERE {key} > ? AND {where} ORDER BY {key}"
        while True:
            with database.transaction(self.path) as connection:
                rows = connection.execute(
                    f"{query} LIMIT {_PAGE_ROWS}", [after, *values]
                ).fetchall()
            yield from (row[1:] for row in rows)
            if len(rows) < _PAGE_ROWS:
                return
            after = rows[-1][0]

    def answer_columns(self, *names: str) -> str:
        """These columns of `answers` in SQL, with a constant for any that an older file lacks."""
        with database.transaction(self.path) as connection:
            present = {row[1] for row in connection.execute("PRAGMA table_info(answers)")}
        constants = {"weight": "1"}
        return ", ".join(name if name in present else constants.get(name, "NULL") for name in names)

    def mean_outcome(self) -> str:
        """The SQL expression for a duel's mean outcome over its answers."""
        weight = self.answer_columns("weight")
        mean = f"sum({weight} * outcome) / sum({weight})"
        return f"(SELECT {mean} FROM answers WHERE duel = duels.number)"

    def _sample(self, columns: str, count: int, tables: str, where: str) -> list[tuple[Any, ...]]:
        """The questions' `columns` for up to `count` of the rows, from all over the study."""
        numbers = [row[0] for row in self.scan("question", tables, where)]
        sample = np.random.default_rng(0).permutation(numbers)[:count].tolist()
        query = f"SELECT {columns} FROM questions WHERE number = ?"
        with database.transaction(self.path) as connection:
            return [connection.execute(query, [number]).fetchone() for number in sample]

    def sample_questions(self, count: int, last_answer: int) -> list[Question]:
        """Up to `count` answered questions, among the answers numbered up to `last_answer`."""
        rows = self._sample(QUESTION_COLUMNS, count, ANSWERED, f"answers.number <= {last_answer}")
        return [self.question(row, []) for row in rows]

    def context_kinds(self) -> dict[str, str] | None:
        """Each context column's kind. None if nothing has settled what the columns are."""
        if (encoding := self.snapshot().encoding) is None:
            return self.config.context
        return {name: column.kind for name, column in encoding.columns.items()}

    def sample_contexts(self, count: int, last_answer: int | None = None) -> np.ndarray:
        """The vectors of up to `count` duels that have one, from all over the study: [B, D].

        With a `last_answer`, they are of the answers up to that one.
        """
        tables, where = ASKED, "length(features)"
        if last_answer is not None:
            tables, where = ANSWERED, f"{where} AND answers.number <= {last_answer}"
        vectors = [vector for (vector,) in self._sample("features", count, tables, where)]
        return np.stack([np.frombuffer(vector, VECTOR) for vector in vectors or [b""]])

    def question(self, stored: Sequence[Any], arms: Sequence[str]) -> Question:
        """The question that a row's `QUESTION_COLUMNS` hold."""
        with database.decoding(self.path):
            context, pairs, metadata = (replace_surrogates(json.loads(text)) for text in stored[:3])
        offered, candidates = np.frombuffer(stored[3], bool), pairs and dict(pairs)
        names = list(candidates) if candidates else arms[: len(offered)]
        return Question(context, candidates, metadata, names, offered)


class Transaction:
    def __init__(self, connection: sqlite3.Connection, needs_lengths: bool = False) -> None:
        self.needs_lengths = needs_lengths
        self._execute, self._execute_many = connection.execute, connection.executemany

    def _one(self, query: str, *values: Any) -> Any:
        return self._execute(query, values).fetchone()

    def last(self, table: str) -> int:
        """The highest `number` in a table, or 0."""
        return self._one(f"SELECT max(number) FROM {table}")[0] or 0

    def snapshot(self) -> Snapshot:
        _, encoding, answers, revision, *added = self._one("SELECT * FROM study")
        goal = Goal(**json.loads(added[0])) if added and added[0] else Goal()
        arms = dict(self._execute("SELECT name, NOT retired FROM arms ORDER BY number"))
        fit = Fit(*self._one(f"SELECT {', '.join(Fit._fields)} FROM model"))
        if encoding:
            descriptions.encoding(form := json.loads(encoding))
            encoding = Encoding.from_state(form)
        # Unlike the highest number in use, this doesn't fall when an answer is retracted.
        (last,) = self._one("SELECT seq FROM sqlite_sequence WHERE name = 'answers'") or [0]
        return Snapshot(encoding, arms, answers, last, revision, fit, goal)

    def _revise(self) -> None:
        """Have the model fitted from scratch, if there is anything to fit."""
        self._execute(
            "UPDATE study SET revision = revision + 1 WHERE answers OR (SELECT version FROM model)"
        )

    def set_encoding(self, encoding: Encoding) -> None:
        self._execute("UPDATE study SET form = ?", [json.dumps(asdict(encoding))])
        self._revise()

    def set_goal(self, goal: Goal) -> None:
        self._execute("UPDATE study SET goal = ?", [json.dumps(asdict(goal))])

    def add_arms(self, names: Iterable[str]) -> None:
        rows = [[name] for name in names]
        if self._execute_many("INSERT OR IGNORE INTO arms (name) VALUES (?)", rows).rowcount > 0:
            self._revise()

    def set_retired(self, names: Iterable[str], retired: bool) -> None:
        rows = [(retired, name) for name in names]
        self._execute_many("UPDATE arms SET retired = ? WHERE name = ?", rows)

    def add_questions(self, questions: Sequence[Question], contexts: np.ndarray) -> int:
        """Returns the first one's number. `contexts` [B, D] are their vectors."""
        start = self.last("questions") + 1
        rows = (
            (
                start + row,
                contexts[row].astype(VECTOR).tobytes(),
                question.offered.tobytes(),
                json.dumps(question.context),
                json.dumps(question.candidates and list(question.candidates.items())),
                json.dumps(question.metadata),
            )
            for row, question in enumerate(questions)
        )
        self._execute_many("INSERT INTO questions VALUES (?, ?, ?, ?, ?, ?)", rows)
        return start

    def add_duels(self, rows: Iterable[DuelRow]) -> None:
        columns = ", ".join(DuelRow._fields)
        self._execute_many(f"INSERT INTO duels ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def duel(self, duel_id: object) -> DuelRow:
        text = replace_surrogates(str(duel_id)).strip().lower()
        query = "SELECT number, id, question, first, second FROM duels WHERE number = ? AND id = ?"
        if (number := number_in(text)) is None or not (row := self._one(query, number, text)):
            raise NotFoundError(
                f"This study has no duel {duel_id!r:.60}. Give an id that it issued, unchanged."
            )
        return DuelRow(*row)

    def columns_of(self, duel: int, columns: str) -> tuple[Any, ...]:
        """Some columns of the duel with that number, and of its question."""
        return self._one(f"SELECT {columns} FROM {ASKED} WHERE duels.number = ?", duel)

    def add_answers(self, rows: Iterable[tuple[Any, ...]]) -> None:
        """Each is a duel's number, a rater, an outcome, a weight, and two lengths or Nones."""
        columns = "duel, rater, outcome, weight, first_length, second_length"
        self._execute_many(f"INSERT INTO answers ({columns}) VALUES (?, ?, ?, ?, ?, ?)", rows)

    def _text_lengths(self, duel: DuelRow) -> Lengths | None:
        """The lengths of the duel's two candidates, if they are texts."""
        (stored,) = self._one("SELECT candidates FROM questions WHERE number = ?", duel.question)
        candidates = dict(json.loads(stored) or ())
        first, second = candidates.get(duel.first), candidates.get(duel.second)
        if isinstance(first, str) and isinstance(second, str):
            return len(first), len(second)
        return None

    def answer(
        self,
        duel: DuelRow,
        rater: str,
        outcome: float,
        weight: float = 1.0,
        lengths: Lengths | None = None,
    ) -> bool:
        """Store an answer, unless it is there already. Returns whether it was new."""
        query = "SELECT outcome, weight FROM answers WHERE duel = ? AND rater = ?"
        if not (earlier := self._one(query, duel.number, rater)):
            if self.needs_lengths and not (lengths := lengths or self._text_lengths(duel)):
                raise DbtorchError(
                    f"This study controls for length, and duel {duel.id} has none. Give "
                    "lengths=(first, second), or in a sheet first_text and second_text."
                )
            self.add_answers([(duel.number, rater, outcome, weight, *(lengths or (None, None)))])
        elif not np.allclose(earlier, (outcome, weight), rtol=1e-12, atol=1e-12):
            results = {
                1: f"a win for {duel.first!r}",
                0: f"a win for {duel.second!r}",
                0.5: "a tie",
            }
            result = results.get(earlier[0], f"{earlier[0]:g} of a win for {duel.first!r}")
            weighing = "" if earlier[1] == weight else f" with the weight {earlier[1]:g}"
            raise ConflictError(
                f"Duel {duel.id} is already {result}{weighing}{_by(rater)}. "
                "Retract that answer first, or name another rater."
            )
        return not earlier

    def retract(self, duel: DuelRow, rater: str) -> None:
        query = "DELETE FROM answers WHERE duel = ? AND rater = ?"
        if not self._execute(query, [duel.number, rater]).rowcount:
            rows = self._execute("SELECT rater FROM answers WHERE duel = ?", [duel.number])
            raters = [name or None for (name,) in rows]
            others = f" Its raters are {raters}." if raters else ""
            raise NotFoundError(f"Duel {duel.id} has no answer{_by(rater)} to retract.{others}")

    def imports(self) -> tuple[set[bytes], set[int]]:
        """The digests of the logs that were imported, and the sizes that those may have had."""
        rows = self._execute("SELECT digest, size FROM imports").fetchall()
        sizes = {size for _, size in rows}
        if None in sizes:
            # Format 1 kept no sizes. A log's duels share no question with another's, so its size
            # is where the highest question so far is below the lowest of all that follow.
            query = "SELECT question FROM duels WHERE probability IS NULL ORDER BY number"
            questions = np.array([row[0] for row in self._execute(query)])
            later = np.minimum.accumulate(questions[::-1])[::-1]
            breaks = 1 + np.flatnonzero(np.maximum.accumulate(questions)[:-1] < later[1:])
            ends = [0, *breaks[-_TRIED_BREAKS:].tolist(), len(questions)]
            sizes |= {end - start for start, end in itertools.combinations(ends, 2)}
        return {digest for digest, _ in rows}, sizes - {None}

    def note_import(self, digest: bytes, size: int) -> None:
        self._execute("UPDATE study SET revision = revision + 1")
        self._execute("INSERT INTO imports VALUES (?, ?)", [digest, size])

    def model(self) -> tuple[int, bytes | None]:
        """The current version, and its state."""
        return self._one("SELECT version, state FROM model")

    def publish(self, fit: Fit, state: bytes | None) -> None:
        """Make this the model, unless another fit took its version first."""
        self._execute(
            "UPDATE model SET version = ?, revision = ?, last_answer = ?, due_at = ?, state = ? "
            "WHERE version = ?",
            [*fit, state, fit.version - 1],
        )


def _by(rater: str) -> str:
    return f" by rater {rater!r}" if rater else ""
