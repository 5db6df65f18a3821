"""How a model's O outputs give the logit of a duel, in torch. `heads` reads them for learners.

Every head is linear: logit = <c, outputs>, for coefficients c that depend on the pair alone. So
for a last layer W [O, F] over features f, the logit is c^T W f, and each readout also gives that
form's gradient and curvature without building c, which is mostly zeros for arms.
"""

from abc import ABC, abstractmethod
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from dbtorch.core.actions import HeadName, Problem
from dbtorch.oracles.heads import HEADS, pair_index

# Which entries of a curvature over W are kept: [1, O F, O F], [O, F, F] or [O F, 1, 1].
Layout = Literal["dense", "by_output", "diagonal"]


class Readout(ABC):
    """A `pair` is as in `DuelTable`."""

    # The layout that loses nothing.
    exact_layout: Layout = "dense"
    # Whether the curvature costs n (O F)^2, so that it pays to estimate it from some of the rows.
    costly_curvature = False

    def __init__(self, actions: Any, outputs: int) -> None:
        self.actions, self.outputs = actions, outputs

    @abstractmethod
    def logits(self, outputs: Tensor, pair: Tensor) -> Tensor:
        """[n, O] -> [n]."""

    @abstractmethod
    def played_logits(self, outputs: Tensor, first: Tensor, second: Tensor) -> Tensor:
        """`logits`, for the two sides as they were played."""

    def layer_logits(self, W: Tensor, f: Tensor, pair: Tensor) -> Tensor:
        """c^T W f: [O, F] and [n, F] -> [n]."""
        return self.logits(f @ W.T, pair)

    @abstractmethod
    def layer_gradient(self, slopes: Tensor, f: Tensor, pair: Tensor) -> Tensor:
        """The sum of slope c f^T over rows: [n] and [n, F] -> [O, F]."""

    @abstractmethod
    def layer_curvature(
        self, curvatures: Tensor, f: Tensor, pair: Tensor, layout: Layout
    ) -> Tensor:
        """The sum of curvature (c c^T) (x) (f f^T) over rows, in blocks."""

    def matrices(self, outputs: Tensor) -> Tensor:
        """For K arms, M = tanh(logit / 2): [B, O] -> [B, K, K]."""
        return ((outputs[:, :, None] - outputs[:, None, :]) / 2).tanh()


class PairwiseReadout(Readout):
    # The outputs don't interact.
    exact_layout = "by_output"

    def output_of(self, pair: Tensor) -> Tensor:
        """Which output holds each pair's logit: [n, 2] -> [n]."""
        return pair_index(pair[:, 0], pair[:, 1], self.actions.count)

    def played_logits(self, outputs: Tensor, first: Tensor, second: Tensor) -> Tensor:
        pair = torch.stack([first.minimum(second), first.maximum(second)], 1)
        return (second - first).sign() * self.logits(outputs, pair)

    def logits(self, outputs: Tensor, pair: Tensor) -> Tensor:
        return outputs.gather(1, self.output_of(pair)[:, None])[:, 0]

    def layer_logits(self, W: Tensor, f: Tensor, pair: Tensor) -> Tensor:
        return (W[self.output_of(pair)] * f).sum(1)

    def layer_gradient(self, slopes: Tensor, f: Tensor, pair: Tensor) -> Tensor:
        gradient = f.new_zeros(self.outputs, f.shape[1])
        return gradient.index_add_(0, self.output_of(pair), slopes[:, None] * f)

    def layer_curvature(
        self, curvatures: Tensor, f: Tensor, pair: Tensor, layout: Layout
    ) -> Tensor:
        if layout == "diagonal":
            return self.layer_gradient(curvatures, f**2, pair).view(-1, 1, 1)
        return _grams(curvatures, f, self.output_of(pair), self.outputs)

    def matrices(self, outputs: Tensor) -> Tensor:
        count = self.actions.count
        upper = outputs.new_zeros(len(outputs), count, count)
        upper[:, *np.triu_indices(count, 1)] = (outputs / 2).tanh()
        return upper - upper.mT


