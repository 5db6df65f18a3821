"""The function classes that `model=` chooses between: their options and their error rates.

These are plain descriptions, so that checking a config needs no torch. Each builds its own oracle.
"""

import copy
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from dbtorch.config.instantiate import as_config, instantiate, is_storable, target_of
from dbtorch.config.options import Count, Positive
from dbtorch.config.registry import Registry
from dbtorch.core.actions import HeadName, Problem
from dbtorch.data.text.hub import DEFAULT_MODEL
from dbtorch.data.text.tokens import Tokenizer
from dbtorch.errors import DbtorchError
from dbtorch.oracles.base import Oracle
from dbtorch.oracles.inputs import Setup
from dbtorch.oracles.training import Descent, warn_of_unused
from dbtorch.stats.likelihoods import LIKELIHOODS, Likelihood
from dbtorch.storage import State

if TYPE_CHECKING:
    from dbtorch.oracles.linear import FeatureMap
    from dbtorch.oracles.tensors import TensorInputs

# Plain least squares has no minimum on duels that can be separated. This only bounds the weights.
LEAST_SQUARES_L2 = 0.01
NETWORK_L2 = 1.0
# The least batch for vectors, and for images and tokens, where a step costs far more.
LEAST_BATCH = {True: 256, False: 64}
MAX_QUADRATIC_INPUTS = 128

Dropout = Annotated[float, Field(ge=0, lt=1)]
Activation = Literal["relu", "gelu", "silu", "tanh"]
Optimizer = Literal["adam", "adamw", "lbfgs", "sgd"] | dict[str, Any] | Callable[..., Any]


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

    def tokenizer(self) -> Tokenizer | None:
        """How this model reads a text, if not as an embedding."""
        return None

    def describe(self) -> State:
        """The name and options that a file may hold. Code is left out."""
        return {key: value for key, value in MODELS.describe(self).items() if is_storable(value)}

    def custom_code(self) -> Any:
        """What `describe` leaves out, and `with_custom_code` needs."""
        return None

    @classmethod
    def with_custom_code(cls, description: State, net: Any) -> State:
        """`describe`'s result made whole, with what the user passed as `net=`."""
        return description

    def given_keys(self, *names: str) -> list[str]:
        """The config keys of those options that differ from their defaults."""
        return [f"model.{x}" for x in names if getattr(self, x) != getattr(type(self), x)]


@dataclass(frozen=True)
class TorchModel(Model, ABC):
    """A model that we fit ourselves, by a loss of the user's choice."""

    loss: Literal["auto", "square", "logistic"] = "auto"

    def build(self, setup: Setup) -> Oracle:
        from dbtorch.core.devices import CPU, seeded

        with seeded(setup.seed, CPU):
            return self.build_seeded(setup)

    @abstractmethod
    def build_seeded(self, setup: Setup) -> Oracle:
        """`build`, with torch's generator seeded."""

    def likelihood(self, setup: Setup) -> Likelihood:
        usual = "square" if setup.least_squares else "logistic"
        return LIKELIHOODS[usual if self.loss == "auto" else self.loss]


def _solved(setup: Setup, posterior: Any) -> Oracle:
    """The oracle of a `posterior` that needs no gradient descent."""
    from dbtorch.oracles.torch_oracle import SolvedOracle

    unused = setup.training.given_keys(but=("passes", "max_epochs", "callbacks"))
    if setup.training.callbacks:
        from dbtorch.oracles.neural.callbacks import build_callbacks, needs_descent

        callbacks = filter(needs_descent, build_callbacks(setup.training))
        unused += [type(callback).__name__ for callback in callbacks]
    warn_of_unused(unused, "this model isn't trained by gradient descent")
    return SolvedOracle(setup, posterior)


def _penalty(l2: float | None, setup: Setup) -> float | None:
    """None leaves it to be learned."""
    return l2 or (LEAST_SQUARES_L2 if setup.least_squares else None)


