"""The callbacks of every fit by gradient descent: early stopping, and the losses that it logs."""

import copy
import json
import math
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer, callbacks
from torch import Tensor, nn

from dbtorch.oracles.neural.callbacks import AVERAGING, has_any
from dbtorch.oracles.neural.data import Batches, DuelData
from dbtorch.oracles.neural.module import DuelHooks, defines
from dbtorch.oracles.training import Descent

PATIENCE_STEPS = 30
# In the held-out duels' summed loss. Less is noise.
USEFUL_GAIN = 0.1
_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)


@torch.no_grad()
def mean_loss(module: Any, batches: Batches) -> float:
    """By our `validation_step`, and without dropout. The layers' modes are left as they were."""
    modes, total = [(layer, layer.training) for layer in module.modules()], 0.0
    module.eval()
    for index, batch in enumerate(batches):
        loss = DuelHooks.validation_step(module, batch.to(module.device), index)
        total += float(loss) * len(batch.outcome)
    for layer, mode in modes:
        vars(layer)["training"] = mode
    return total / batches.examples.weight.sum()


def _weights(module: nn.Module) -> dict[str, Any]:
    return {
        key: value.clone() if isinstance(value, Tensor) else copy.deepcopy(value)
        for key, value in module.state_dict().items()
    }


class LossLog(Callback):
    """Keeps a row of the `history` for each pass, and shows our losses to callbacks and loggers.

    Where the user's module or callbacks log under one of our names, theirs stands.
    """

    def __init__(self, data: DuelData) -> None:
        self.data = data
        self.history: list[dict[str, float]] = []
        self._step_losses: list[Tensor] = []
        self._shown: dict[str, Tensor] = {}

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, *_: Any
    ) -> None:
        if outputs and "loss" in outputs:
            self._step_losses.append(outputs["loss"].detach())

    def on_validation_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        # Before a callback that averages weights swaps them back.
        self._validated = mean_loss(module, self.data.held_out)

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if not trainer.sanity_checking:
            self._show(trainer, {"val_loss": self._validated, "held_out_loss": self._validated})

    def end_pass(self, trainer: Trainer, held_out_loss: float) -> None:
        row = {"held_out_loss": held_out_loss}
        if self._step_losses:
            # Under automatic optimization, Lightning has divided it among the batches of a step.
            mean = float(torch.stack(self._step_losses).mean())
            row["train_loss"], self._step_losses = mean * trainer.accumulate_grad_batches, []
        self.history.append(row)
        self._show(
            trainer, row | ({} if trainer.enable_validation else {"val_loss": held_out_loss})
        )

    def _show(self, trainer: Trainer, losses: dict[str, float]) -> None:
        if trainer.barebones:
            return
        metrics = trainer.callback_metrics
        ours = {name: loss for name, loss in losses.items() if self._is_ours(metrics, name)}
        shown = {name: torch.tensor(loss) for name, loss in ours.items()}
        metrics.update(shown)
        self._shown |= shown
        trainer.progress_bar_metrics.update(ours)
        for logger in trainer.loggers:
            logger.log_metrics(ours | {"epoch": trainer.current_epoch}, trainer.global_step)

    def _is_ours(self, metrics: dict[str, Tensor], name: str) -> bool:
        return name not in metrics or metrics[name] is self._shown.get(name)

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._add_theirs(trainer)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._add_theirs(trainer)

    def _add_theirs(self, trainer: Trainer) -> None:
        """To the last pass's row, now that all of that pass's hooks have run."""
        if self.history and not trainer.barebones:
            metrics = trainer.callback_metrics
            theirs = (name for name in metrics if not self._is_ours(metrics, name))
            self.history[-1] |= {name: float(metrics[name]) for name in theirs}


