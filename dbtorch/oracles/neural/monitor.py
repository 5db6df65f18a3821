"""The callback that keeps a fit's `Progress` under a Trainer."""

import json
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from dbtorch.oracles.neural.data import Batches
from dbtorch.oracles.neural.progress import Progress


class Monitor(Callback):
    """The result goes into the file `report`, because the fit may run in other processes."""

    def __init__(self, progress: Progress, batches: Batches, report: Path) -> None:
        self.progress, self.batches, self.report = progress, batches, report
        self.names: list[str] | None = None

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        self.batches.rank, self.batches.processes = trainer.global_rank, trainer.world_size
        if trainer.world_size > 1:
            assert self.batches.rng is not None
            torch.manual_seed(int(self.batches.rng.integers(2**31)) + trainer.global_rank)

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.progress.start(trainer.strategy.broadcast)

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, *_: Any
    ) -> None:
        if outputs and "loss" in outputs:
            # Lightning has divided it among the batches of one step.
            loss = outputs["loss"].detach() * trainer.accumulate_grad_batches
            self.progress.step_losses.append(loss)

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        if self.progress.end_pass(trainer.optimizers):
            trainer.should_stop = True
        if not trainer.barebones:
            self.progress.history[-1] = self._logged(trainer, module, self.progress.history[-1])

    def _logged(
        self, trainer: Trainer, module: LightningModule, row: dict[str, float]
    ) -> dict[str, float]:
        """Log `row` for callbacks to watch, and add what the module and the callbacks logged."""
        ours = row | {"val_loss": row["held_out_loss"]}
        if self.names is None:
            self.names = [name for name in ours if name not in trainer.callback_metrics]
        theirs = {k: float(v) for k, v in trainer.callback_metrics.items() if k not in self.names}
        module.log_dict({name: ours[name] for name in self.names if name in ours}, prog_bar=True)
        return row | theirs

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        report = self.progress.finish()
        if trainer.is_global_zero:
            self.report.write_text(json.dumps(report))
