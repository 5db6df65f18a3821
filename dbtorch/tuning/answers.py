"""Duels between settings, and their answers."""

from typing import NamedTuple

import numpy as np


class SettingPairs(NamedTuple):
    """n duels."""

    contexts: np.ndarray  # [n, D]
    pairs: np.ndarray  # [n, 2, d]


class SettingAnswers(NamedTuple):
    """n answers, in the order received."""

    contexts: np.ndarray  # [n, D]
    pairs: np.ndarray  # [n, 2, d]
    outcome: np.ndarray  # [n]
    weight: np.ndarray  # [n]
    rater: np.ndarray  # [n] codes, equal for one person
    question: np.ndarray  # [n] codes, equal for one prompt or duel

    @property
    def played(self) -> SettingPairs:
        return SettingPairs(self.contexts, self.pairs)

    def latest(self, count: int | None) -> "SettingAnswers":
        """None is all."""
        return SettingAnswers(*(part[-(count or len(part)) :] for part in self))