class HeldOutStopping(LossLog):
    """Scores each pass on held-out duels, halves the rate or stops, and keeps the best weights.

    It leaves each of those to the user's hooks, options and callbacks, where they have a say. The
    fit may run in other processes, so each one writes its result into the folder `reports`.
    """

    def __init__(self, descent: Descent, data: DuelData, reports: Path) -> None:
        super().__init__(data)
        self.descent, self.reports = descent, reports
        self.best_loss, self.stalled = math.inf, 0
        self.best_weights: dict[str, Any] = {}
        self.diverged = False

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        training, listed = self.descent.training, trainer.callbacks  # type: ignore[attr-defined]
        # It runs to a set pass, and has a schedule of its own.
        has_swa = has_any(listed, callbacks.StochasticWeightAveraging)
        has_own_end = {"max_epochs", "max_steps"} & training.lightning.keys()
        is_told = has_swa or has_own_end or has_any(listed, callbacks.EarlyStopping)
        self.stops = training.patience is not None or not is_told
        self.halves_rate = not (
            has_swa or training.scheduler or defines(module, "configure_optimizers")
        )
        # The held-out loss can judge the weights only if it is the one being minimised.
        self.judges = not defines(module, "training_step")
        self.averages = has_any(listed, AVERAGING)
        usual = math.ceil(PATIENCE_STEPS / trainer.num_training_batches)
        self.patience = training.patience or max(self.descent.least_patience, usual)
        self.first_parameters = [x.detach().clone() for x in module.parameters() if self.averages]
        if self.judges:
            self._score(trainer, module)
            self.loss_before = mean_loss(module, self.data.sample)

    def _score(self, trainer: Trainer, module: LightningModule) -> float:
        loss = trainer.strategy.broadcast(mean_loss(module, self.data.held_out))
        is_useful = (self.best_loss - loss) * len(self.data.held_out.examples) > USEFUL_GAIN
        self.stalled = 0 if is_useful else self.stalled + 1
        if loss < self.best_loss or self.best_loss == math.inf:
            self.best_loss = loss
            if self.judges and not self.averages:
                self.best_weights = _weights(module)
        return loss

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        loss = self._score(trainer, module)
        self.end_pass(trainer, loss)
        self.diverged |= not math.isfinite(loss)
        if self.diverged or (self.stops and self.stalled >= self.patience):
            trainer.should_stop = True
        elif self.halves_rate and self.stalled and not self.stalled % max(1, self.patience // 3):
            for group in trainer.optimizers[0].param_groups:
                group["lr"] /= 2

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        super().on_train_end(trainer, module)
        if self.judges:
            # Stopping early would hide a blow-up, so the last weights are judged, not the best.
            last = trainer.strategy.broadcast(mean_loss(module, self.data.sample))
            self.diverged = not last < 1.5 * max(self.loss_before, math.log(2))
        if self.averages:
            self.best_weights = _weights(module)
        elif self.judges:
            module.load_state_dict(self.best_weights)

    def on_fit_end(self, trainer: Trainer, module: LightningModule) -> None:
        pairs = zip(module.parameters(), self.first_parameters, strict=False)
        if self.averages and all(now.cpu().equal(first.cpu()) for now, first in pairs):
            # An average that never began has put back the first weights.
            module.load_state_dict(self.best_weights)
        self.best_weights, self.first_parameters = {}, []
        report = {"diverged": self.diverged, "history": self.history}
        (self.reports / f"{trainer.global_rank}.json").write_text(json.dumps(report))


class SingleRowBatchNorm(Callback):
    """One row has no spread, so batch normalisation takes its running statistics for it."""

    @classmethod
    def if_needed(cls, module: nn.Module) -> list[Callback]:
        return [cls()] if any(isinstance(layer, _BATCH_NORMS) for layer in module.modules()) else []

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._paused: list[nn.Module] = []
        self._handles = [
            handle
            for layer in module.modules()
            if isinstance(layer, _BATCH_NORMS)
            for handle in (
                layer.register_forward_pre_hook(self._pause),
                layer.register_forward_hook(self._resume),
            )
        ]

    def _pause(self, layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        if layer.training and inputs[0].numel() == inputs[0].shape[1]:
            self._paused.append(layer.eval())

    def _resume(self, *_: Any) -> None:
        while self._paused:
            self._paused.pop().train()

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        for handle in self._handles:
            handle.remove()
