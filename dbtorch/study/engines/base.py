"""What differs between kinds of study. A new kind is a subclass, and a line in `kinds`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

from dbtorch.data.io.table import Table
from dbtorch.policy import Policy
from dbtorch.storage import State
from dbtorch.study.analysis.evaluation import Estimate
from dbtorch.study.config import Runtime, StudyConfig
from dbtorch.study.engines.drawing import Deliver
from dbtorch.study.engines.fitting import Fitter
from dbtorch.study.evidence.evidence import Evidence
from dbtorch.study.goals import Goal
from dbtorch.study.io.incoming import Incoming
from dbtorch.study.questions import EncodedQuestions, Question
from dbtorch.study.records import Duel
from dbtorch.study.store.rows import Snapshot
from dbtorch.study.store.store import Store

Row = dict[str, Any]


class Progress(NamedTuple):
    """The status's `arms` and `stop`, what it adds to `goal`, and its other findings."""

    arms: list[Row]
    stop: Row | None
    goal: Row
    findings: Mapping[str, Any] = MappingProxyType({})


class Offers(NamedTuple):
    """`ask_many`'s arguments that say what a question is."""

    contexts: Any
    candidates: Any = None
    available: Any = None


@dataclass(frozen=True)
class PageOptions:
    """`Study.report`'s."""

    by: str | None
    cluster: list[str]
    control: list[str]
    rater: str | None
    costs: Any


class Engine(ABC):
    """Fits, proposes pairs, predicts and reports progress."""

    subject: ClassVar[str]  # what its page shows
    names_sides: ClassVar[bool]  # whether a side has a name that a rater could give as the winner
    fitter: Fitter

    @abstractmethod
    def __init__(self, store: Store, runtime: Runtime) -> None: ...

    # Creating

    @staticmethod
    @abstractmethod
    def describe(
        learner: Any, model: Any, distinct: bool, window: int | None
    ) -> tuple[State, Runtime]:
        """`Study.create`'s arguments, as what can be stored and what can't."""

    @staticmethod
    @abstractmethod
    def first_fit(config: StudyConfig, arms: Sequence[str], runtime: Runtime) -> int:
        """How many answers a new study waits for. Raises unless its choices go together."""

    @staticmethod
    @abstractmethod
    def check_goal(goal: Goal) -> None: ...

    # Asking

    @abstractmethod
    def questions(self, snapshot: Snapshot, offers: Offers, metadata: Any) -> list[Question]:
        """To draw pairs for."""

    @abstractmethod
    def draw(
        self, snapshot: Snapshot, batch: EncodedQuestions, deliver: Deliver | None
    ) -> list[Duel]:
        """Choose each question's pair, and store the duels."""

    # Results

    @abstractmethod
    def comparisons(self, snapshot: Snapshot, offers: Offers) -> list[Question]:
        """The questions to predict or recommend for."""

    @abstractmethod
    def makes_candidates(self, offers: Offers) -> bool:
        """Whether what to serve for these comes from `best`, and not from among them."""

    @abstractmethod
    def best(self, context: Any) -> Row: ...

    @abstractmethod
    def progress(self, snapshot: Snapshot, evidence: Evidence, margin: float) -> Progress: ...

    @abstractmethod
    def page(self, options: PageOptions) -> str: ...

    @abstractmethod
    def policy(self, costs: Mapping[str, float] | None, max_cost: float | None) -> Policy: ...

    @abstractmethod
    def evaluate(self, policy: Any, against: str, doubly_robust: bool) -> Estimate: ...

    # Tables

    @abstractmethod
    def read(self, table: Table, context: Any, options: dict[str, Any]) -> Incoming:
        """A file's votes."""

    @abstractmethod
    def side_cells(self, first: Any, second: Any) -> Row:
        """An export's cells for two candidates."""

    @abstractmethod
    def sheet_sides(
        self, duels: Sequence[Duel], responses: Sequence[Row], hide_names: bool
    ) -> list[Row]:
        """What a sheet shows of each duel's two sides."""