def _descent(model: "Linear | Network", setup: Setup) -> Descent:
    training, layer_l2 = setup.training, _penalty(model.l2, setup)
    if model.optimizer == "lbfgs" and training.learning_rate is not None:
        warn_of_unused(["trainer.learning_rate"], "L-BFGS finds its own steps")
    # The other optimizers have their own weight decay.
    takes_l2 = model.optimizer in ("adam", "sgd", "lbfgs")
    return Descent(
        training,
        model.likelihood(setup),
        (layer_l2 or NETWORK_L2) if takes_l2 else model.l2 or 0,
        layer_l2,
        model.optimizer,
        training.learning_rate or model.learning_rate,
        LEAST_BATCH[setup.spec.is_vector],
    )


def _network_oracle(
    setup: Setup,
    descent: Descent,
    inputs: "TensorInputs",
    encoder: Any,
    layers: Callable[[int, int], Any],
    refits: bool = True,
) -> Oracle:
    """Of a built-in network: any `encoder`, and then `layers(inputs, outputs)`."""
    from dbtorch.oracles.neural.nets.dense import assembled
    from dbtorch.oracles.neural.oracle import NetworkLayer, NetworkOracle, OracleNet

    net, layer = assembled(setup, encoder, layers)
    posterior = NetworkLayer(inputs, descent, OracleNet(net), layer, refits)
    return NetworkOracle(setup, descent, posterior)


def _inputs(setup: Setup, **options: Any) -> "TensorInputs":
    from dbtorch.oracles.tensors import TensorInputs

    return TensorInputs(setup, **options)


def _mlp(depth: int, width: int, dropout: float | None) -> Callable[[int, int], Any]:
    """The layers that follow an encoder."""
    from dbtorch.oracles.neural.nets.dense import mlp

    return partial(mlp, depth=depth, width=width, activation="gelu", dropout=dropout)


@dataclass(frozen=True)
class FiniteClass(TorchModel):
    """`hypotheses` is as in `Problem`, or a `.npy` file of affine maps. None: the environment's."""

    hypotheses: Any = None

    def build_seeded(self, setup: Setup) -> Oracle:
        from dbtorch.oracles.finite import AffineMaps, Functions

        hypotheses = _listed(
            setup.problem.hypotheses if self.hypotheses is None else self.hypotheses
        )
        if hypotheses is None or not len(hypotheses):
            raise DbtorchError(
                "model=finite_class needs hypotheses, and was given none. Add "
                "model.hypotheses=FILE.npy. To load what was saved with functions, pass `net=`."
            )
        likelihood = LIKELIHOODS["square" if self.loss == "auto" else self.loss]
        if isinstance(hypotheses, list):
            return _solved(setup, Functions(setup, likelihood, hypotheses))
        setup = setup.for_linear_model()
        return _solved(setup, AffineMaps(setup, likelihood, hypotheses))

    def error_rate(self, delta: float, n: int, capacity: int, context_dim: int) -> float:
        return math.log(capacity / delta) / n

    def describe(self) -> State:
        """Affine maps are saved, and functions are left for the user to pass again."""
        listed = _listed(self.hypotheses)
        return super().describe() | {"hypotheses": [] if isinstance(listed, list) else listed}

    def custom_code(self) -> Any:
        return self.hypotheses

    @classmethod
    def with_custom_code(cls, description: State, net: Any) -> State:
        return description if net is None else description | {"hypotheses": net}


def _listed(hypotheses: Any) -> np.ndarray | list[Callable[..., np.ndarray]] | None:
    if hypotheses is None:
        return None
    if isinstance(hypotheses, list | tuple) and all(map(callable, hypotheses)):
        return list(hypotheses)
    try:
        is_file = isinstance(hypotheses, str | os.PathLike)
        maps = np.asarray(np.load(hypotheses, allow_pickle=False) if is_file else hypotheses, float)
    except (OSError, ValueError, TypeError, EOFError) as error:
        raise DbtorchError(
            f"model.hypotheses must be a .npy file of numbers, an array or functions: {error}"
        ) from None
    return np.atleast_1d(maps)


