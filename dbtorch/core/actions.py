"""Action sets, and what a learner is told about a problem before it starts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from dbtorch.core.contexts import ContextSpec, as_contexts
from dbtorch.core.names import as_list
from dbtorch.errors import DbtorchError

HeadName = Literal["pairwise", "utility", "embedding", "reward"]
MAX_ACTIONS = 10_000


class Arms:
    """The same K arms in every round. An action is an arm's index.

    Args:
        names: The arms' names, or their number, which names them "0", "1" and so on.
    """

    heads: ClassVar[tuple[HeadName, ...]] = ("pairwise", "utility")
    dim = 0  # arms have no features

    def __init__(self, names: int | Sequence[str]) -> None:
        _check_count(names if isinstance(names, int | np.integer) else 0)
        self.names = as_list(range(names) if isinstance(names, int | np.integer) else names)
        self.count = len(self.names)
        if not self.count or len(set(self.names)) < self.count:
            raise DbtorchError(f"Arms need at least one name, and none twice; got {self.names}.")

    def arguments(self) -> dict[str, Any]:
        return {"names": self.names}


class Candidates:
    """Feature vectors that are new in each round. A learner chooses one by its index.

    Args:
        dim: The length of a candidate's vector.
        count: The most candidates in one round.
    """

    heads: ClassVar[tuple[HeadName, ...]] = ("embedding", "reward")

    def __init__(self, dim: int, count: int) -> None:
        if dim < 1 or count < 1:
            raise DbtorchError(f"Candidates need dim >= 1 and count >= 1; got {dim} and {count}.")
        _check_count(count)
        self.dim = dim
        self.count = count

    def arguments(self) -> dict[str, Any]:
        return {"dim": self.dim, "count": self.count}


class Ball:
    """A Euclidean ball. An action is a point in it.

    Args:
        dim: The length of an action's vector.
        radius: The greatest distance from the centre.
        centre: A point [dim], or one number for all of its coordinates.
    """

    heads: ClassVar[tuple[HeadName, ...]] = ("embedding",)

    def __init__(self, dim: int, radius: float = 1.0, centre: ArrayLike = 0.0) -> None:
        if dim < 1 or not 0 < radius < np.inf:
            raise DbtorchError(f"A ball needs dim >= 1 and radius > 0; got {dim} and {radius}.")
        self.dim = dim
        self.radius = radius
        self.centre = _vector(centre, dim, "The ball's centre")

    def best(self, directions: np.ndarray) -> np.ndarray:
        """The points furthest along `directions`, [..., d] -> [..., d]. The centre for zero."""
        norms = np.linalg.norm(directions, axis=-1, keepdims=True)
        return self.centre + self.radius * directions / np.maximum(norms, 1e-300)

    def arguments(self) -> dict[str, Any]:
        return {"dim": self.dim, "radius": self.radius, "centre": self.centre}


class Box:
    """A box with sides along the axes. An action is a point in it.

    Args:
        dim: The length of an action's vector.
        low: Each coordinate's least value, [dim], or one number for all.
        high: Each coordinate's greatest value, likewise.
    """

    heads: ClassVar[tuple[HeadName, ...]] = ("embedding",)

    def __init__(self, dim: int, low: ArrayLike = -1.0, high: ArrayLike = 1.0) -> None:
        self.dim = dim
        self.low = _vector(low, dim, "The box's low")
        self.high = _vector(high, dim, "The box's high")
        if dim < 1 or (self.low >= self.high).any():
            raise DbtorchError("A box needs dim >= 1, and low < high in every coordinate.")
        self.centre = (self.low + self.high) / 2
        self.radius = (self.high - self.low) / 2

    def best(self, directions: np.ndarray) -> np.ndarray:
        """The points furthest along `directions`, [..., d] -> [..., d]. The centre for zero."""
        return self.centre + self.radius * np.sign(directions)

    def arguments(self) -> dict[str, Any]:
        return {"dim": self.dim, "low": self.low, "high": self.high}


def _check_count(count: int | np.integer) -> None:
    if count > MAX_ACTIONS:
        raise DbtorchError(
            f"{count:,} arms or candidates are too many: each round has a table of their pairs. "
            f"The limit is {MAX_ACTIONS:,}."
        )


def _vector(value: ArrayLike, dim: int, what: str) -> np.ndarray:
    vector = np.asarray(value, dtype=float)
    if vector.shape not in ((), (dim,)) or not np.isfinite(vector).all():
        raise DbtorchError(f"{what} must be one finite number or {dim} of them; got {vector}.")
    return np.full(max(dim, 0), vector)


ActionSet = Arms | Candidates | Ball | Box
ACTION_SETS: dict[str, type] = {"arms": Arms, "candidates": Candidates, "ball": Ball, "box": Box}


@dataclass(frozen=True)
class Problem:
    """What a learner is told about an environment before the first round.

    Args:
        actions: The action set: `Arms`, `Candidates`, `Ball` or `Box`.
        context_dim: The length of a context, if it is a vector of floats.
        head: The head that suits the truth: `pairwise` or `utility` for K arms, and `reward` for
            candidates whose worth isn't linear in their features. Other actions take `embedding`.
        hypotheses: A finite class that holds the truth, for `model=finite_class`: affine maps
            [N, outputs, context_dim + 1] with the constant last, or a list of functions.
        norm_bound: The paper's D, a bound on |phi|, which sets Double-Monster-Inf's ridge.
        contexts: In place of `context_dim`, for images, token ids or dicts of arrays: a batch of
            them. Only their shapes, types and largest whole numbers are kept.
    """

    actions: ActionSet
    context_dim: int = 0
    head: HeadName = "pairwise"
    hypotheses: Any = None
    norm_bound: float = 1.0
    contexts: Any = None

    def __post_init__(self) -> None:
        if (spec := self.contexts) is None:
            return
        if not isinstance(spec, ContextSpec):
            spec = ContextSpec.of(as_contexts(spec, "Problem's contexts"))
        if self.context_dim not in (0, spec.size):
            raise DbtorchError(
                f"context_dim is {self.context_dim}, but a context has {spec.size} numbers. "
                "Leave context_dim out."
            )
        object.__setattr__(self, "contexts", None if spec.is_vector else spec)
        object.__setattr__(self, "context_dim", spec.size)

    @property
    def spec(self) -> ContextSpec:
        """The shapes and types of one context, whichever argument gave them."""
        return self.contexts or ContextSpec.vector(self.context_dim)

    def state(self) -> dict[str, Any]:
        return {
            "kind": type(self.actions).__name__.lower(),
            "actions": self.actions.arguments(),
            "context_dim": self.context_dim,
            "head": self.head,
            "hypotheses": self.hypotheses if isinstance(self.hypotheses, np.ndarray) else None,
            "norm_bound": self.norm_bound,
            "contexts": self.contexts and self.contexts.state(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Problem":
        actions = ACTION_SETS[state["kind"]](**state["actions"])
        fields = {name: state[name] for name in ("context_dim", "head", "hypotheses", "norm_bound")}
        spec = ContextSpec.from_state(state["contexts"]) if state.get("contexts") else None
        return cls(actions, **fields, contexts=spec)
