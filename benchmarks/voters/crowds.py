"""Simulated voters on named arms, and a study that asks them."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from dbtorch import Study

TOPICS = ("code", "verse", "law", "maths", "travel", "health")
WORDS = [f"w{number}" for number in range(300)]
Rng = np.random.Generator


@dataclass
class Voters:
    """Bradley-Terry voters with these `utilities` [K]. Subclasses are the other kinds."""

    utilities: np.ndarray
    options: dict[str, Any] = field(default_factory=dict)  # for `Study.create`
    raters: int = 0

    @property
    def arms(self) -> list[str]:
        return [f"arm{number}" for number in range(self.utilities.shape[-1])]

    @property
    def varies(self) -> bool:
        """Whether two arms each beat the other in some context."""
        contexts, _, logits = self.questions(200, np.random.default_rng(0))
        return contexts[0] is not None and bool(((logits > 0).any(0) & (logits < 0).any(0)).any())

    def questions(self, count: int, rng: Rng) -> tuple[list[Any], list[Any], np.ndarray]:
        """Contexts, metadata, and the logits of each arm beating each: [B, K, K]."""
        return [None] * count, [None] * count, gaps(np.tile(self.utilities, (count, 1)))

    def judged(self, logits: np.ndarray, rng: Rng) -> tuple[np.ndarray, list[Any]]:
        """The logits [B] of the latest questions' duels as raters see them, and the raters."""
        names = [f"r{each}" for each in rng.integers(self.raters or 1, size=len(logits))]
        return logits, names if self.raters else [None] * len(logits)

    def win_rates(self) -> np.ndarray:
        """Over all questions and raters to come: [K, K]."""
        return expit(self.questions(1, np.random.default_rng(0))[2][0])


def gaps(utilities: np.ndarray) -> np.ndarray:
    return utilities[..., :, None] - utilities[..., None, :]


def prompt(rng: Rng, *words: str) -> str:
    return " ".join([*words, *rng.choice(WORDS, 5)])


def leading(count: int, lead: float, rng: Rng) -> np.ndarray:
    """Utilities with the first arm `lead` ahead, and the rest within 1.5 log-odds of the second."""
    return np.array([lead, 0, *rng.uniform(-1.5, 0, count - 2)])


@dataclass
class Pairwise(Voters):
    """`utilities` are win rates [K, K], which no order need explain."""

    def questions(self, count: int, rng: Rng) -> tuple[list[Any], list[Any], np.ndarray]:
        logits = np.log(self.utilities / self.utilities.T)
        return [None] * count, [None] * count, np.tile(logits, (count, 1, 1))


def win_rates(count: int, rates: dict[tuple[int, int], float]) -> np.ndarray:
    matrix = np.full((count, count), 0.5)
    for (winner, loser), rate in rates.items():
        matrix[winner, loser], matrix[loser, winner] = rate, 1 - rate
    return matrix


@dataclass
class ByTopic(Voters):
    """`utilities` are [T, K], for equally common topics. A topic is a category, or in a text."""

    in_text: bool = False

    def questions(self, count: int, rng: Rng) -> tuple[list[Any], list[Any], np.ndarray]:
        topics = rng.integers(len(self.utilities), size=count)
        contexts = [
            prompt(rng, *[TOPICS[each]] * 3) if self.in_text else {"topic": TOPICS[each]}
            for each in topics
        ]
        return contexts, [None] * count, gaps(self.utilities[topics])

    def win_rates(self) -> np.ndarray:
        return expit(gaps(self.utilities)).mean(0)


@dataclass
class ByNumbers(Voters):
    """A context of normal numbers adds `effect(contexts)` [B, K] to the utilities."""

    effect: Callable[[np.ndarray], np.ndarray] = lambda contexts: 0 * contexts[:, :1]
    dim: int = 3

    def questions(self, count: int, rng: Rng) -> tuple[list[Any], list[Any], np.ndarray]:
        contexts = rng.normal(size=(count, self.dim))
        return contexts.tolist(), [None] * count, gaps(self.utilities + self.effect(contexts))

    def win_rates(self) -> np.ndarray:
        """From mirrored contexts, so that an odd or a crosswise effect cancels exactly."""
        half = np.random.default_rng(0).normal(size=(2000, self.dim))
        contexts = np.concatenate([half, -half])
        contexts = np.concatenate([contexts, contexts * np.append(-1, np.ones(self.dim - 1))])
        return expit(gaps(self.utilities + self.effect(contexts))).mean(0)


