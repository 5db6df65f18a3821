"""Questions as the user gives them, checked and turned into what a learner sees."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dbtorch.core.duels import Rounds
from dbtorch.core.names import as_list, replace_surrogates
from dbtorch.data.limits import check_depth, check_limit
from dbtorch.data.text.chats import is_chat
from dbtorch.errors import DbtorchError, suggest
from dbtorch.study.encoding import Encoding
from dbtorch.study.records import Name

# A chunk's tables of pairs hold about this many numbers.
_CHUNK_NUMBERS = 2**20
_CHUNK_ROWS = 256


@dataclass(frozen=True)
class Question:
    """Holds only JSON values, so it is the same before and after it is stored."""

    context: Any
    candidates: dict[Name, Any] | None
    metadata: Any
    names: Sequence[Name]  # the K arms, retired ones too, or the candidates' ids
    offered: np.ndarray  # [K] bool

    @property
    def available(self) -> list[Name]:
        return [name for name, offered in zip(self.names, self.offered, strict=True) if offered]

    def stored(self) -> tuple[str, str]:
        """The context and the candidates as JSON, which is what makes two questions the same."""
        candidates = self.candidates and list(self.candidates.items())
        return json.dumps(self.context), json.dumps(candidates)


def make_questions(
    arms: Mapping[str, bool], contexts: Any, candidates: Any, available: Any, metadata: Any
) -> list[Question]:
    """Questions from `ask_many`'s arguments. `arms` says of each arm whether it is active."""
    if isinstance(contexts, pd.DataFrame):
        contexts = contexts.to_dict("records")
    elif isinstance(contexts, int | np.integer):
        check_limit("The call", int(contexts), "questions", "Ask for fewer.")
        contexts = [None] * int(contexts)
    elif contexts is None and candidates is not None:
        contexts = [None] * len(candidates := _one_each(candidates, None, "candidates"))
    contexts = _one_each(contexts, None, "contexts")
    count = len(contexts)
    if available is not None:
        available = (
            [available] if isinstance(available, str) else _one_each(available, None, "available")
        )
        if all(isinstance(name, str) for name in available):
            available = [available] * count
    others = {"candidates": candidates, "available": available, "metadata": metadata}
    columns = [_one_each(values, count, what) for what, values in others.items()]
    names = list(arms)
    return [_question(arms, names, *row) for row in zip(contexts, *columns, strict=True)]


def _one_each(values: Any, count: int | None, what: str) -> list[Any]:
    if values is None and count is not None:
        return [None] * count
    if not isinstance(values, str | Mapping) and np.iterable(values):
        values = list(values)
        if count in (None, len(values)):
            return values
    raise DbtorchError(f"`{what}` must be a list with one entry for each question.")


def _question(
    arms: Mapping[str, bool],
    names: Sequence[Name],
    context: Any,
    candidates: Any,
    available: Any,
    metadata: Any,
) -> Question:
    if arms and candidates is not None:
        raise DbtorchError(
            "This study has named arms, so it takes no candidates. To narrow the arms, pass "
            "`available`; to keep their responses, `metadata`."
        )
    if not arms:
        candidates = _candidates(candidates)
        names = list(candidates)
    active = arms or dict.fromkeys(map(str, names), True)
    wanted = active.keys() if available is None else set(as_list(available))
    for name in wanted - active.keys():
        raise DbtorchError(f"Unknown arm {name!r}. {suggest(name, active)}")
    offered = np.array([is_active and name in wanted for name, is_active in active.items()], bool)
    if not offered.any():
        raise DbtorchError("No arm is available. Offer one that isn't retired.")
    return Question(plain_context(context), candidates, plain_metadata(metadata), names, offered)


def _candidates(candidates: Any) -> dict[Name, Any]:
    if not isinstance(candidates, Mapping) or not candidates:
        raise DbtorchError(
            "This study has no named arms. Pass candidates={id: text or vector}, or add arms."
        )
    check_limit("A question", len(candidates), "arms", "Offer fewer candidates.")
    ids, values = _plain([list(candidates), list(candidates.values())], "candidates")
    if not all(type(name) in (str, int) for name in ids) or len(set(map(str, ids))) < len(ids):
        raise DbtorchError(f"Candidates' ids must be distinct strings or integers; got {ids}.")
    # One message on its own is a chat too.
    values = [[value] if is_chat([value]) else value for value in values]
    if None in values:
        raise DbtorchError(f"Candidate {ids[values.index(None)]!r} is None. Leave it out.")
    return dict(zip(ids, values, strict=True))


def plain_context(context: Any) -> Any:
    """A context as JSON values, with None for each blank, however pandas marks it."""
    if isinstance(context, Mapping | pd.Series):
        context = {name: None if pd.isna(cell) is True else cell for name, cell in context.items()}
    return _plain(context, "context")


def plain_metadata(metadata: Any) -> Any:
    return _plain(metadata, "metadata")


def _plain(value: Any, what: str) -> Any:
    def convert(part: Any) -> Any:
        for method in ("tolist", "isoformat"):
            if hasattr(part, method):
                return getattr(part, method)()
        raise TypeError(f"it holds a {type(part).__name__}")

    check_depth(value, f"The {what}")
    try:
        return (
            None
            if value is None
            else replace_surrogates(json.loads(json.dumps(value, default=convert)))
        )
    except (TypeError, ValueError, RecursionError) as error:
        raise DbtorchError(
            f"Can't store the {what}: {error}. Use texts, numbers, lists, arrays and dicts."
        ) from None


def all_candidates(questions: Sequence[Question]) -> list[Any]:
    return [value for question in questions for value in (question.candidates or {}).values()]


class EncodedQuestions:
    """Questions with their vectors. Encoding may be slow, so it is done before any lock is held."""

    def __init__(self, questions: Sequence[Question], encoding: Encoding) -> None:
        self.encoding = encoding
        self.places: Sequence[int] = range(len(questions))  # in the pool that they were chosen from
        self.responses: Sequence[Mapping[str, Any]] | None = None  # by arm, for each question
        self.contexts = encoding.encode_contexts([question.context for question in questions])
        self.offer(questions)

    def offer(self, questions: Sequence[Question]) -> None:
        """Take the same contexts with other candidates."""
        self.questions = questions
        self.counts = np.array([len(question.names) for question in questions])
        self.candidates = None
        if self.encoding.candidate is not None:
            vectors = self.encoding.encode_candidates(all_candidates(questions))
            self.candidates = np.split(vectors, self.counts.cumsum()[:-1])

    def chunks(self, whole: bool = False) -> Iterator[tuple[Sequence[Question], Rounds]]:
        """Questions with fewer candidates than others are padded with unavailable ones."""
        step = int(np.clip(_CHUNK_NUMBERS // self.counts.max() ** 2, 1, _CHUNK_ROWS))
        step = len(self.questions) if whole else step
        for start in range(0, len(self.questions), step):
            rows = slice(start, start + step)
            questions, counts = self.questions[rows], self.counts[rows]
            real = np.arange(counts.max()) < counts[:, None]
            offered, candidates = np.zeros_like(real), None
            offered[real] = np.concatenate([question.offered for question in questions])
            if self.candidates is not None:
                candidates = np.zeros((*real.shape, self.candidates[0].shape[1]))
                candidates[real] = np.concatenate(self.candidates[rows])
            yield questions, Rounds(self.contexts[rows], candidates, offered)
