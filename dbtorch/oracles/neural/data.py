"""Duels as the batches that a `training_step` is given."""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from dbtorch.core.contexts import by_name, each
from dbtorch.core.devices import CPU, to_tensor
from dbtorch.core.duels import Duels
from dbtorch.oracles.inputs import Inputs
from dbtorch.oracles.neural.nets.dense import outputs_of
from dbtorch.oracles.readouts import Readout, RewardReadout

# Duels of up to so many numbers in all are scaled once for a fit, and others batch by batch.
MAX_PREPARED_NUMBERS = 2**22


class Batch:
    """B duels. Unpacking it gives the five attributes in this order.

    Attributes:
        contexts: What the network's `forward` takes: [B, ...], or a dict of such tensors.
        first, second: The two sides, as arms [B] or as features [B, d].
        outcome: The first side's share of the win, [B]: 1, 0, or 1/2 for a tie.
        weight: How much each duel counts, [B].
    """

    def __init__(
        self,
        readout: Readout,
        contexts: Any,
        first: Tensor,
        second: Tensor,
        outcome: Tensor,
        weight: Tensor,
    ) -> None:
        self._readout = readout
        self.contexts, self.first, self.second = contexts, first, second
        self.outcome, self.weight = outcome, weight

    def logits(self, net: nn.Module) -> Tensor:
        """The logit of the first side winning, by `net` and whichever head is in use: [B]."""
        is_reward = isinstance(self._readout, RewardReadout)
        actions = torch.stack([self.first, self.second], 1) if is_reward else None
        outputs = outputs_of(net, self.contexts, actions).to(self.outcome.dtype)
        return self._readout.played_logits(outputs, self.first, self.second)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.contexts, self.first, self.second, self.outcome, self.weight))

    def to(self, *args: Any, **options: Any) -> "Batch":
        """On another device."""
        return Batch(
            self._readout, *(each(lambda x: x.to(*args, **options), part) for part in self)
        )

    def on(self, device: torch.device) -> "Batch":
        """`to`, for a batch that is on the CPU."""
        return self if device == CPU else self.to(device)

    def take(self, places: Tensor) -> "Batch":
        """A copy of some of the duels."""
        parts = (each(lambda x: x.index_select(0, places), part) for part in self)
        return Batch(self._readout, *parts)

    def _between(self, start: int, stop: int) -> "Batch":
        return Batch(self._readout, *(each(lambda x: x[start:stop], part) for part in self))


@dataclass(frozen=True)
class Examples:
    """Some of the stored duels, which stay in their own types until a batch is cut from them."""

    duels: Duels
    inputs: Inputs
    readout: Readout
    dtype: torch.dtype
    rows: np.ndarray  # [n], of `duels`
    weight: np.ndarray  # [n]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, places: slice | np.ndarray) -> Self:
        return dataclasses.replace(self, rows=self.rows[places], weight=self.weight[places])

    def reweighted(self, factors: np.ndarray) -> Self:
        return dataclasses.replace(self, weight=self.weight * factors)

    def thinned(self, most: int) -> Self:
        """At most `most` of them, evenly spread."""
        return self[:: 1 + len(self) // most]

    def split(self, share: float) -> tuple[Self, Self]:
        """Those to fit, and a `share` to hold out, or the same ones where that would be none.

        A duel keeps its side as more are added, so a warm start hasn't seen those held out.
        """
        held = np.floor((self.rows + 1) * share) > np.floor(self.rows * share)
        return (self[~held], self[held]) if 0 < held.sum() < len(held) else (self, self)

    def batch(self, places: slice | np.ndarray) -> Batch:
        rows, duels, inputs = self.rows[places], self.duels, self.inputs
        contexts = inputs.contexts(each(lambda array: array.take(rows, 0), duels.contexts))
        kind = np.int64 if duels.first.ndim == 1 else float
        first, second = (
            inputs.actions(side.take(rows, 0).astype(kind, copy=False))
            for side in (duels.first, duels.second)
        )
        parts = contexts, first, second, duels.outcome[rows].astype(float), self.weight[places]
        return Batch(self.readout, *(each(self._tensor, part) for part in parts))

    def _tensor(self, array: np.ndarray) -> Tensor:
        return to_tensor(array, CPU, self.dtype)


class Batches:
    """One pass over `examples`, cut by indexing, which is many times quicker than a DataLoader.

    With a `seed` each pass is shuffled. Processes that train together share out each batch.
    """

    def __init__(self, examples: Examples, size: int, seed: int | None = None) -> None:
        self.examples, self.size = examples, size
        self.rng = None if seed is None else np.random.default_rng(seed)
        self.rank, self.processes = 0, 1
        numbers = len(examples) * sum(
            array[:1].size
            for array in (*by_name(examples.duels.contexts).values(), examples.duels.first)
        )
        self._whole = examples.batch(slice(None)) if numbers <= MAX_PREPARED_NUMBERS else None

    def release(self) -> None:
        """Free the prepared tensors now, even if a Trainer's reference cycles still hold this."""
        self._whole = None

    def __len__(self) -> int:
        return math.ceil(len(self.examples) / self.size)

    def __iter__(self) -> Iterator[Batch]:
        size = len(self.examples)
        order = np.arange(size) if self.rng is None else self.rng.permutation(size)
        shares = [
            places[self.rank % len(places) :: self.processes]
            for places in np.array_split(order, len(self))
        ]
        if self._whole is None:
            yield from map(self.examples.batch, shares)
        else:
            # One copy for the pass is quicker than one for each batch.
            ordered = self._whole.take(torch.from_numpy(np.concatenate(shares)))
            for start, stop in itertools.pairwise([0, *itertools.accumulate(map(len, shares))]):
                yield ordered._between(start, stop)
