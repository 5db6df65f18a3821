"""Oracles around trained networks. They differ in where their posterior comes from."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn

from dbtorch.core.contexts import each
from dbtorch.core.devices import to_array
from dbtorch.core.duels import Duels, Rounds, weights_of
from dbtorch.errors import DbtorchError
from dbtorch.oracles.base import Committee
from dbtorch.oracles.inputs import Inputs
from dbtorch.oracles.laplace.features import RandomFeatures
from dbtorch.oracles.laplace.layer import LayerOracle
from dbtorch.oracles.laplace.newton import LayerProblem
from dbtorch.oracles.laplace.priors import LEAST_NETWORK_VARIANCE, whitening_basis
from dbtorch.oracles.models.base import Setup
from dbtorch.oracles.neural.data import Batches, Examples
from dbtorch.oracles.neural.module import Descent, defines
from dbtorch.oracles.neural.nets.dense import outputs_of
from dbtorch.oracles.neural.optimizers import trainable
from dbtorch.oracles.table import DuelTable, tabulate
from dbtorch.oracles.torch_oracle import TorchOracle
from dbtorch.oracles.training import Training
from dbtorch.storage import State

SAMPLED_ROWS = MAX_EVENED_FEATURES = 2048
RANDOM_FEATURES, RANDOM_BANDWIDTH = 128, 0.5


def float_type(net: nn.Module) -> torch.dtype:
    return next(weights.dtype for weights in net.parameters() if weights.is_floating_point())


def run_network(net: nn.Module, contexts: Any, actions: Tensor | None) -> Tensor:
    """`outputs_of`, with floats in the network's own type."""
    dtype = float_type(net)
    contexts = each(lambda x: x.to(dtype) if x.is_floating_point() else x, contexts)
    return outputs_of(net, contexts, None if actions is None else actions.to(dtype))


def _examples(oracle: TorchOracle, net: nn.Module, duels: Duels) -> Examples:
    rows, weight = np.arange(len(duels)), weights_of(duels)
    return Examples(duels, oracle.inputs, oracle.readout, float_type(net), rows, weight)


def _weights(net: nn.Module) -> State:
    items = net.state_dict().items()
    return {key: to_array(value) if isinstance(value, Tensor) else value for key, value in items}


def _load_weights(net: nn.Module, weights: State) -> None:
    tensors = {k: torch.tensor(v) if isinstance(v, np.ndarray) else v for k, v in weights.items()}
    try:
        net.load_state_dict(tensors)
    except RuntimeError as error:
        raise DbtorchError(
            f"The saved weights don't fit {type(net).__name__}. Pass the network that was trained. "
            + " ".join(str(error).split())[:400]
        ) from None


