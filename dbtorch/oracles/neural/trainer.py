"""The one place that builds a Lightning Trainer."""

import logging
import signal
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer, callbacks
from lightning.pytorch.loggers.logger import DummyLogger
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException

from dbtorch.config.instantiate import instantiate
from dbtorch.errors import DbtorchError, Terminated
from dbtorch.oracles.neural.callbacks import build_callbacks, needs_descent
from dbtorch.oracles.training import Training

_SWITCHES = {
    "enable_checkpointing": callbacks.Checkpoint,
    "enable_progress_bar": callbacks.ProgressBar,
    "enable_model_summary": callbacks.ModelSummary,
}
# Without these the Trainer can be barebones, which takes a third off a small step.
_BARE_OPTIONS = {"max_epochs", "max_steps", "precision", "default_root_dir"}


def make_trainer(
    device: torch.device, options: dict[str, Any], listed: list[Callback], logs: bool, scratch: str
) -> Trainer:
    """`options` are Lightning's. Unless `logs` or they ask for it, `self.log` goes nowhere."""
    barebones = not logs and options.keys() <= _BARE_OPTIONS
    arguments = {
        "accelerator": device.type,
        "logger": False if barebones else DummyLogger(),
        "num_sanity_val_steps": 0,
        "default_root_dir": Path("lightning_logs").absolute(),
        **{key: any(isinstance(one, kind) for one in listed) for key, kind in _SWITCHES.items()},
        **options,
    }
    if arguments["accelerator"] == device.type == "cuda":
        arguments.setdefault("devices", [device.index])
    arguments.setdefault("devices", 1)
    if not (arguments["enable_checkpointing"] or {"logger", "profiler"} & options.keys()):
        # Under Slurm, Lightning would resume from a stray checkpoint in its root.
        arguments["default_root_dir"] = scratch
    for key in ("logger", "profiler"):
        if isinstance(arguments.get(key), dict):
            arguments[key] = instantiate(arguments[key], f"trainer.{key}")
    strategy = arguments.pop("strategy", "auto")

    def build(**more: Any) -> Trainer:
        return Trainer(**arguments, callbacks=list(listed), barebones=barebones, **more)

    try:
        # A plain environment keeps Slurm's variables out of the fit.
        if (trainer := build(plugins=[LightningEnvironment()])).num_devices == 1:
            return trainer
        from dbtorch.oracles.neural.distributed import LocalDDP

        return build(strategy=LocalDDP(strategy, scratch))
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise DbtorchError(f"Lightning refuses the trainer's options: {error}") from None


@contextmanager
def quiet_scratch() -> Iterator[str]:
    """A folder for one fit, during which Lightning's banners and hints are held back."""
    loggers = [logging.getLogger(f"lightning.{part}") for part in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings(), tempfile.TemporaryDirectory() as scratch:
        try:
            silence_lightning()
            yield scratch
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)


def silence_lightning() -> None:
    warnings.filterwarnings("ignore", module=r"lightning\.")
    for part in ("pytorch", "fabric"):
        logging.getLogger(f"lightning.{part}").setLevel(logging.ERROR)


def run(trainer: Trainer, module: LightningModule, device: torch.device, *data: Any) -> None:
    """`trainer.fit`, which leaves `module` on `device`, and lets signals through."""
    try:
        with torch.enable_grad():
            trainer.fit(module, *data)
    except SIGTERMException:
        pass
    except SystemExit as stop:
        # Lightning turns Ctrl-C into an exit, which would end a notebook's kernel.
        raise (
            stop.__context__ if isinstance(stop.__context__, KeyboardInterrupt) else stop
        ) from None
    except MisconfigurationException as error:
        raise DbtorchError(f"Lightning refuses this fit: {error}") from error
    if trainer.received_sigterm:
        # Lightning's own exit code would be 0.
        raise Terminated(128 + signal.SIGTERM)
    module.trainer = None
    module.to(device).eval()


class _OneBatch:
    """Lightning would take a bare list for a list of data loaders."""

    def __init__(self, batch: Any) -> None:
        self.batch = batch

    def __len__(self) -> int:
        return 1

    def __iter__(self) -> Iterable[Any]:
        return iter([self.batch])


def repeat_in_trainer(
    oracle: LightningModule, step: Callable[[], bool], training: Training
) -> None:
    """Hand `step` to the oracle's `training_step` once a pass, for the callbacks to watch."""
    listed = [one for one in build_callbacks(training) if not needs_descent(one)]
    with quiet_scratch() as scratch:
        options, device = {"max_epochs": training.most_passes}, oracle.device
        trainer = make_trainer(device, options, listed, True, scratch)
        run(trainer, oracle.train(), device, _OneBatch(step))
