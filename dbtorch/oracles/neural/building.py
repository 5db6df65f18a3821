"""From a built-in architecture to its oracle."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from dbtorch.core.devices import pick_device
from dbtorch.oracles.inputs import Inputs
from dbtorch.oracles.models.base import Setup
from dbtorch.oracles.neural.module import Descent
from dbtorch.oracles.neural.nets.dense import EncodedNet, Encoder, zero_linear
from dbtorch.oracles.neural.oracle import NetworkOracle
from dbtorch.oracles.readouts import readout_for
from dbtorch.stats.likelihoods import LIKELIHOODS

if TYPE_CHECKING:
    from dbtorch.oracles.models.classical import Linear
    from dbtorch.oracles.models.networks import Network

NETWORK_L2 = 1.0
# The least batch for vectors, and for images and tokens, where a step costs far more.
LEAST_BATCH = {True: 256, False: 64}
MAX_BATCH_ROWS = 8192
# Keeps a batch small when the head has very many outputs.
MAX_BATCH_OUTPUTS = 2**22


def descent_for(
    model: "Linear | Network", setup: Setup, inputs: Inputs, net: nn.Module, **tuning: Any
) -> Descent:
    """How `net` will be trained. It is cast to the trainer's precision, and its options checked."""
    training, outputs = setup.training, readout_for(setup.problem, setup.head).outputs
    l2 = model.penalty(model.l2, setup) or NETWORK_L2
    if model.optimizer not in ("adam", "sgd", "lbfgs"):
        l2 = model.l2 or 0  # the others have their own weight decay
    descent = Descent(
        LIKELIHOODS[model.loss_name(setup)],
        l2,
        model.optimizer,
        training.learning_rate or model.learning_rate,
        training,
        largest_batch=min(MAX_BATCH_ROWS, inputs.block_rows, 1 + MAX_BATCH_OUTPUTS // outputs),
        **{"least_batch": LEAST_BATCH[setup.problem.spec.is_vector]} | tuning,
    )
    if training.precision == "64-true":
        net.double()
    descent.check(net, pick_device(setup.device))
    if model.optimizer == "lbfgs" and training.learning_rate not in (None, model.learning_rate):
        model.warn_of_unused(["trainer.learning_rate"], "L-BFGS finds its own steps")
    return descent


def encoder_and_head(
    model: "Linear | Network",
    setup: Setup,
    inputs: Inputs,
    encoder: Encoder | None,
    layers: Callable[[int, int], nn.Sequential],
    refits_layer: bool = True,
    **tuning: Any,
) -> NetworkOracle:
    """`layers(inputs, outputs)` gives the head, which ends in a linear layer."""
    problem, is_reward = setup.problem, setup.head == "reward"
    width = max(problem.context_dim, 1) if encoder is None else encoder.width
    head = layers(width + is_reward * problem.actions.dim, readout_for(problem, setup.head).outputs)
    net: nn.Module = head
    layer = str(len(head) - 1)
    if encoder is not None or is_reward:
        net, layer = EncodedNet(encoder or nn.Identity(), head), f"head.{layer}"
    descent = descent_for(model, setup, inputs, net, **tuning)
    l2 = model.penalty(model.l2, setup)
    return NetworkOracle(setup, inputs, descent, net, layer, l2, refits_layer)


def linear_by_descent(model: "Linear", setup: Setup) -> NetworkOracle:
    def layers(inputs: int, outputs: int) -> nn.Sequential:
        features = model.feature_map(inputs)
        width = features(torch.zeros(1, inputs, dtype=torch.float64)).shape[1]
        return nn.Sequential(features, zero_linear(width, outputs)).double()

    inputs = Inputs(setup.problem, setup.head, padded=True)
    return encoder_and_head(model, setup, inputs, None, layers, refits_layer=False)
