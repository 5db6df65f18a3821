"""The finite class, and the models that are linear in their weights."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from dbtorch.config.options import Count, Positive
from dbtorch.errors import DbtorchError
from dbtorch.oracles.inputs import Inputs
from dbtorch.oracles.models.base import LossModel, Setup
from dbtorch.storage import State

if TYPE_CHECKING:
    from dbtorch.oracles.laplace.features import FeatureMap
    from dbtorch.oracles.torch_oracle import TorchOracle

MAX_QUADRATIC_INPUTS = 128


def _check_without_descent(model: LossModel, setup: Setup) -> None:
    unused = model.trainer_keys(setup.training, ("passes", "max_epochs", "callbacks"))
    if setup.training.callbacks:
        from dbtorch.oracles.neural.callbacks import build_callbacks, needs_descent

        callbacks = filter(needs_descent, build_callbacks(setup.training))
        unused += [type(callback).__name__ for callback in callbacks]
    model.warn_of_unused(unused, "this model isn't trained by gradient descent")


def _linear_oracle(setup: Setup, online: bool = False) -> Callable[..., "TorchOracle"]:
    if setup.bare and not setup.training.callbacks:
        from dbtorch.oracles import linear

        return linear.BareOnlineOracle if online else linear.BareLinearOracle
    from dbtorch.oracles import linear_modules

    return linear_modules.OnlineOracle if online else linear_modules.LinearOracle


@dataclass(frozen=True)
class FiniteClass(LossModel):
    """`hypotheses` is as in `Problem`, or a `.npy` file of affine maps. None: the environment's."""

    hypotheses: Any = None

    def build_in_torch(self, setup: Setup) -> "TorchOracle":
        from dbtorch.oracles.finite import FiniteOracle

        hypotheses = _listed(
            setup.problem.hypotheses if self.hypotheses is None else self.hypotheses
        )
        if hypotheses is None or not len(hypotheses):
            raise DbtorchError(
                "model=finite_class needs hypotheses, and was given none. Add "
                "model.hypotheses=FILE.npy. To load what was saved with functions, pass `net=`."
            )
        if isinstance(hypotheses, np.ndarray) and setup.head == "reward":
            setup = replace(setup, head="embedding")  # a map gives phi, and the reward is <phi, x>
        _check_without_descent(self, setup)
        return FiniteOracle(setup, "square" if self.loss == "auto" else self.loss, hypotheses)

    def error_rate(self, delta: float, n: int, capacity: int, context_dim: int) -> float:
        return math.log(capacity / delta) / n

    def describe(self) -> State:
        """Affine maps are saved, and functions are left for the user to pass again."""
        listed = _listed(self.hypotheses)
        return super().describe() | {"hypotheses": [] if isinstance(listed, list) else listed}

    def own_code(self) -> Any:
        return self.hypotheses

    @classmethod
    def with_own_code(cls, description: State, net: Any) -> State:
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
class Tabular(LossModel):
    l2: Positive | None = None

    def build_in_torch(self, setup: Setup) -> "TorchOracle":
        from dbtorch.oracles.laplace.features import Cells

        _check_without_descent(self, setup)
        # A cell must keep its value from fit to fit, so nothing in one is scaled.
        inputs = Inputs(setup.problem, setup.head, scaled=(), scales_actions=setup.head != "reward")
        l2 = self.penalty(self.l2, setup)
        return _linear_oracle(setup)(
            setup, inputs, self.loss_name(setup), l2, Cells(setup.input_dim)
        )


@dataclass(frozen=True)
class Linear(LossModel):
    l2: Positive | None = None
    optimizer: (
        Literal["newton", "online", "lbfgs", "adam", "adamw", "sgd"]
        | dict[str, Any]
        | Callable[..., Any]
    ) = "newton"

    def feature_map(self, dim: int) -> "FeatureMap":
        from dbtorch.oracles.laplace.features import FeatureMap

        return FeatureMap()

    def build_in_torch(self, setup: Setup) -> "TorchOracle":
        if setup.head == "reward" and type(self) is Linear:
            # In a reward that is linear in both, the context would cancel. <phi(c), x> keeps it.
            setup = replace(setup, head="embedding")
        if self.optimizer not in ("newton", "online"):
            from dbtorch.oracles.neural.building import linear_by_descent

            return linear_by_descent(self, setup)
        _check_without_descent(self, setup)
        oracle = _linear_oracle(setup, online=self.optimizer == "online")
        inputs, l2 = Inputs(setup.problem, setup.head), self.penalty(self.l2, setup)
        return oracle(setup, inputs, self.loss_name(setup), l2, self.feature_map(setup.input_dim))


@dataclass(frozen=True)
class Quadratic(Linear):
    def feature_map(self, dim: int) -> "FeatureMap":
        from dbtorch.oracles.laplace.features import Monomials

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

    def feature_map(self, dim: int) -> "FeatureMap":
        from dbtorch.oracles.laplace.features import RandomFeatures

        return RandomFeatures(dim, self.features, self.bandwidth)

    def error_rate(self, delta: float, n: int, capacity: int, context_dim: int) -> float:
        return n ** (-2 / (2 + self.entropy)) * math.log(1 / delta)