@dataclass(frozen=True)
class Tabular(TorchModel):
    l2: Positive | None = None

    def build_seeded(self, setup: Setup) -> Oracle:
        from dbtorch.oracles.linear import Cells, LinearLayer

        # A cell must keep its value from fit to fit, so nothing in one is scaled.
        inputs = _inputs(setup, scaled=(), scales_actions=not setup.head.reads_actions)
        dim, l2 = setup.spec.size + setup.action_width, _penalty(self.l2, setup)
        return _solved(setup, LinearLayer(inputs, self.likelihood(setup), l2, Cells(dim), dim))


@dataclass(frozen=True)
class Linear(TorchModel):
    l2: Positive | None = None
    optimizer: (
        Literal["newton", "online", "lbfgs", "adam", "adamw", "sgd"]
        | dict[str, Any]
        | Callable[..., Any]
    ) = "newton"

    def feature_map(self, dim: int) -> "FeatureMap":
        from dbtorch.oracles.linear import FeatureMap

        return FeatureMap()

    # Whether the features mix a context's numbers with an action's.
    has_interactions: ClassVar[bool] = False

    def build_seeded(self, setup: Setup) -> Oracle:
        from dbtorch.oracles.linear import LinearLayer, OnlineLayer

        if not self.has_interactions:
            setup = setup.for_linear_model()
        if self.optimizer not in ("newton", "online"):
            inputs = _inputs(setup, padded=True)
            return _network_oracle(setup, _descent(self, setup), inputs, None, self._layers, False)
        layer = OnlineLayer if self.optimizer == "online" else LinearLayer
        dim, l2 = setup.spec.size + setup.action_width, _penalty(self.l2, setup)
        features = self.feature_map(dim)
        return _solved(setup, layer(_inputs(setup), self.likelihood(setup), l2, features, dim))

    def _layers(self, inputs: int, outputs: int) -> Any:
        from torch import nn

        from dbtorch.oracles.neural.nets.dense import zero_linear

        features = self.feature_map(inputs)
        return nn.Sequential(features, zero_linear(features.width(inputs), outputs)).double()


@dataclass(frozen=True)
class Quadratic(Linear):
    has_interactions: ClassVar[bool] = True

    def feature_map(self, dim: int) -> "FeatureMap":
        from dbtorch.oracles.linear import Monomials

        if dim > MAX_QUADRATIC_INPUTS:
            raise DbtorchError(
                f"model=quadratic takes up to {MAX_QUADRATIC_INPUTS} inputs, and the context has "
                f"{dim}. Use model=linear, kernel or mlp."
            )
        return Monomials()


@dataclass(frozen=True)
class Kernel(Linear):
    """`entropy` is the p in the class's metric entropy eps^-p, for the paper's error rate."""

    features: Count = 64
    bandwidth: Positive = 1.0
    entropy: Positive = 1.0

    has_interactions: ClassVar[bool] = True

    def feature_map(self, dim: int) -> "FeatureMap":
        from dbtorch.oracles.linear import RandomFeatures

        return RandomFeatures(dim, self.features, self.bandwidth)

    def error_rate(self, delta: float, n: int, capacity: int, context_dim: int) -> float:
        return n ** (-2 / (2 + self.entropy)) * math.log(1 / delta)


