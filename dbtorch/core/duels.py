"""The records that pass between an environment and a learner."""

from dataclasses import dataclass, replace
from dataclasses import field as dataclass_field

import numpy as np

from dbtorch.core.actions import Problem
from dbtorch.core.arrays import check_array
from dbtorch.core.contexts import BARE, Contexts, ContextSpec, by_name, count, take
from dbtorch.errors import DbtorchError

MAX_REPEATS = 20_000_000


@dataclass(slots=True)
class Rounds:
    """What the learner sees of B rounds before it chooses.

    `len(rounds)` is B, and `rounds[rows]` takes some of them by a slice or an array of indices.

    Attributes:
        contexts: An array [B, ...], or a dict of such arrays. With no context it is [B, 0].
        candidates: For `Candidates`, each round's feature vectors, [B, K, d]. Otherwise None.
        available: Which arms or candidates may be played, [B, K] bool. None means all of them.
    """

    contexts: Contexts
    candidates: np.ndarray | None = None
    available: np.ndarray | None = None

    def __len__(self) -> int:
        return count(self.contexts)

    def __getitem__(self, rows: slice | np.ndarray) -> "Rounds":
        return Rounds(
            take(self.contexts, rows),
            None if self.candidates is None else self.candidates[rows],
            None if self.available is None else self.available[rows],
        )

    def action_count(self, problem: Problem) -> int:
        """K, the number of arms or candidates in these rounds of `problem`."""
        if self.candidates is not None:
            return self.candidates.shape[1]
        return problem.actions.play_size

    def mask(self, count: int) -> np.ndarray:
        """Which of the `count` arms or candidates may be played: [B, K] bool."""
        return np.ones((len(self), count), bool) if self.available is None else self.available

    def uniform(self, count: int) -> np.ndarray:
        """The uniform distribution over those of the `count` actions that are available: [B, K]."""
        mask = self.mask(count)
        return mask / mask.sum(1, keepdims=True)

    def duels(self, first: np.ndarray, second: np.ndarray, outcome: np.ndarray) -> "Duels":
        """The record of playing `first` against `second` in these rounds."""
        if self.candidates is not None:
            rows = np.arange(len(self))
            first, second = self.candidates[rows, first], self.candidates[rows, second]
        duels = Duels(self.contexts, first, second, outcome)
        duels.offered = self
        return duels

    def check(self, problem: Problem) -> None:
        """Raise unless these rounds are finite and have the shapes that `problem` promises."""
        _check_contexts(self.contexts, problem.spec, len(self))
        problem.actions.check_candidates(self)
        problem.actions.check_available(self)


@dataclass(slots=True)
class Duels:
    """B answered duels, which a learner or an oracle learns from.

    `len(duels)` is B, and `duels[rows]` takes some of them by a slice or an array of indices.

    Attributes:
        contexts: An array [B, ...], or a dict of such arrays.
        first: The first side's action: an arm's index, [B], or else a feature vector, [B, d].
        second: The second side's action, in the same form.
        outcome: The first side's share of each win, [B]: 1, 0, 1/2 for a tie, or any number
            between 0 and 1.
        weight: How many duels each counts as, [B]. None means 1. Your own learner or oracle always
            gets None, and a weighted vote as repeated duels.
    """

    contexts: Contexts
    first: np.ndarray
    second: np.ndarray
    outcome: np.ndarray
    weight: np.ndarray | None = None
    # The rounds that they were played in, where those are known.
    offered: Rounds | None = dataclass_field(default=None, init=False, repr=False, compare=False)

    def __len__(self) -> int:
        return len(self.outcome)

    def __getitem__(self, rows: slice | np.ndarray) -> "Duels":
        contexts = take(self.contexts, rows)
        weight = None if self.weight is None else self.weight[rows]
        return Duels(contexts, self.first[rows], self.second[rows], self.outcome[rows], weight)

    def rounds(self) -> Rounds:
        """The duels as rounds. Actions with features become each round's two candidates."""
        if self.first.ndim == 1:
            return Rounds(self.contexts)
        return Rounds(self.contexts, np.stack([self.first, self.second], 1))


def weights_of(duels: Duels) -> np.ndarray:
    return np.ones(len(duels)) if duels.weight is None else duels.weight


def as_repeats(duels: Duels) -> Duels:
    """Plain duels, each repeated as often as its weight says. Fractions carry to the next one."""
    if duels.weight is None:
        return duels
    if (total := duels.weight.sum()) > MAX_REPEATS:
        raise DbtorchError(
            f"The votes weigh {total:,.0f} in all, and this learner takes them one by one, up to "
            f"{MAX_REPEATS:,}. Use learner=thompson with a built-in model."
        )
    counts = np.diff(np.floor(duels.weight.cumsum() + 0.5), prepend=0).astype(int)
    return replace(duels, weight=None)[np.arange(len(duels)).repeat(counts)]


def _check_contexts(contexts: Contexts, spec: ContextSpec, size: int) -> None:
    arrays = by_name(contexts)
    if arrays.keys() != spec.fields.keys():
        expected, found = (
            "one array" if BARE in names else f"a dict of {sorted(names)}"
            for names in (spec.fields, arrays)
        )
        raise DbtorchError(f"Expected contexts as {expected}, got {found}.")
    for name, field in spec.fields.items():
        what = "contexts" if name == BARE else f"contexts[{name!r}]"
        check_array(arrays[name], (size, *field.shape), what)
        if not spec.is_vector and arrays[name].dtype != field.dtype:
            raise DbtorchError(f"Expected {what} of type {field.dtype}, got {arrays[name].dtype}.")
