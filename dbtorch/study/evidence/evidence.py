"""A study's answers, once it has allowed for all that makes them less than independent and fair."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from dbtorch.ranking.results import Rater
from dbtorch.study.evidence import corrections
from dbtorch.study.evidence.answers import Answers
from dbtorch.study.store.rows import Snapshot
from dbtorch.study.store.store import Store


@dataclass(frozen=True)
class Evidence:
    answers: Answers
    control: Collection[str]

    @classmethod
    def read(cls, store: Store, snapshot: Snapshot) -> Self:
        return cls(Answers.read(store, snapshot), store.config.control)

    @cached_property
    def to_learn(self) -> tuple[np.ndarray, np.ndarray]:
        """Each answer's outcome and weight, as the model should learn it: [N] each."""
        answers = self.answers
        if not self.control and len(np.unique(answers.duel)) == len(answers):
            return answers.votes.outcome, answers.votes.weight
        return corrections.corrected(answers, self.control)

    @cached_property
    def raters(self) -> list[Rater]:
        return corrections.judged_raters(self.answers, self.control)