@dataclass(frozen=True)
class Network(TorchModel, ABC):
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

    def build_seeded(self, setup: Setup) -> Oracle:
        from dbtorch.oracles.neural.nets import dense

        sizes = self.depth, self.width, self.activation, self.dropout
        stack = dense.resnet if self.residual else dense.mlp
        inputs, descent = _inputs(setup, padded=True), _descent(self, setup)
        return _network_oracle(setup, descent, inputs, None, lambda i, o: stack(i, o, *sizes))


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

    def build_seeded(self, setup: Setup) -> Oracle:
        from dbtorch.oracles.neural.nets.images import ImageEncoder

        encoder = ImageEncoder(setup.spec, self.depth, self.channels)
        inputs, layers = _inputs(setup, flat=False), _mlp(1, self.width, self.dropout)
        return _network_oracle(setup, _descent(self, setup), inputs, encoder, layers)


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

    def build_seeded(self, setup: Setup) -> Oracle:
        from dbtorch.oracles.neural.nets.sequences import SequenceEncoder

        encoder = SequenceEncoder(
            setup.spec, self.depth, self.width, self.heads, self.vocabulary, self.dropout
        )
        inputs = _inputs(setup, flat=False, scaled=encoder.amounts)
        layers = _mlp(1, self.width, self.dropout)
        return _network_oracle(setup, _descent(self, setup), inputs, encoder, layers)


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

    def build_seeded(self, setup: Setup) -> Oracle:
        from dbtorch.oracles.neural.nets.pretrained import FrozenEncoder, TextEncoder

        source = self.tokenizer().source
        if self.frozen:
            warn_of_unused(self.given_keys("encoder_learning_rate"), "the encoder is frozen")
            frozen = FrozenEncoder(source, setup.spec, setup.device)
            return self._model_on_encodings(setup).build(replace(setup, encoder=frozen))
        encoder = TextEncoder(source, setup.spec)
        inputs = _inputs(setup, flat=False, scaled=encoder.amounts)
        inputs.block_rows = 32
        rate = self.encoder_learning_rate
        descent = replace(
            _descent(self, setup), encoder_rate=rate, least_batch=16, least_patience=2
        )
        # A reward needs a hidden layer, for the text and the action to interact.
        layers = _mlp(int(setup.head.reads_actions), 64, None)
        return _network_oracle(setup, descent, inputs, encoder, layers)

    def _model_on_encodings(self, setup: Setup) -> Model:
        if setup.head.reads_actions:
            return MLP(self.head, self.loss, self.l2, self.optimizer)
        linear = Linear(self.head, self.loss, self.l2)
        return replace(linear, optimizer=self.optimizer) if self.given_keys("optimizer") else linear


@dataclass(frozen=True)
class Custom(Network):
    """`net` is a network or an `Oracle`: its class, an instance to copy, or its config."""

    optimizer: Optimizer = "adam"
    net: Any = None

    learning_rate: ClassVar[float] = 0.01

    def __post_init__(self) -> None:
        if as_config(self.net).get("_target_") is None:
            raise DbtorchError("model=custom needs a network: add model.net._target_=my_pkg.Net.")

    def build(self, setup: Setup) -> Oracle:
        config = as_config(self.net)
        if isinstance(target := config["_target_"], Oracle):
            oracle = copy.deepcopy(target)
        elif isinstance(target := target_of(config, "model.net"), type) and issubclass(
            target, Oracle
        ):
            oracle = instantiate(config, "model.net")
        else:
            return super().build(setup)
        unused = self.given_keys("loss", "l2", "optimizer") + setup.training.given_keys()
        warn_of_unused(unused, f"{type(oracle).__name__} does its own fitting")
        oracle.is_fitted = False
        oracle.start(setup.problem, setup.head.name, setup.seed)
        if getattr(oracle, "problem", None) is not setup.problem:
            raise DbtorchError(f"{type(oracle).__name__}.start must call super().start(...).")
        return oracle

    def build_seeded(self, setup: Setup) -> Oracle:
        from dbtorch.oracles.neural.custom import custom_oracle

        given = self.given_keys("loss", "optimizer") + setup.training.given_keys()
        return custom_oracle(as_config(self.net), setup, _descent(self, setup), given)

    def describe(self) -> State:
        """An argument that holds code is kept as a config with no `_target_`."""
        arguments = {
            key: value if is_storable(value) else {"_target_": None}
            for key, value in as_config(self.net).items()
        }
        return super().describe() | {"net": {"_recursive_": True} | arguments | {"_target_": None}}

    def custom_code(self) -> Any:
        return self.net

    @classmethod
    def with_custom_code(cls, description: State, net: Any) -> State:
        if net is None:
            raise DbtorchError("This was saved with your own network. Pass its class as `net=`.")
        stored = description["net"] | {"_target_": None}
        if not isinstance(net, Mapping | str | type) and hasattr(net, "__dict__"):
            # An instance, or a function that builds all of it, may need none of the arguments.
            stored = {k: v for k, v in stored.items() if v != {"_target_": None}}
        given = as_config(net)
        for key, value in stored.items():
            if stored["_recursive_"] and key not in given and not is_storable({key: value}):
                raise DbtorchError(
                    f"The network's argument {key!r} was code, which a file can't hold. Pass it "
                    f'again: net={{"_target_": Net, "{key}": ...}}.'
                )
        return description | {"net": stored | dict(given)}


