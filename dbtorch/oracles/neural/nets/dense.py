"""Fully connected layers, and the way that an encoder and a head make one network."""

import itertools
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from dbtorch.core.contexts import each
from dbtorch.oracles.inputs import Setup
from dbtorch.oracles.tensors import joined

ACTIVATIONS = {"relu": nn.ReLU, "gelu": nn.GELU, "silu": nn.SiLU, "tanh": nn.Tanh}


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def zero_linear(inputs: int, outputs: int) -> nn.Linear:
    """A last layer that starts by predicting no preference."""
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def _activation(name: str, dropout: float | None) -> nn.Module:
    """One module either way, so that dropout doesn't renumber the stored weights."""
    return (
        nn.Sequential(ACTIVATIONS[name](), nn.Dropout(dropout)) if dropout else ACTIVATIONS[name]()
    )


def mlp(
    inputs: int, outputs: int, depth: int, width: int, activation: str, dropout: float | None
) -> nn.Sequential:
    sizes = [inputs] + [width] * depth
    layers: list[nn.Module] = []
    for fan_in, fan_out in itertools.pairwise(sizes):
        layers += [nn.Linear(fan_in, fan_out), _activation(activation, dropout)]
    return nn.Sequential(*layers, zero_linear(sizes[-1], outputs))


def resnet(
    inputs: int, outputs: int, depth: int, width: int, activation: str, dropout: float | None
) -> nn.Sequential:
    blocks = (
        Residual(nn.Linear(width, width), _activation(activation, dropout), nn.Linear(width, width))
        for _ in range(depth)
    )
    return nn.Sequential(nn.Linear(inputs, width), *blocks, zero_linear(width, outputs))


class EncoderNet(nn.Module):
    """Contexts of any shape -> [B, `width`]."""

    width: int


class CandidateNet(nn.Module):
    """Its `forward(contexts, actions)` takes all K actions of a round at once, [B, K, d]."""


class EncodedNet(CandidateNet):
    """A head on an encoding. Under the reward head, one encoding serves all K actions."""

    def __init__(self, encoder: nn.Module, head: nn.Module) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head

    def forward(self, contexts: Any, actions: Tensor | None = None) -> Tensor:
        """[B, O], or with `actions`, the rewards [B, K]."""
        encoding = self.encoder(contexts)
        if actions is None:
            return self.head(encoding)
        rows = joined(encoding.to(actions.dtype), actions).flatten(0, 1)
        return self.head(rows).view(actions.shape[:2])


def assembled(
    setup: Setup, encoder: EncoderNet | None, layers: Callable[[int, int], nn.Sequential]
) -> tuple[nn.Module, str]:
    """A network, and the name of its last layer, with which `layers(inputs, outputs)` ends."""
    width = max(setup.spec.size, 1) if encoder is None else encoder.width
    head = layers(width + setup.action_width, setup.head.layer_outputs)
    if encoder is None and not setup.head.reads_actions:
        return head, str(len(head) - 1)
    return EncodedNet(encoder or nn.Identity(), head).train(), f"head.{len(head) - 1}"


def outputs_of(net: nn.Module, contexts: Any, actions: Tensor | None) -> Tensor:
    """As `EncodedNet.forward`, for any network. A user's takes one action for each context."""
    if actions is None:
        return net(contexts)
    if isinstance(net, CandidateNet):
        return net(contexts, actions)
    repeated = each(lambda tensor: tensor.repeat_interleave(actions.shape[1], 0), contexts)
    return net(repeated, actions.flatten(0, 1)).reshape(actions.shape[:2])