class NetworkOracle(LayerOracle, LightningModule):
    """A trained network, with a Laplace posterior on its last layer, which is named `layer`.

    With `refits_layer`, Newton's method refits that layer on all duels, held-out ones included.
    Under the reward head the layer also gets random features of the action. A network that has
    missed a reward's shape would otherwise have no feature left to doubt it with.
    """

    basis: Tensor | None  # [F, F]: see `whitening_basis`

    def __init__(
        self,
        setup: Setup,
        inputs: Inputs,
        descent: Descent,
        net: nn.Module,
        layer: str,
        l2: float | None,
        refits_layer: bool,
    ) -> None:
        width = cast(nn.Linear, net.get_submodule(layer)).in_features
        super().__init__(setup, inputs, descent.likelihood.name, l2, width)
        self.descent, self.net, self.layer, self.refits_layer = descent, net, layer, refits_layer
        self.register_buffer("basis", None)
        self.random: RandomFeatures | None = None
        self.has_hidden_layers = self.parameter_count() > self.W.numel()
        self.least_variance = LEAST_NETWORK_VARIANCE if self.has_hidden_layers else 0.0

    def design(self, contexts: Any, actions: Tensor | None) -> Tensor:
        design = super().design(contexts, actions)
        return design if self.basis is None else design @ self.basis

    def features(self, contexts: Any, actions: Tensor | None) -> Tensor:
        seen: list[Tensor] = []
        layer = self.net.get_submodule(self.layer)
        with layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
            run_network(self.net, contexts, actions)
        if actions is None:
            return seen[-1]
        parts = (
            [seen[-1]] if self.random is None else [seen[-1], self.random(actions.flatten(0, 1))]
        )
        return torch.cat(parts, 1).unflatten(0, actions.shape[:2])

    def _random_features(self) -> RandomFeatures:
        dim = self.problem.actions.dim
        return RandomFeatures(dim, RANDOM_FEATURES, RANDOM_BANDWIDTH).to(self.device)

    def parameter_count(self) -> int:
        return sum(weights.numel() for weights in trainable(self.net))

    def fit_weights(self, duels: Duels) -> None:
        self.inputs.adapt(duels.contexts, duels)
        self.history = self.descent.fit(self.net, _examples(self, self.net, duels))
        layer = cast(nn.Linear, self.net.get_submodule(self.layer))
        bias = layer.weight.new_zeros(len(layer.weight)) if layer.bias is None else layer.bias
        self.W = torch.cat([bias[:, None], layer.weight], 1).detach().double()
        data = tabulate(duels, self.inputs, self.device, merge=False, adapt=False)
        problem = self._last_layer_problem(data)
        if self.refits_layer:
            # The callbacks have seen the descent, and this is no second fit to them.
            self.fit_layer(problem, Training())
        else:
            self.measure(problem, problem.logits(self.W), None)

    def _last_layer_problem(self, data: DuelTable) -> LayerProblem:
        """Set the random features and the basis, and carry the trained W over into them."""
        self.basis, learned = None, self.W.shape[1]
        if not self.has_hidden_layers or learned > MAX_EVENED_FEATURES:
            return self.layer_problem(data)
        if self.head == "reward" and self.random is None:
            self.random = self._random_features()
        random = 0 if self.random is None else RANDOM_FEATURES
        problem = self.layer_problem(data, random)
        evened = whitening_basis(problem.sample(SAMPLED_ROWS)[:, :learned])
        self.basis = torch.block_diag(evened, torch.eye(random).to(evened))
        self.W = nn.functional.pad(torch.linalg.solve(evened, self.W.T).T, (0, random))
        problem.change_basis(self.basis)
        return problem

    def state(self) -> State:
        return super().state() | {
            "network": _weights(self.net),
            "basis": None if self.basis is None else to_array(self.basis),
            "random_features": None if self.random is None else self.random.state(),
        }

    def restore(self, state: State) -> None:
        super().restore(state)
        _load_weights(self.net, state["network"])
        self.basis = None if state.get("basis") is None else self.W.new_tensor(state["basis"])
        self.random = None
        if (random := state.get("random_features")) is not None:
            with torch.random.fork_rng([]):
                self.random = self._random_features()
            self.random.restore(random)


class EnsembleOracle(Committee, TorchOracle, LightningModule):
    """The mean of networks fitted to reweighted duels, for a network with no last linear layer."""

    def __init__(
        self, setup: Setup, inputs: Inputs, descent: Descent, nets: Sequence[nn.Module]
    ) -> None:
        super().__init__(setup, inputs, descent.likelihood.name)
        self.descent, self.nets = descent, nn.ModuleList(nets)

    def _each(self, contexts: Any, actions: Tensor | None) -> Tensor:
        return torch.stack([run_network(net, contexts, actions).double() for net in self.nets], 1)

    def forward(self, contexts: Any, actions: Tensor | None = None) -> Tensor:
        return self._each(contexts, actions).mean(1)

    def opinions(self, rounds: Rounds) -> np.ndarray:
        return self.in_own_units(self.in_blocks(self._each, rounds))

    def parameter_count(self) -> int:
        return sum(weights.numel() for weights in trainable(self.nets[0]))

    def _bootstrap(self, examples: Examples, member: int) -> Examples:
        """Seeded so that a duel keeps its weight from fit to fit."""
        rng = np.random.default_rng(member)
        if not defines(self.nets[0], "training_step"):
            return examples.reweighted(rng.exponential(size=len(examples)))
        # The user's loss may not look at the weights, so duels are repeated instead.
        rows = np.arange(len(examples)).repeat(rng.poisson(size=len(examples)))
        return examples[rows] if len(rows) else examples

    def fit_weights(self, duels: Duels) -> None:
        self.inputs.adapt(duels.contexts, duels)
        examples, logits = _examples(self, self.nets[0], duels), []
        batches = Batches(examples, self.descent.largest_batch)
        for member, net in enumerate(self.nets):
            self.history = self.descent.fit(net, self._bootstrap(examples, member))
            logits.append(torch.cat([part for _, part in self.descent.logits(net, batches)]))
        stacked = torch.stack(logits).double().cpu()
        errors = stacked.mean(0).sigmoid().numpy() - duels.outcome
        self.squared_error = float(np.average(errors**2, weights=examples.weight))
        self.estimated_risk = float(4 * stacked.sigmoid().var(0).numpy() @ examples.weight)

    def state(self) -> State:
        return super().state() | {"networks": [_weights(net) for net in self.nets]}

    def restore(self, state: State) -> None:
        super().restore(state)
        for net, weights in zip(self.nets, state["networks"], strict=True):
            _load_weights(net, weights)
