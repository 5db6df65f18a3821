"""The user's own network, oracle or scikit-learn regressor."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import Field

from dbtorch.config.instantiate import as_recipe, instantiate, is_storable, target_of
from dbtorch.config.options import Count
from dbtorch.core.actions import HeadName, Problem
from dbtorch.errors import DbtorchError
from dbtorch.oracles.base import Oracle
from dbtorch.oracles.models.base import Model, Setup
from dbtorch.oracles.models.networks import Network, Optimizer
from dbtorch.storage import State

if TYPE_CHECKING:
    from dbtorch.oracles.torch_oracle import TorchOracle


@dataclass(frozen=True)
class Custom(Network):
    """`net` is a network or an `Oracle`: its class, an instance to copy, or a recipe."""

    optimizer: Optimizer = "adam"
    net: Any = None

    learning_rate: ClassVar[float] = 0.01

    def __post_init__(self) -> None:
        if as_recipe(self.net).get("_target_") is None:
            raise DbtorchError("model=custom needs a network: add model.net._target_=my_pkg.Net.")

    def build(self, setup: Setup) -> Oracle:
        recipe = as_recipe(self.net)
        if isinstance(target := recipe["_target_"], Oracle):
            oracle = copy.deepcopy(target)
        elif isinstance(target := target_of(recipe, "model.net"), type) and issubclass(
            target, Oracle
        ):
            oracle = instantiate(recipe, "model.net")
        else:
            return super().build(setup)
        ours = [
            key for key in ("loss", "l2", "optimizer") if vars(self)[key] != getattr(Custom, key)
        ]
        unused = [f"model.{key}" for key in ours] + self.trainer_keys(setup.training)
        self.warn_of_unused(unused, f"{type(oracle).__name__} does its own fitting")
        oracle.is_fitted = False
        oracle.start(setup.problem, setup.head, setup.seed)
        if getattr(oracle, "problem", None) is not setup.problem:
            raise DbtorchError(f"{type(oracle).__name__}.start must call super().start(...).")
        return oracle

    def build_in_torch(self, setup: Setup) -> "TorchOracle":
        from dbtorch.oracles.neural.custom import own_network

        return own_network(self, setup)

    def describe(self) -> State:
        """An argument that holds code is kept as a recipe with no target."""
        arguments = {
            key: value if is_storable(value) else {"_target_": None}
            for key, value in as_recipe(self.net).items()
        }
        return super().describe() | {"net": {"_recursive_": True} | arguments | {"_target_": None}}

    def own_code(self) -> Any:
        return self.net

    @classmethod
    def with_own_code(cls, description: State, net: Any) -> State:
        if net is None:
            raise DbtorchError("This was saved with your own network. Pass its class as `net=`.")
        # Format 1 passed nested recipes on as they were.
        stored = {"_recursive_": False, **description["net"], "_target_": None}
        if not isinstance(net, Mapping | str | type) and hasattr(net, "__dict__"):
            # An instance, or a function that builds all of it, may need none of the arguments.
            stored = {k: v for k, v in stored.items() if v != {"_target_": None}}
        given = as_recipe(net)
        for key, value in stored.items():
            if stored["_recursive_"] and key not in given and not is_storable({key: value}):
                raise DbtorchError(
                    f"The network's argument {key!r} was code, which a file can't hold. Pass it "
                    f'again: net={{"_target_": Net, "{key}": ...}}.'
                )
        return description | {"net": stored | dict(given)}


@dataclass(frozen=True)
class Sklearn(Model):
    """`estimator` is any scikit-learn regressor: its class, an instance to clone, or a recipe.

    `copies` of it are fitted to resampled duels, `sweeps` times an epoch.
    """

    estimator: Any = None
    copies: Annotated[int, Field(ge=2)] = 4
    sweeps: Count = 2

    def __post_init__(self) -> None:
        if as_recipe(self.estimator).get("_target_") is None:
            raise DbtorchError(
                "model=sklearn needs a regressor: add, for example, "
                "model.estimator._target_=sklearn.ensemble.ExtraTreesRegressor."
            )

    def preferred_head(self, problem: Problem) -> HeadName:
        return "reward" if "reward" in problem.actions.heads else problem.head

    def _built(self) -> Any:
        if isinstance(self.estimator, Mapping | str | type):
            return instantiate(as_recipe(self.estimator), "model.estimator")
        return self.estimator

    def build(self, setup: Setup) -> Oracle:
        from dbtorch.oracles.sklearn import RegressorOracle

        self.warn_of_unused(self.trainer_keys(setup.training), "a regressor does its own fitting")
        oracle = RegressorOracle(self._built(), self.copies, self.sweeps)
        oracle.start(setup.problem, setup.head, setup.seed)
        return oracle

    def describe(self) -> State:
        from dbtorch.storage import estimators

        return super().describe() | {"estimator": estimators.describe(self._built())}

    def own_code(self) -> Any:
        return self.estimator

    @classmethod
    def with_own_code(cls, description: State, net: Any) -> State:
        from dbtorch.storage import estimators

        if description["estimator"] is not None:
            return description | {"estimator": estimators.rebuild(description["estimator"])}
        if net is None:
            raise DbtorchError("This was saved with your own regressor. Pass one as `net=`.")
        return description | {"estimator": net}
