"""Rounds and duels as the tensors that a model in torch takes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dbtorch.core.contexts import Contexts, distinct_rows, each, take
from dbtorch.core.devices import pick_device, to_tensor
from dbtorch.core.duels import Duels, Rounds, weights_of
from dbtorch.oracles.inputs import Inputs, Setup
from dbtorch.stats.likelihoods import SQUARE, Likelihood


class DuelTable(NamedTuple):
    """n rows, each standing for `weight` duels with one context and one pair."""

    contexts: Contexts  # as they are stored, in numpy
    pair: Tensor  # as the head's `pairs` gives
    outcome: Tensor  # [n], the duels' mean
    variance: Tensor  # [n], of the duels' outcomes about that mean
    weight: Tensor  # [n]

    @property
    def size(self) -> int:
        return len(self.outcome)

    def blocks(self, size: int) -> list["DuelTable"]:
        slices = (slice(row, row + size) for row in range(0, self.size, size))
        return [DuelTable(*(take(column, rows) for column in self)) for rows in slices]

    def loss(self, logits: Tensor, likelihood: Likelihood) -> Tensor:
        """Summed over the duels, up to a constant: [..., n] -> [...]."""
        return (self.weight * likelihood.losses(logits, self.outcome)).sum(-1)

    def derivatives(self, logits: Tensor, likelihood: Likelihood) -> tuple[Tensor, Tensor]:
        """The summed loss's slope and curvature in each row's logit: [n] each."""
        return likelihood.weighted(logits, self.outcome, self.weight)

    def squared_error(self, logits: Tensor) -> Tensor:
        """(P - outcome)^2, summed over the duels."""
        return self.loss(logits, SQUARE) / 2 + (self.weight * self.variance).sum()


class TensorInputs(Inputs):
    """Inputs on the model's `device`. `options` are those of `Inputs`."""

    def __init__(self, setup: Setup, **options: Any) -> None:
        super().__init__(setup, **options)
        self.device = pick_device(setup.device)

    def tensors(self, contexts: Contexts) -> Any:
        return each(lambda array: to_tensor(array, self.device), self.contexts(contexts))

    def of_table(self, table: DuelTable) -> tuple[Any, Tensor | None]:
        """The contexts and, if the model reads actions, both sides' [n, 2, d]."""
        return self.tensors(table.contexts), table.pair if self.head.reads_actions else None

    def rows_at_once(self, candidates: int) -> int:
        """How many rounds of so many `candidates` go through the model together."""
        return max(1, self.block_rows // (candidates if self.head.reads_actions else 1))

    @torch.no_grad()
    def in_blocks(self, function: Callable[[Any, Tensor | None], Tensor], rounds: Rounds) -> Tensor:
        """`function` of the contexts and any actions [B, K, d], a few rounds at a time."""
        contexts, actions, size = self.encoded(rounds.contexts), None, self.block_rows
        if self.head.reads_actions:
            candidates = self.actions(np.asarray(rounds.candidates, float))
            actions = to_tensor(candidates, self.device)
            size = self.rows_at_once(candidates.shape[1])
        parts = [
            function(
                self.tensors(take(contexts, slice(row, row + size))),
                None if actions is None else actions[row : row + size],
            )
            for row in range(0, max(len(rounds), 1), size)
        ]
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    def in_own_units(self, values: Tensor, axes: int = 1) -> np.ndarray:
        """Outputs [..., O], or with `axes` = 2 their covariance [..., O, O], for the learner."""
        array, scale = values.cpu().numpy(), self.output_scale
        if not scale.ndim:
            return array
        return array / (scale if axes == 1 else np.outer(scale, scale))

    def table(self, duels: Duels) -> DuelTable:
        """A row for each duel."""
        pair, outcome = self.pairs(duels)
        return self._table(duels.contexts, pair, outcome, np.zeros(len(duels)), weights_of(duels))

    def adapted_table(self, duels: Duels) -> DuelTable:
        """One row for all duels of the same arms in the same context, with the scales adapted."""
        if duels.first.ndim > 1 or not (distinct := distinct_rows(duels.contexts)):
            self.adapt(duels.contexts, duels)
            return self.table(duels)
        pair, outcome = self.pairs(duels)
        arms = pair.max() + 1
        keys = (distinct[1] * arms + pair[:, 0]) * arms + pair[:, 1]
        _, kept, row = np.unique(keys, return_index=True, return_inverse=True)
        weights = weights_of(duels)
        weight, wins, squares = (np.bincount(row, weights * outcome**power) for power in range(3))
        contexts, mean = take(duels.contexts, kept), wins / weight
        self.adapt(contexts, duels)
        return self._table(contexts, pair[kept], mean, squares / weight - mean**2, weight)

    def _table(self, contexts: Contexts, pair: np.ndarray, *numbers: np.ndarray) -> DuelTable:
        columns = pair, *(np.asarray(column, float) for column in numbers)
        return DuelTable(contexts, *(to_tensor(column, self.device) for column in columns))


def joined(contexts: Tensor, actions: Tensor) -> Tensor:
    """Each action after its round's context: [B, D] and [B, K, d] -> [B, K, D + d]."""
    return torch.cat([contexts[:, None].expand(-1, actions.shape[1], -1), actions], 2)
