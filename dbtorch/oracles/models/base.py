"""What every model describes, and what it is told when it builds its oracle."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from dbtorch.config.instantiate import is_storable
from dbtorch.config.registry import Registry
from dbtorch.core.actions import HeadName, Problem
from dbtorch.errors import warn
from dbtorch.oracles.base import Oracle
from dbtorch.oracles.training import Training
from dbtorch.storage import State

if TYPE_CHECKING:
    from dbtorch.data.text.tokens import Tokenizer

# Plain least squares has no minimum on duels that can be separated. This only bounds the weights.
LEAST_SQUARES_L2 = 0.01


@dataclass(frozen=True)
class Setup:
    """With `least_squares`, the model's open choices are the paper's."""

    problem: Problem
    head: HeadName
    training: Training
    least_squares: bool = False
    seed: int = 0
    device: str = "cpu"
    # Whether no user will see the oracle, so that it needn't be a LightningModule.
    bare: bool = False

    @property
    def input_dim(self) -> int:
        """The numbers that a model sees at once: a context, and for a reward an action too."""
        return self.problem.context_dim + (self.problem.actions.dim if self.head == "reward" else 0)


@dataclass(frozen=True)
class Model(ABC):
    head: Literal["auto", "pairwise", "utility", "embedding", "reward"] = "auto"

    # What `trainer.learning_rate=null` stands for.
    learning_rate: ClassVar[float] = 0.01

    @abstractmethod
    def build(self, setup: Setup) -> Oracle:
        """A started oracle that hasn't been fitted. Raises if the model doesn't suit the setup.

        The oracle may take another head, if that gives the same function class.
        """

    def preferred_head(self, problem: Problem) -> HeadName:
        """What `head=auto` means, if the action set and the learner allow it."""
        return problem.head

    def error_rate(self, delta: float, n: int, capacity: int, context_dim: int) -> float:
        """The paper's E_off(delta, n), without constants. This is for `capacity` parameters."""
        return (capacity * math.log(math.e + n / capacity) + math.log(1 / delta)) / n

    def tokenizer(self) -> "Tokenizer | None":
        """How this model reads a text, if not as an embedding."""
        return None

    def describe(self) -> State:
        """The name and options that a file may hold. Code is left out."""
        return {key: value for key, value in MODELS.describe(self).items() if is_storable(value)}

    def own_code(self) -> Any:
        """What `describe` leaves out, and `with_own_code` needs."""
        return None

    @classmethod
    def with_own_code(cls, description: State, net: Any) -> State:
        """`describe`'s result made whole, with what the user passed as `net=`."""
        return description

    def warn_of_unused(self, keys: Iterable[str], reason: str) -> None:
        if keys := list(keys):
            verb = "has" if len(keys) == 1 else "have"
            warn(f"{', '.join(keys)} {verb} no effect, because {reason}.")

    def trainer_keys(self, training: Training, used: Iterable[str] = ()) -> list[str]:
        """The `trainer` options that were given, other than those `used`."""
        usual = ["learning_rate"] if training.learning_rate == self.learning_rate else []
        skipped = {*used, *usual, "default_root_dir"}
        return [f"trainer.{key}" for key in training.changed() if key not in skipped]


@dataclass(frozen=True)
class LossModel(Model, ABC):
    """A model that we fit ourselves, by a loss of the user's choice."""

    loss: Literal["auto", "square", "logistic"] = "auto"

    def loss_name(self, setup: Setup) -> str:
        if self.loss != "auto":
            return self.loss
        return "square" if setup.least_squares else "logistic"

    @staticmethod
    def penalty(l2: float | None, setup: Setup) -> float | None:
        """None leaves it to be learned."""
        return l2 or (LEAST_SQUARES_L2 if setup.least_squares else None)

    def build(self, setup: Setup) -> Oracle:
        from dbtorch.core.devices import CPU, pick_device, seeded

        device = pick_device(setup.device)
        with seeded(setup.seed, CPU):
            return self.build_in_torch(setup).to(device).eval()

    @abstractmethod
    def build_in_torch(self, setup: Setup) -> Any:
        """A `TorchOracle` on the CPU. torch's generator is seeded."""


_PACKAGE = "dbtorch.oracles.models"
MODELS: Registry[Model] = Registry(
    "model",
    {
        "tabular": f"{_PACKAGE}.classical:Tabular",
        "finite_class": f"{_PACKAGE}.classical:FiniteClass",
        "linear": f"{_PACKAGE}.classical:Linear",
        "quadratic": f"{_PACKAGE}.classical:Quadratic",
        "kernel": f"{_PACKAGE}.classical:Kernel",
        "mlp": f"{_PACKAGE}.networks:MLP",
        "resnet": f"{_PACKAGE}.networks:ResNet",
        "cnn": f"{_PACKAGE}.networks:CNN",
        "transformer": f"{_PACKAGE}.networks:Transformer",
        "pretrained": f"{_PACKAGE}.networks:Pretrained",
        "custom": f"{_PACKAGE}.custom:Custom",
        "sklearn": f"{_PACKAGE}.custom:Sklearn",
    },
)