@dataclass
class Repeats(Voters):
    """The same prompts again and again. Each moves each arm by its `effects` [P, K]."""

    effects: np.ndarray = field(default_factory=lambda: np.zeros((20, 1)))
    in_context: bool = True

    def questions(self, count: int, rng: Rng) -> tuple[list[Any], list[Any], np.ndarray]:
        numbers = rng.integers(len(self.effects), size=count)
        texts = [prompt(np.random.default_rng(each)) for each in numbers]
        logits, nothing = gaps(self.utilities + self.effects[numbers]), [None] * count
        if self.in_context:
            return texts, nothing, logits
        return nothing, [{"prompt": text} for text in texts], logits

    def win_rates(self) -> np.ndarray:
        noise = np.random.default_rng(0).normal(size=(2000, 1)) * self.effects.std() * 2**0.5
        return expit(gaps(self.utilities) + np.append(noise, -noise)[:, None, None]).mean(0)


@dataclass
class Panel(Voters):
    """Raters with these `shares` of the votes, whose logits are times their `reliability`."""

    shares: tuple[float, ...] = (1,)
    reliability: tuple[float, ...] = (1,)

    def judged(self, logits: np.ndarray, rng: Rng) -> tuple[np.ndarray, list[Any]]:
        raters = rng.choice(len(self.shares), len(logits), p=self.shares)
        return logits * np.array(self.reliability)[raters], [f"r{each}" for each in raters]


@dataclass
class Tastes(Voters):
    """Raters who each move each arm by their `effects` [R, K], and perhaps vote in `shifts`."""

    effects: np.ndarray = field(default_factory=lambda: np.zeros((5, 1)))
    shifts: int = 0  # how many votes in a row a rater casts
    _voting: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    _asked: int = 0

    def questions(self, count: int, rng: Rng) -> tuple[list[Any], list[Any], np.ndarray]:
        numbers, self._asked = np.arange(self._asked, self._asked + count), self._asked + count
        drawn = numbers // self.shifts if self.shifts else rng.integers(2**31, size=count)
        self._voting = drawn % len(self.effects)
        return [None] * count, [None] * count, gaps(self.utilities + self.effects[self._voting])

    def judged(self, logits: np.ndarray, rng: Rng) -> tuple[np.ndarray, list[Any]]:
        return logits, [f"r{each}" for each in self._voting]

    def win_rates(self) -> np.ndarray:
        return expit(gaps(self.utilities))


@contextmanager
def study_of(voters: Voters, seed: int) -> Iterator[Study]:
    with tempfile.TemporaryDirectory() as folder:
        options: dict[str, Any] = {"text": "hashed"} | voters.options
        yield Study.create(Path(folder, "study.db"), voters.arms, seed=seed, **options)


def vote(study: Study, voters: Voters, count: int, rng: Rng) -> float:
    """Ask and answer `count` duels. Returns their best-response regret."""
    contexts, metadata, logits = voters.questions(count, rng)
    duels = study.ask_many(contexts, metadata=metadata)
    first, second = np.array([[*map(voters.arms.index, (d.first, d.second))] for d in duels]).T
    rows = np.arange(count)
    seen, raters = voters.judged(logits[rows, first, second], rng)
    won = rng.logistic(size=count) < seen
    study.tell_many(
        (duel.id, duel.first if wins else duel.second, rater)
        for duel, wins, rater in zip(duels, won, raters, strict=True)
    )
    margins = np.tanh(logits / 2)
    return float((margins[rows, :, first] + margins[rows, :, second]).max(1).sum() / 2)


def looks(study: Study, voters: Voters, most: int, rng: Rng) -> Iterator[dict[str, Any]]:
    """The status after each batch, of 50 answers or a tenth of those so far."""
    while len(study) < most:
        vote(study, voters, min(max(50, len(study) // 10), most - len(study)), rng)
        yield study.status()
