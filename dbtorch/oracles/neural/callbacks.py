"""The user's Lightning callbacks, which are written for one fit and here serve many."""

import copy
import math
import weakref
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from lightning.pytorch import Callback, callbacks

from dbtorch.config.instantiate import instantiate
from dbtorch.errors import DbtorchError
from dbtorch.oracles.training import Training

AVERAGING = (callbacks.StochasticWeightAveraging, callbacks.WeightAveraging)
_FOR_DESCENT = (
    *AVERAGING,
    callbacks.EarlyStopping,
    callbacks.Checkpoint,
    callbacks.LearningRateMonitor,
    callbacks.GradientAccumulationScheduler,
    callbacks.DeviceStatsMonitor,
    callbacks.BaseFinetuning,
    callbacks.ModelPruning,
)
# These keep records of one fit that can't be reset from outside, so each fit gets a copy.
_COPIED = (
    *AVERAGING,
    callbacks.ModelCheckpoint,
    callbacks.Timer,
    callbacks.BaseFinetuning,
    callbacks.ModelPruning,
)
_CHECKPOINT_RESULTS = ("best_model_path", "best_model_score", "last_model_path")
# What each other callback's `state_dict` gave before its first fit.
_FIRST_STATES: "weakref.WeakKeyDictionary[Callback, dict[str, Any]]" = weakref.WeakKeyDictionary()


def build_callbacks(training: Training) -> list[Callback]:
    """Each entry is a Lightning callback, or a mapping with its `_target_`."""
    built = [
        instantiate(entry, "trainer.callbacks") if isinstance(entry, dict) else entry
        for entry in training.callbacks
    ]
    for callback in built:
        if not isinstance(callback, Callback):
            raise DbtorchError(
                f"trainer.callbacks holds {callback!r}. Give each as {{_target_: my_pkg.Callback}}."
            )
    return built


def needs_descent(callback: Callback) -> bool:
    """Whether it needs an optimizer or a held-out loss, which Newton's method doesn't have."""
    return isinstance(callback, _FOR_DESCENT)


def has_any(listed: Iterable[Callback], kind: Any) -> bool:
    return any(isinstance(callback, kind) for callback in listed)


def for_one_fit(callback: Callback) -> Callback:
    """It, or a copy, with no state from an earlier fit: that had other duels and weights."""
    if isinstance(callback, _COPIED):
        twin = copy.copy(callback)
        # Lightning keeps its records in dicts. A subclass's lists stay the user's to read.
        vars(twin).update({k: dict(v) for k, v in vars(callback).items() if type(v) is dict})
        return twin
    if isinstance(callback, callbacks.EarlyStopping):
        callback.wait_count = callback.stopped_epoch = 0
        callback.best_score = torch.tensor(math.inf if callback.mode == "min" else -math.inf)
    elif type(callback).load_state_dict is not Callback.load_state_dict and isinstance(
        callback, Hashable
    ):
        if callback in _FIRST_STATES:
            callback.load_state_dict(copy.deepcopy(_FIRST_STATES[callback]))
        else:
            _FIRST_STATES[callback] = copy.deepcopy(callback.state_dict())
    return callback


@contextmanager
def callbacks_of_fit(training: Training) -> Iterator[list[Callback]]:
    """Afterwards, the user's own `ModelCheckpoint` names the files that this fit wrote."""
    given = build_callbacks(training)
    used = [for_one_fit(callback) for callback in given]
    yield used
    for original, one in zip(given, used, strict=True):
        if isinstance(one, callbacks.ModelCheckpoint):
            vars(original).update({name: getattr(one, name) for name in _CHECKPOINT_RESULTS})
