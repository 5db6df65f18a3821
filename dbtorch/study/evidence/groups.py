"""Which of a study's questions are one prompt, which are one topic, and which are alike.

Prompts are a sample of those to come, so answers on one prompt are worth less than their number.
A topic, which is a value of the context's categories, is no sample: the same ones will come again.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy  # whose packages load on first use

from dbtorch.core.names import keyword
from dbtorch.data.columns import ITEM_COLUMNS, is_named_as_text
from dbtorch.data.io.table import joint_codes
from dbtorch.study.encoding import Encoding, EncodingChanged, as_columns
from dbtorch.study.store import queries
from dbtorch.study.store.rows import VECTOR, AskedQuestion, Snapshot
from dbtorch.study.store.store import Store

# Whole numbers with so few values, such as a flag or a one-hot vector, are categories too.
MOST_LEVELS = 10
MOST_REGIONS = 16
QUESTIONS_IN_A_REGION = 100
_CLUSTERED_QUESTIONS = 2000
_ITEMS = frozenset(map(keyword, ITEM_COLUMNS))


@dataclass(frozen=True)
class QuestionGroups:
    """Of Q questions. The fields are as in `Answers`."""

    prompt: np.ndarray  # [Q] codes, or -1 where nothing tells what was asked
    topic: np.ndarray
    topics: list[dict[str, Any]]
    region: np.ndarray
    offer: np.ndarray
    offers: np.ndarray

    @classmethod
    def read(cls, store: Store, snapshot: Snapshot, numbers: np.ndarray) -> tuple[Self, np.ndarray]:
        """For the questions with these `numbers` [N], and each one's place among the Q."""
        wanted, place = np.unique(numbers, return_inverse=True)
        rows = pd.DataFrame(
            list(queries.asked_questions(store, set(wanted.tolist()))),
            columns=AskedQuestion._fields,
        )
        encoding = snapshot.encoding or Encoding({}, None, "hashed")
        parts = _columns(rows.features, encoding)
        codes = {name: _row_codes(part) for name, part in parts.items()}
        named = [name for name in encoding.columns if _names_a_prompt(name, encoding)]
        categories = [
            name
            for name, part in parts.items()
            if name not in named and _is_category(encoding.columns[name].kind, part, codes[name])
        ]
        others = [name for name in parts if name not in categories]
        blank = np.zeros(len(rows), np.intp)
        topic = joint_codes([blank, *(codes[name] for name in categories)])
        examples = rows.context[np.unique(topic, return_index=True)[1]]
        topics = [_cells(context, encoding, categories) for context in examples]

        # From the clue that best tells what was asked, to the weakest.
        clues = [
            _coded(rows.context if named else [], lambda text: _cells(text, encoding, named)),
            _coded(rows.metadata, _prompt_in),
            pd.factorize(rows.key)[0] if others or encoding.candidate else blank - 1,
            _coded(rows.metadata, json.loads),
        ]
        if others and not encoding.candidate:
            clues[2] = np.where(rows.context == "null", -1, clues[2])
        prompt = blank - 1
        for clue in filter(len, clues):
            prompt = np.where((prompt < 0) & (clue >= 0), clue + prompt.max() + 1, prompt)
        region = _regions(topic, [parts[name] for name in others if name not in _ids(encoding)])
        return cls(prompt, topic, topics, region, *_offers(rows.offered, snapshot)), place


def _ids(encoding: Encoding) -> list[str]:
    """The columns that number the prompts, and so say nothing of which are alike."""
    columns = encoding.columns.items()
    return [name for name, column in columns if column.kind == "category"]


def _columns(features: Sequence[bytes] | pd.Series, encoding: Encoding) -> dict[str, np.ndarray]:
    """Each column's stored numbers [Q, dim], which are zeros for a question with no context."""
    nothing = bytes(encoding.size * VECTOR.itemsize)
    stored = np.frombuffer(b"".join(each or nothing for each in features), VECTOR)
    if len(stored) != len(features) * encoding.size:
        raise EncodingChanged
    return encoding.split(stored.reshape(len(features), encoding.size))[1]


