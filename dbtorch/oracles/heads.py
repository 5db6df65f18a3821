"""What each head's outputs say about a round's K actions. `readouts` is the same for training."""

import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from dbtorch.core.actions import ActionSet, HeadName
from dbtorch.core.duels import Duels, Rounds

if TYPE_CHECKING:
    from dbtorch.oracles.calibration import Corrected


class Reading(ABC):
    """How to read one head's outputs [B, O]."""

    def outputs(self, actions: Any) -> int:
        """O, for an action set that this head fits."""
        return actions.count

    def width(self, actions: ActionSet, rounds: Rounds) -> int:
        """O in these rounds."""
        return self.outputs(actions)

    def utilities(self, outputs: np.ndarray, rounds: Rounds) -> np.ndarray | None:
        """[B, S, O] -> [B, S, K], or None if the actions have no order."""
        return None

    @abstractmethod
    def logits(self, outputs: np.ndarray, rounds: Rounds, count: int) -> np.ndarray:
        """Of each of the K = `count` actions beating each other: [B, O] -> [B, K, K]."""

    @abstractmethod
    def logit_variances(self, oracle: "Corrected", rounds: Rounds, count: int) -> np.ndarray:
        """[B, K, K]."""

    @abstractmethod
    def duel_logits(self, outputs: np.ndarray, duels: Duels) -> np.ndarray:
        """Of `first` winning, from outputs for `duels.rounds()`: [n, ..., O] -> [n, ...]."""

    @abstractmethod
    def matrices(self, outputs: np.ndarray, count: int) -> np.ndarray:
        """For K arms, M = 2 P - 1: [B, O] -> [B, K, K]."""


def _upper(values: np.ndarray, count: int) -> np.ndarray:
    """[B, O] -> [B, K, K], zero on and below the diagonal."""
    upper = np.zeros((len(values), count, count))
    arms = np.arange(count)
    upper[:, arms[:, None] < arms] = values
    return upper


def pair_index(low: Any, high: Any, count: int) -> Any:
    """The place of the pair `low` < `high` in `np.triu_indices(count, 1)`."""
    return low * (2 * count - low - 3) // 2 + high - 1


class Pairwise(Reading):
    """A logit for each pair i < j. Cycles are possible."""

    def outputs(self, actions: Any) -> int:
        return max(1, math.comb(actions.count, 2))

    def logits(self, outputs: np.ndarray, rounds: Rounds, count: int) -> np.ndarray:
        upper = _upper(outputs, count)
        return upper - upper.mT

    def logit_variances(self, oracle: "Corrected", rounds: Rounds, count: int) -> np.ndarray:
        upper = _upper(oracle.variances(rounds), count)
        return upper + upper.mT

    def duel_logits(self, outputs: np.ndarray, duels: Duels) -> np.ndarray:
        count = (1 + math.isqrt(1 + 8 * outputs.shape[-1])) // 2
        low, high = np.sort([duels.first, duels.second], 0)
        chosen = outputs[np.arange(len(duels)), ..., pair_index(low, high, count)]
        return np.where(duels.first < duels.second, chosen.T, -chosen.T).T

    def matrices(self, outputs: np.ndarray, count: int) -> np.ndarray:
        upper = _upper(np.tanh(outputs / 2), count)
        return upper - upper.mT


class Utility(Reading):
    """A utility for each arm. The logit is the difference of two."""

    def utilities(self, outputs: np.ndarray, rounds: Rounds) -> np.ndarray:
        return outputs

    def covariance(self, oracle: "Corrected", rounds: Rounds) -> np.ndarray:
        """Of the utilities: [B, K, K]."""
        return oracle.covariance(rounds)

    def logits(self, outputs: np.ndarray, rounds: Rounds, count: int) -> np.ndarray:
        utilities = self.utilities(outputs[:, None], rounds)
        return utilities.mT - utilities

    def logit_variances(self, oracle: "Corrected", rounds: Rounds, count: int) -> np.ndarray:
        covariance = self.covariance(oracle, rounds)
        own = covariance.diagonal(0, 1, 2)
        return np.maximum(own[:, :, None] + own[:, None] - (covariance + covariance.mT), 0)

    def duel_logits(self, outputs: np.ndarray, duels: Duels) -> np.ndarray:
        rows = np.arange(len(duels))
        return outputs[rows, ..., duels.first] - outputs[rows, ..., duels.second]

    def matrices(self, outputs: np.ndarray, count: int) -> np.ndarray:
        from dbtorch.solvers.matrices import utility_matrices

        return utility_matrices(outputs)


class Embedding(Utility):
    """The vector phi. An action x has the utility <phi, x>."""

    def outputs(self, actions: Any) -> int:
        return actions.dim

    def utilities(self, outputs: np.ndarray, rounds: Rounds) -> np.ndarray:
        assert rounds.candidates is not None
        return outputs @ rounds.candidates.mT

    def covariance(self, oracle: "Corrected", rounds: Rounds) -> np.ndarray:
        assert rounds.candidates is not None
        return rounds.candidates @ oracle.covariance(rounds) @ rounds.candidates.mT

    def duel_logits(self, outputs: np.ndarray, duels: Duels) -> np.ndarray:
        return np.einsum("n...d,nd->n...", outputs, duels.first - duels.second)


class Reward(Utility):
    """r(context, action) for each of the round's candidates."""

    def width(self, actions: ActionSet, rounds: Rounds) -> int:
        assert rounds.candidates is not None
        return rounds.candidates.shape[1]

    def duel_logits(self, outputs: np.ndarray, duels: Duels) -> np.ndarray:
        return outputs[..., 0] - outputs[..., 1]


HEADS: dict[HeadName, Reading] = {
    "pairwise": Pairwise(),
    "utility": Utility(),
    "embedding": Embedding(),
    "reward": Reward(),
}