class UtilityReadout(Readout):
    def played_logits(self, outputs: Tensor, first: Tensor, second: Tensor) -> Tensor:
        return self.logits(outputs, torch.stack([first, second], 1))

    def logits(self, outputs: Tensor, pair: Tensor) -> Tensor:
        first, second = outputs.gather(1, pair).unbind(1)
        return first - second

    def layer_gradient(self, slopes: Tensor, f: Tensor, pair: Tensor) -> Tensor:
        signed = torch.stack([slopes, -slopes], 1)
        return f.new_zeros(len(f), self.outputs).scatter_(1, pair, signed).T @ f

    def layer_curvature(
        self, curvatures: Tensor, f: Tensor, pair: Tensor, layout: Layout
    ) -> Tensor:
        K, F = self.outputs, f.shape[1]
        if layout == "diagonal":
            by_arm = f.new_zeros(len(f), K).scatter_(1, pair, curvatures[:, None].expand(-1, 2))
            return (by_arm.T @ f**2).view(-1, 1, 1)
        if layout == "by_output":
            return _grams(curvatures, f, pair[:, 0], K) + _grams(curvatures, f, pair[:, 1], K)
        # The Laplacian of the graph of duels, with an F x F block for each edge.
        edges = _grams(curvatures, f, pair[:, 0] * K + pair[:, 1], K * K).view(K, K, F, F)
        laplacian = -(edges + edges.transpose(0, 1))
        laplacian[range(K), range(K)] = -laplacian.sum(1)
        return laplacian.transpose(1, 2).reshape(1, K * F, K * F)


class EmbeddingReadout(Readout):
    costly_curvature = True

    def played_logits(self, outputs: Tensor, first: Tensor, second: Tensor) -> Tensor:
        return self.logits(outputs, first - second)

    def logits(self, outputs: Tensor, pair: Tensor) -> Tensor:
        return (outputs * pair).sum(1)

    def layer_gradient(self, slopes: Tensor, f: Tensor, pair: Tensor) -> Tensor:
        return pair.T @ (slopes[:, None] * f)

    def layer_curvature(
        self, curvatures: Tensor, f: Tensor, pair: Tensor, layout: Layout
    ) -> Tensor:
        if layout == "diagonal":
            return self.layer_gradient(curvatures, f**2, pair**2).view(-1, 1, 1)
        if layout == "by_output":
            return torch.stack([f.T @ ((curvatures * c**2)[:, None] * f) for c in pair.T])
        design = ((curvatures.sqrt()[:, None] * pair)[:, :, None] * f[:, None, :]).flatten(1)
        return (design.T @ design)[None]


class RewardReadout(Readout):
    """The outputs are the two sides' rewards, [n, 2]. A layer's f is their features' difference."""

    def logits(self, outputs: Tensor, pair: Tensor) -> Tensor:
        return outputs[:, 0] - outputs[:, 1]

    def played_logits(self, outputs: Tensor, first: Tensor, second: Tensor) -> Tensor:
        return outputs[:, 0] - outputs[:, 1]

    def layer_logits(self, W: Tensor, f: Tensor, pair: Tensor) -> Tensor:
        return f @ W[0]

    def layer_gradient(self, slopes: Tensor, f: Tensor, pair: Tensor) -> Tensor:
        return slopes[None] @ f

    def layer_curvature(
        self, curvatures: Tensor, f: Tensor, pair: Tensor, layout: Layout
    ) -> Tensor:
        if layout == "diagonal":
            return (curvatures @ f**2).view(-1, 1, 1)
        return (f.T @ (curvatures[:, None] * f))[None]


_READOUTS: dict[HeadName, type[Readout]] = {
    "pairwise": PairwiseReadout,
    "utility": UtilityReadout,
    "embedding": EmbeddingReadout,
    "reward": RewardReadout,
}


def readout_for(problem: Problem, head: HeadName) -> Readout:
    """Its `outputs` is the width of a model's last layer, which is 1 for a reward."""
    outputs = 1 if head == "reward" else HEADS[head].outputs(problem.actions)
    return _READOUTS[head](problem.actions, outputs)


def _grams(weights: Tensor, f: Tensor, group: Tensor, groups: int) -> Tensor:
    """The sum of weight f f^T over the rows of each group: [groups, F, F]."""
    n, F = f.shape
    grams, weighted = f.new_zeros(groups, F, F), weights[:, None] * f
    counts = torch.bincount(group, minlength=groups)
    present = counts.nonzero()[:, 0]
    if n * F * F < 20_000 * len(present):
        # Small groups: a matrix product for each would be all overhead.
        return grams.index_add_(0, group, weighted[:, :, None] * f[:, None, :])
    members = group.argsort(stable=True).split(counts[present].tolist())
    for index, rows in zip(present.tolist(), members, strict=True):
        grams[index] = weighted[rows].T @ f[rows]
    return grams