def _row_codes(part: np.ndarray) -> np.ndarray:
    """[Q, dim] -> [Q] codes, which are equal for equal rows."""
    return pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(part[:, :64]), index=False))[0]


def _names_a_prompt(name: str, encoding: Encoding) -> bool:
    return encoding.columns[name].kind == "text" or keyword(name) in _ITEMS - {"task"}


def _is_category(kind: str, part: np.ndarray, codes: np.ndarray) -> bool:
    is_few = codes.max(initial=0) < MOST_LEVELS and (part == part.round()).all()
    return kind == "category" or (kind != "auto" and bool(is_few))


def _cells(context: str, encoding: Encoding, names: Sequence[str]) -> dict[str, Any]:
    """Some of a stored context's columns. Empty if there was no context."""
    if not names or (given := json.loads(context)) is None:
        return {}
    cells = as_columns(given, list(encoding.columns))
    return {name: cells[name] for name in names}


def _prompt_in(metadata: str) -> dict[str, Any]:
    """The prompt or its id, as a prompts file leaves it in the metadata."""
    if not isinstance(cells := json.loads(metadata), dict):
        return {}
    return {name: cell for name, cell in cells.items() if is_prompt_column(name)}


def is_prompt_column(name: str) -> bool:
    return keyword(name) in _ITEMS or is_named_as_text(name)


def _coded(texts: Iterable[str], read: Any) -> np.ndarray:
    """Codes for what `read` finds in each stored text, and -1 where that is blank."""
    place, distinct = pd.factorize(pd.Series(texts, dtype=object))
    found = [None if _is_blank(value) else repr(value) for value in map(read, distinct)]
    return pd.factorize(pd.Series(found, dtype=object))[0][place]


def _is_blank(value: Any) -> bool:
    return all(map(_is_blank, value.values())) if isinstance(value, dict) else value in (None, "")


def _regions(topic: np.ndarray, parts: Sequence[np.ndarray]) -> np.ndarray:
    """Each topic, split by k-means on the other columns' numbers [Q, dim]."""
    most = min(MOST_REGIONS, len(topic) // QUESTIONS_IN_A_REGION) // (topic.max(initial=0) + 1)
    if most < 2 or not (parts := [part for part in parts if part.size]):
        return topic
    points = np.hstack([_standardised(part) for part in parts])
    sample = points[np.random.default_rng(0).permutation(len(points))[:_CLUSTERED_QUESTIONS]]
    starts = sample[np.unique(_row_codes(sample), return_index=True)[1][:most]]
    centres = scipy.cluster.vq.kmeans(sample, starts, thresh=1e-3)[0]
    return joint_codes([topic, scipy.cluster.vq.vq(points, centres)[0]])


def _standardised(part: np.ndarray) -> np.ndarray:
    """With outliers clipped, and a total variance of 1, so that each column counts the same."""
    low, high = np.quantile(part[:: 1 + len(part) // _CLUSTERED_QUESTIONS], [0.01, 0.99], 0)
    scaled = ((part.clip(low, high) - low) / np.where(high > low, high - low, 1)).astype(np.float32)
    return scaled / max(np.sqrt(scaled.var(0).sum()), 1e-9)


def _offers(offered: pd.Series, snapshot: Snapshot) -> tuple[np.ndarray, np.ndarray]:
    """[Q] codes into [U, K]. A log that doesn't say may have offered any arm."""
    if not (count := len(snapshot.arms)):
        return np.zeros(len(offered), np.intp), np.ones((1, 1), bool)
    codes, distinct = pd.factorize(offered)
    masks = b"".join((each or b"\1" * count).ljust(count, b"\0")[:count] for each in distinct)
    return codes, np.frombuffer(masks, bool).reshape(len(distinct), count)
