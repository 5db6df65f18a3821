"""Oracles that are linear in fixed features. `linear_modules` makes LightningModules of them."""

import numpy as np
import torch
from torch import Tensor

from dbtorch.core.duels import Duels
from dbtorch.oracles.inputs import Inputs
from dbtorch.oracles.laplace.features import FeatureMap, joined
from dbtorch.oracles.laplace.layer import LayerOracle
from dbtorch.oracles.models.base import Setup
from dbtorch.oracles.table import tabulate
from dbtorch.storage import State


class BareLinearOracle(LayerOracle):
    """Fitted by Newton's method, where one pass is one step."""

    def __init__(
        self, setup: Setup, inputs: Inputs, loss: str, l2: float | None, feature_map: FeatureMap
    ) -> None:
        width = feature_map(torch.zeros(1, setup.input_dim, dtype=torch.float64)).shape[1]
        super().__init__(setup, inputs, loss, l2, width)
        self.feature_map = feature_map

    def features(self, contexts: Tensor, actions: Tensor | None) -> Tensor:
        if actions is None:
            return self.feature_map(contexts)
        features = self.feature_map(joined(contexts, actions).flatten(0, 1))
        return features.view(*actions.shape[:2], features.shape[1])

    def parameter_count(self) -> int:
        return self.W.numel()

    def fit_weights(self, duels: Duels) -> None:
        data = tabulate(duels, self.inputs, self.device, merge=True)
        if self.feature_map.adapts:
            seen = self.prepared(data.contexts)
            self.feature_map.adapt(
                joined(seen, data.pair).flatten(0, 1) if self.head == "reward" else seen
            )
        self.history = self.fit_layer(self.layer_problem(data), self.options)

    def state(self) -> State:
        return super().state() | {"features": self.feature_map.state()}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.feature_map.restore(state["features"])


class BareOnlineOracle(BareLinearOracle):
    """MinMaxDB's online regressor, made offline by averaging its weights over one pass."""

    takes_weights = False

    def fit_weights(self, duels: Duels) -> None:
        from dbtorch.oracles.online import averaged_iterate  # which loads numba

        problem = self.layer_problem(tabulate(duels, self.inputs, self.device, merge=False))
        features = torch.cat([f for _, f, _ in problem.blocks()]).cpu().numpy()
        pair, outcome = problem.data.pair.cpu().numpy(), problem.data.outcome.cpu().numpy()
        head = self.head
        if head == "reward":  # the features are already a difference
            head, pair = "embedding", np.ones((len(pair), 1))
        sides = (pair, np.zeros_like(pair)) if head == "embedding" else pair.T.copy()
        rows = Duels(features, sides[0], sides[1], outcome)
        weights = averaged_iterate(features, rows, head, self.readout.outputs, self.l2 or 1)
        self.W = self.W.new_tensor(weights)
        self.measure(problem, problem.logits(self.W), None)
