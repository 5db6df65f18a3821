"""The built-in networks."""

import math
from abc import ABC
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field

from dbtorch.config.options import Count, Positive
from dbtorch.data.text.hub import DEFAULT_MODEL
from dbtorch.data.text.tokens import Tokenizer
from dbtorch.errors import DbtorchError
from dbtorch.oracles.base import Oracle
from dbtorch.oracles.inputs import Inputs
from dbtorch.oracles.models.base import LossModel, Setup
from dbtorch.oracles.models.classical import Linear

if TYPE_CHECKING:
    from dbtorch.oracles.torch_oracle import TorchOracle

Dropout = Annotated[float, Field(ge=0, lt=1)]
Activation = Literal["relu", "gelu", "silu", "tanh"]
Optimizer = Literal["adam", "adamw", "lbfgs", "sgd"] | dict[str, Any] | Callable[..., Any]


@dataclass(frozen=True)
class Network(LossModel, ABC):
    """`smoothness` is the truth's, beta, for the paper's error rate."""

    l2: Positive | None = None
    optimizer: Optimizer = "adamw"
    smoothness: Positive = 2.0

    learning_rate: ClassVar[float] = 0.003

    def error_rate(self, delta: float, n: int, capacity: int, context_dim: int) -> float:
        return n ** (-self.smoothness / (self.smoothness + context_dim)) * math.log(1 / delta)


@dataclass(frozen=True)
class MLP(Network):
    depth: Count = 2
    width: Count = 128
    activation: Activation = "gelu"
    dropout: Dropout | None = None

    residual: ClassVar[bool] = False

    def build_in_torch(self, setup: Setup) -> "TorchOracle":
        from dbtorch.oracles.neural.building import encoder_and_head
        from dbtorch.oracles.neural.nets import dense

        def layers(inputs: int, outputs: int) -> Any:
            stack = dense.resnet if self.residual else dense.mlp
            return stack(inputs, outputs, self.depth, self.width, self.activation, self.dropout)

        inputs = Inputs(setup.problem, setup.head, padded=True)
        return encoder_and_head(self, setup, inputs, None, layers)


@dataclass(frozen=True)
class ResNet(MLP):
    optimizer: Optimizer = "adam"
    width: Count = 32
    activation: Activation = "relu"

    residual: ClassVar[bool] = True
    learning_rate: ClassVar[float] = 0.01


@dataclass(frozen=True)
class CNN(Network):
    """`depth` convolutions, the first with `channels` channels, then a dense layer of `width`."""

    depth: Count = 2
    channels: Count = 16
    width: Count = 64
    dropout: Dropout | None = None

    def build_in_torch(self, setup: Setup) -> "TorchOracle":
        from dbtorch.oracles.neural.building import encoder_and_head
        from dbtorch.oracles.neural.nets import dense
        from dbtorch.oracles.neural.nets.images import ImageEncoder

        def layers(inputs: int, outputs: int) -> Any:
            return dense.mlp(inputs, outputs, 1, self.width, "gelu", self.dropout)

        encoder = ImageEncoder(setup.problem.spec, self.depth, self.channels)
        inputs = Inputs(setup.problem, setup.head, flat=False)
        return encoder_and_head(self, setup, inputs, encoder, layers)


@dataclass(frozen=True)
class Transformer(Network):
    """`vocabulary` is the number of token ids. None is as many as the environment has."""

    depth: Count = 2
    width: Count = 32
    heads: Count = 4
    vocabulary: Count | None = None
    dropout: Dropout | None = None

    def __post_init__(self) -> None:
        if self.width % self.heads:
            raise DbtorchError(
                f"model.width={self.width} must be a multiple of model.heads={self.heads}."
            )

    def build_in_torch(self, setup: Setup) -> "TorchOracle":
        from dbtorch.oracles.neural.building import encoder_and_head
        from dbtorch.oracles.neural.nets import dense
        from dbtorch.oracles.neural.nets.sequences import SequenceEncoder

        def layers(inputs: int, outputs: int) -> Any:
            return dense.mlp(inputs, outputs, 1, self.width, "gelu", self.dropout)

        encoder = SequenceEncoder(
            setup.problem.spec, self.depth, self.width, self.heads, self.vocabulary, self.dropout
        )
        inputs = Inputs(setup.problem, setup.head, flat=False, scaled=encoder.amounts)
        return encoder_and_head(self, setup, inputs, encoder, layers)


@dataclass(frozen=True)
class Pretrained(Network):
    """A Hugging Face text encoder, by its name or folder, under a new head.

    It reads the first `length` tokens of a text. Unless it is `frozen`, it is fine-tuned at
    `encoder_learning_rate`.
    """

    source: str = DEFAULT_MODEL
    frozen: bool = False
    length: Count = 128
    encoder_learning_rate: Positive = 5e-5

    def tokenizer(self) -> Tokenizer:
        return Tokenizer.of(self.source, self.length)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"source": self.tokenizer().source}

    def build(self, setup: Setup) -> Oracle:
        if not self.frozen:
            return super().build(setup)
        from dbtorch.oracles.neural.nets.pretrained import FrozenEncoderOracle

        if self.encoder_learning_rate != Pretrained.encoder_learning_rate:
            self.warn_of_unused(["model.encoder_learning_rate"], "the encoder is frozen")
        head: LossModel = MLP(self.head, self.loss, self.l2, self.optimizer)
        if setup.head != "reward":
            head = Linear(self.head, self.loss, self.l2)
            if self.optimizer != Pretrained.optimizer:
                head = replace(head, optimizer=self.optimizer)
            elif setup.training.learning_rate == self.learning_rate:  # only the default, filled in
                setup = replace(setup, training=replace(setup.training, learning_rate=None))
        return FrozenEncoderOracle(self.tokenizer().source, head, setup)

    def build_in_torch(self, setup: Setup) -> "TorchOracle":
        from dbtorch.oracles.neural.building import encoder_and_head
        from dbtorch.oracles.neural.nets import dense
        from dbtorch.oracles.neural.nets.pretrained import TextEncoder

        def layers(inputs: int, outputs: int) -> Any:
            # A reward needs a hidden layer, for the text and the action to interact.
            return dense.mlp(inputs, outputs, int(setup.head == "reward"), 64, "gelu", None)

        encoder = TextEncoder(self.tokenizer().source, setup.problem.spec)
        inputs = Inputs(setup.problem, setup.head, flat=False, scaled=encoder.amounts)
        inputs.block_rows = 32
        tuning: dict[str, Any] = {
            "encoder_rate": self.encoder_learning_rate,
            "least_batch": 16,
            "least_patience": 2,
        }
        return encoder_and_head(self, setup, inputs, encoder, layers, **tuning)
