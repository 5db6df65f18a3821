"""Duels as tensors, in the form that a linear layer is fitted to."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dbtorch.core.contexts import Contexts, distinct_rows, take
from dbtorch.core.devices import to_tensor
from dbtorch.core.duels import Duels, weights_of
from dbtorch.oracles.inputs import Inputs
from dbtorch.stats.likelihoods import SQUARE, Likelihood


class DuelTable(NamedTuple):
    """n rows, each standing for `weight` duels with one context and one pair."""

    contexts: Contexts  # as they are stored, in numpy
    # Arms (i, j) with i < j, [n, 2]; the difference x - y, [n, d]; or for rewards both, [n, 2, d].
    pair: Tensor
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


def tabulate(
    duels: Duels, inputs: Inputs, device: torch.device, merge: bool, adapt: bool = True
) -> DuelTable:
    """With `merge`, duels of the same arms in the same context become one row.

    With `adapt`, `inputs` first measures its scales on the rows.
    """
    contexts, outcome = duels.contexts, np.asarray(duels.outcome, float)
    variance, weight = np.zeros(len(duels)), weights_of(duels)
    if on_arms := duels.first.ndim == 1:
        pair = np.sort(np.stack([duels.first, duels.second], 1), 1).astype(np.int64)
        outcome = np.where(duels.first < duels.second, outcome, 1 - outcome)
    if on_arms and merge and (distinct := distinct_rows(contexts)):
        arms = pair.max() + 1
        keys = (distinct[1] * arms + pair[:, 0]) * arms + pair[:, 1]
        _, kept, row = np.unique(keys, return_index=True, return_inverse=True)
        weight, wins, squares = (np.bincount(row, weight * outcome**power) for power in range(3))
        mean = wins / weight
        variance = squares / weight - mean**2
        contexts, pair, outcome = take(contexts, kept), pair[kept], mean
    if adapt:
        inputs.adapt(contexts, duels)
    if inputs.head == "reward":
        pair = inputs.actions(np.stack([duels.first, duels.second], 1, dtype=float))
    elif not on_arms:
        pair = np.subtract(duels.first, duels.second, dtype=float)
        pair /= inputs.output_scale
    columns = (to_tensor(column, device) for column in (pair, outcome, variance, weight))
    return DuelTable(contexts, *columns)
