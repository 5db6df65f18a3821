"""What a model is given: contexts and action features, scaled and flattened or as they are."""

import math
from collections.abc import Collection

import numpy as np

from dbtorch.core.actions import HeadName, Problem
from dbtorch.core.contexts import Contexts, by_name, count, flatten, from_names
from dbtorch.core.duels import Duels
from dbtorch.stats.scaling import Scaler, spread
from dbtorch.storage import State

_IDENTITY = Scaler(np.zeros(()), np.ones(()))


class Inputs:
    """Turns contexts and actions into one model's inputs.

    Args:
        flat: Whether a context becomes one vector of floats.
        scaled: The names of the context's arrays to centre and scale. None is all of them.
        scales_actions: Whether action features are scaled too.
        padded: Whether no context becomes one column of ones, which a network needs.
    """

    def __init__(
        self,
        problem: Problem,
        head: HeadName,
        *,
        flat: bool = True,
        scaled: Collection[str] | None = None,
        scales_actions: bool = True,
        padded: bool = False,
    ) -> None:
        spec, self.head = problem.spec, head
        self.flat, self.padded = flat, padded and not spec.size
        self.scalers = dict.fromkeys(spec.fields if scaled is None else scaled, _IDENTITY)
        self.action_scaler = _IDENTITY if scales_actions and problem.actions.dim else None
        # How many contexts go through a model at once. Layers on images and tokens hold far more
        # numbers than their input does.
        self.block_rows = (
            2**14 if spec.is_vector else int(np.clip(2**20 // (spec.size + 1), 8, 256))
        )

    def adapt(self, contexts: Contexts, duels: Duels) -> None:
        """Measure the scales, before a fit to `duels`. `contexts` may leave out their repeats."""
        for name in self.scalers:
            array = by_name(contexts)[name]
            is_table = self.flat or array.ndim <= 2
            self.scalers[name] = (Scaler.by_column if is_table else Scaler.as_a_whole)(array)
        if self.action_scaler is None:
            return
        step = 1 + len(duels) // 2**14
        actions = np.vstack([duels.first[::step], duels.second[::step]])
        if self.head == "reward":
            self.action_scaler = Scaler.by_column(actions)
        else:
            # Actions get a norm of about 1. Only their differences count, so they need no centre.
            scale = spread(actions) * math.sqrt(actions.shape[1])
            self.action_scaler = Scaler(np.zeros(()), scale)

    def contexts(self, contexts: Contexts) -> Contexts:
        if self.padded:
            return np.ones((count(contexts), 1))
        arrays = dict(by_name(contexts))
        for name, scaler in self.scalers.items():
            arrays[name] = scaler(arrays[name])
        return flatten(from_names(arrays)) if self.flat else from_names(arrays)

    def actions(self, actions: np.ndarray) -> np.ndarray:
        return actions if self.action_scaler is None else self.action_scaler(actions)

    @property
    def output_scale(self) -> np.ndarray:
        """Divide a model's outputs by this, to have them in the actions' own units: [] or [O]."""
        scaled = self.head == "embedding" and self.action_scaler
        return (scaled or _IDENTITY).scale

    def state(self) -> State:
        return {
            "contexts": {name: scaler.state() for name, scaler in self.scalers.items()},
            "actions": self.action_scaler and self.action_scaler.state(),
        }

    def restore(self, state: State) -> None:
        """What was scaled when the state was saved stays so."""
        self.scalers = {name: Scaler(**saved) for name, saved in state["contexts"].items()}
        self.action_scaler = Scaler(**state["actions"]) if state["actions"] else None
