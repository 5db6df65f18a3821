"""The user's Lightning callbacks, which are written for one fit and here serve many."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from lightning.pytorch import Callback, callbacks

from dbtorch.config.instantiate import instantiate
from dbtorch.errors import DbtorchError
from dbtorch.oracles.training import Training

_FOR_DESCENT = (
    callbacks.EarlyStopping,
    callbacks.Checkpoint,
    callbacks.LearningRateMonitor,
    callbacks.GradientAccumulationScheduler,
    callbacks.StochasticWeightAveraging,
    callbacks.DeviceStatsMonitor,
)
# These keep records of one fit that can't be reset from outside.
_FOR_ONE_FIT = (callbacks.ModelCheckpoint, callbacks.StochasticWeightAveraging, callbacks.Timer)
_RESULTS = ("best_model_path", "best_model_score", "last_model_path")


def build_callbacks(training: Training) -> list[Callback]:
    """Each entry is a Lightning callback, or a recipe for one."""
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


@contextmanager
def for_one_fit(training: Training) -> Iterator[list[Callback]]:
    """The callbacks, with no memory of earlier fits: those were scored on other duels."""
    given = build_callbacks(training)
    used = [copy.deepcopy(one) if isinstance(one, _FOR_ONE_FIT) else one for one in given]
    for one in used:
        if isinstance(one, callbacks.EarlyStopping):
            one.wait_count = one.stopped_epoch = 0
            one.best_score = torch.tensor(math.inf if one.mode == "min" else -math.inf)
    yield used
    for original, one in zip(given, used, strict=True):
        if isinstance(one, callbacks.ModelCheckpoint):
            vars(original).update({name: getattr(one, name) for name in _RESULTS})