@dataclass(frozen=True)
class Sklearn(Model):
    """`estimator` is any scikit-learn regressor: its class, an instance to clone, or its config.

    `copies` of it are fitted to resampled duels, `sweeps` times an epoch.
    """

    estimator: Any = None
    copies: Annotated[int, Field(ge=2)] = 4
    sweeps: Count = 2

    def __post_init__(self) -> None:
        if as_config(self.estimator).get("_target_") is None:
            raise DbtorchError(
                "model=sklearn needs a regressor: add, for example, "
                "model.estimator._target_=sklearn.ensemble.ExtraTreesRegressor."
            )

    def preferred_head(self, problem: Problem) -> HeadName:
        return "reward" if "reward" in problem.actions.heads else problem.head

    def _built(self) -> Any:
        if isinstance(self.estimator, Mapping | str | type):
            return instantiate(as_config(self.estimator), "model.estimator")
        return self.estimator

    def build(self, setup: Setup) -> Oracle:
        from dbtorch.oracles.sklearn import RegressorOracle

        warn_of_unused(setup.training.given_keys(), "a regressor does its own fitting")
        return RegressorOracle(setup, self._built(), self.copies, self.sweeps)

    def describe(self) -> State:
        from dbtorch.storage import estimators

        return super().describe() | {"estimator": estimators.describe(self._built())}

    def custom_code(self) -> Any:
        return self.estimator

    @classmethod
    def with_custom_code(cls, description: State, net: Any) -> State:
        from dbtorch.storage import estimators

        if description["estimator"] is not None:
            return description | {"estimator": estimators.rebuild(description["estimator"])}
        if net is None:
            raise DbtorchError("This was saved with your own regressor. Pass one as `net=`.")
        return description | {"estimator": net}


MODELS: Registry[Model] = Registry(
    "model",
    {
        "tabular": f"{__name__}:Tabular",
        "finite_class": f"{__name__}:FiniteClass",
        "linear": f"{__name__}:Linear",
        "quadratic": f"{__name__}:Quadratic",
        "kernel": f"{__name__}:Kernel",
        "mlp": f"{__name__}:MLP",
        "resnet": f"{__name__}:ResNet",
        "cnn": f"{__name__}:CNN",
        "transformer": f"{__name__}:Transformer",
        "pretrained": f"{__name__}:Pretrained",
        "custom": f"{__name__}:Custom",
        "sklearn": f"{__name__}:Sklearn",
    },
)


def make_model(choice: Any) -> Model:
    """From a name, a mapping of `name` and options, or the user's network, regressor or oracle."""
    if isinstance(choice, Model):
        return choice
    if hasattr(choice, "fit") and hasattr(choice, "get_params"):
        return MODELS.make({"name": "sklearn", "estimator": choice})
    if callable(choice) or isinstance(choice, Oracle):
        return MODELS.make({"name": "custom", "net": choice})
    return MODELS.make(choice)
