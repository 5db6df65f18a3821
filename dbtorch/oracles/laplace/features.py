"""The fixed feature maps of the models that are linear in their weights: [n, D] -> [n, F]."""

import numpy as np
import torch
from torch import Tensor, nn

from dbtorch.core.contexts import distinct_rows
from dbtorch.core.devices import to_array
from dbtorch.errors import DbtorchError
from dbtorch.storage import State


def joined(contexts: Tensor, actions: Tensor) -> Tensor:
    """Each action after its round's context: [B, D] and [B, K, d] -> [B, K, D + d]."""
    return torch.cat([contexts[:, None].expand(-1, actions.shape[1], -1), actions], 2)


class FeatureMap(nn.Module):
    """The inputs themselves."""

    # Whether `adapt` must see the inputs before each fit.
    adapts = False

    def adapt(self, inputs: Tensor) -> None:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        return x

    def state(self) -> State:
        return {}

    def restore(self, state: State) -> None:
        pass


class Cells(FeatureMap):
    """One indicator for each distinct input met so far. A new one switches none on."""

    LIMIT = 256
    adapts = True
    known: Tensor

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.register_buffer("known", torch.zeros(0, dim, dtype=torch.float64))

    def adapt(self, inputs: Tensor) -> None:
        if inputs.shape[1] == 0:
            return
        rows = inputs.cpu().numpy()
        distinct = distinct_rows(rows)
        met = inputs.new_tensor(np.unique(rows[distinct[0]] if distinct else rows, axis=0))
        self.known = torch.cat([self.known, met[self(met).sum(1) == 0]])
        if len(self.known) > self.LIMIT:
            raise DbtorchError(
                f"model=tabular keeps a table for each distinct context, and there are more than "
                f"{self.LIMIT}. Use model=linear."
            )

    def forward(self, x: Tensor) -> Tensor:
        return (torch.cdist(x, self.known, p=torch.inf) == 0).double()

    def state(self) -> State:
        return {"cells": to_array(self.known)}

    def restore(self, state: State) -> None:
        self.known = self.known.new_tensor(state["cells"])


class Monomials(FeatureMap):
    """Every x_i and x_i x_j. Squares are centred, taking x to be scaled."""

    def forward(self, x: Tensor) -> Tensor:
        i, j = torch.triu_indices(x.shape[1], x.shape[1], 1, device=x.device)
        return torch.cat([x, (x**2 - 1) / 2**0.5, x[:, i] * x[:, j]], 1)


class RandomFeatures(FeatureMap):
    """Random Fourier features of a Gaussian kernel of width `bandwidth` sqrt(D)."""

    frequencies: Tensor

    def __init__(self, dim: int, count: int, bandwidth: float) -> None:
        super().__init__()
        normal = torch.randn(dim, (count + 1) // 2, dtype=torch.float64)
        self.register_buffer("frequencies", normal / (bandwidth * max(dim, 1) ** 0.5))

    def forward(self, x: Tensor) -> Tensor:
        phases = x @ self.frequencies
        return torch.cat([phases.cos(), phases.sin()], 1)

    def state(self) -> State:
        return {"frequencies": to_array(self.frequencies)}

    def restore(self, state: State) -> None:
        self.frequencies = self.frequencies.new_tensor(state["frequencies"])
