"""Training any network by gradient descent, from its last weights."""

import copy
import dataclasses
import gc
import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import EarlyStopping
from torch import Tensor, nn

from dbtorch.errors import DbtorchError
from dbtorch.oracles.base import FitFailed
from dbtorch.oracles.neural import trainer as trainers
from dbtorch.oracles.neural.callbacks import for_one_fit
from dbtorch.oracles.neural.data import Batch, Batches, Examples
from dbtorch.oracles.neural.monitor import Monitor
from dbtorch.oracles.neural.optimizers import make_optimizer, trainable, with_scheduler
from dbtorch.oracles.neural.progress import Duties, Progress
from dbtorch.oracles.torch_oracle import DIVERGED
from dbtorch.oracles.training import Training
from dbtorch.stats.likelihoods import Likelihood
from dbtorch.storage import State

PATIENCE_STEPS = 30
LARGE_NETWORK = 2**20
MAX_HELD_OUT_ROWS = 2**17


def defines(net: nn.Module, hook: str) -> bool:
    """Whether `net` is a LightningModule with a `hook` of its own."""
    inherited = getattr(LightningModule, hook)
    return isinstance(net, LightningModule) and getattr(type(net), hook) is not inherited


def _training_mode(net: nn.Module) -> nn.Module:
    for part in net.train().modules():
        # A frozen layer's running statistics are frozen too.
        if next(part.parameters(), None) is not None and not trainable(part):
            part.eval()
    return net


class Plain(LightningModule):
    """Holds a plain network for the Trainer."""

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, *inputs: Any) -> Tensor:
        return self.net(*inputs)


@dataclass(frozen=True)
class Descent:
    """Fits a network. A LightningModule's own hooks run, and ours stand in for those it lacks.

    `encoder_rate` is a learning rate for the network's `encoder`, if that needs one of its own.
    """

    likelihood: Likelihood
    l2: float
    optimizer: Any
    learning_rate: float
    training: Training
    least_batch: int
    largest_batch: int
    least_patience: int = 3
    encoder_rate: float | None = None

    def check(self, net: nn.Module, device: torch.device) -> None:
        """Raise now for options that the first fit would fail on."""
        devices = 1
        if self._needs_trainer(net):
            with trainers.quiet_scratch() as scratch, for_one_fit(self.training) as callbacks:
                devices = self._trainer(net, device, callbacks, scratch).num_devices
        if defines(net, "configure_optimizers"):
            return
        self._optimizers(net, rows=1)
        if self.optimizer == "lbfgs" and (devices > 1 or self.training.precision == "16-mixed"):
            raise DbtorchError(
                "model.optimizer=lbfgs works neither on several devices nor with "
                "trainer.precision=16-mixed. Use model.optimizer=adam."
            )

    def fit(self, net: nn.Module, examples: Examples) -> list[dict[str, float]]:
        """Returns each pass's losses, and whatever else was logged."""
        lent = dataclasses.replace(examples, duels=copy.copy(examples.duels))
        try:
            return self._fit(net, lent)
        finally:
            # A Trainer lives on in reference cycles, and would keep the contexts, the optimizer's
            # state and the best weights with it. Collecting those pays only for a large network.
            lent.duels.contexts = None
            net.zero_grad()
            if sum(weights.numel() for weights in trainable(net)) > LARGE_NETWORK:
                gc.collect()

    def _fit(self, net: nn.Module, examples: Examples) -> list[dict[str, float]]:
        fitted, held_out = examples.split(self.training.held_out)
        seed = int(torch.randint(2**31, ()))
        batches = Batches(fitted, self.training.batch_size or self._batch_size(len(fitted)), seed)
        progress_with = partial(
            Progress,
            net,
            partial(self._score, net),
            Batches(held_out.thinned(MAX_HELD_OUT_ROWS), self.largest_batch),
            Batches(fitted.thinned(self.largest_batch), self.largest_batch),
        )
        if self._needs_trainer(net):
            report = self._fit_in_trainer(net, batches, held_out, progress_with)
        else:
            report = self._fit_directly(
                net, batches, progress_with(self._duties(net, len(batches), []))
            )
        if report["diverged"]:
            raise FitFailed(DIVERGED)
        return report["history"]

    def _needs_trainer(self, net: nn.Module) -> bool:
        """Without hooks or options of Lightning's, a plain loop takes the same steps sooner."""
        training = self.training
        return bool(
            isinstance(net, LightningModule)
            or training.callbacks
            or training.scheduler
            or training.precision != "32-true"
            or training.lightning.keys() - {"max_epochs", "default_root_dir"}
        )

    def _fit_directly(self, net: nn.Module, batches: Batches, progress: Progress) -> State:
        device, rows = next(net.parameters()).device, len(batches.examples)
        optimizer = self._optimizers(_training_mode(net), rows)

        def backward(batch: Batch, losses: list[Tensor]) -> Tensor:
            loss = self._training_step(net, rows, batch)
            optimizer.zero_grad()
            loss.backward()
            losses.append(loss.detach())
            return loss

        progress.start()
        with torch.enable_grad():
            for _ in range(self.training.most_passes):
                for batch in batches:
                    losses: list[Tensor] = []  # L-BFGS asks for several
                    optimizer.step(partial(backward, batch.on(device), losses))
                    progress.step_losses += losses[-1:]
                if progress.end_pass([optimizer]):
                    break
        net.eval()
        return progress.finish()

    def _fit_in_trainer(
        self,
        net: nn.Module,
        batches: Batches,
        held_out: Examples,
        progress_with: Callable[[Duties], Progress],
    ) -> State:
        device, data = next(net.parameters()).device, [batches]
        if defines(net, "validation_step"):
            data.append(Batches(held_out, self.largest_batch))
        with (
            trainers.quiet_scratch() as scratch,
            for_one_fit(self.training) as callbacks,
            self._as_module(net, len(batches.examples)) as module,
        ):
            progress = progress_with(self._duties(net, len(batches), callbacks))
            monitor = Monitor(progress, batches, Path(scratch, "report.json"))
            trainer = self._trainer(net, device, [monitor, *callbacks], scratch)
            try:
                trainers.run(trainer, module, device, *data)
            finally:
                for some in (*data, progress.held_out, progress.sample):
                    some.release()
            return json.loads(monitor.report.read_text())

    def _batch_size(self, rows: int) -> int:
        if self.optimizer == "lbfgs":
            return rows
        return min(self.largest_batch, max(self.least_batch, rows // 16))

    def _duties(self, net: nn.Module, steps: int, callbacks: list[Callback]) -> Duties:
        training = self.training
        told_when_to_stop = {"max_epochs", "max_steps"} & training.lightning.keys() or any(
            isinstance(callback, EarlyStopping) for callback in callbacks
        )
        return Duties(
            training.patience or max(self.least_patience, math.ceil(PATIENCE_STEPS / steps)),
            stops=training.patience is not None or not told_when_to_stop,
            halves_rate=training.scheduler is None and not defines(net, "configure_optimizers"),
            keeps_best=not defines(net, "training_step"),
        )

    def _trainer(
        self, net: nn.Module, device: torch.device, callbacks: list[Callback], scratch: str
    ) -> Trainer:
        training = self.training
        by_steps = "max_steps" in training.lightning and training.passes == Training.passes
        options = {
            "max_epochs": -1 if by_steps else training.passes,
            "precision": training.precision,
        }
        logs = isinstance(net, LightningModule) or bool(training.callbacks or training.scheduler)
        return trainers.make_trainer(device, options | training.lightning, callbacks, logs, scratch)

    @contextmanager
    def _as_module(self, net: nn.Module, rows: int) -> Iterator[LightningModule]:
        """`net` in training mode, with every hook that a Trainer needs."""
        module = net if isinstance(net, LightningModule) else Plain(net)
        ours = {
            "training_step": partial(self._training_step, net, rows),
            "configure_optimizers": partial(self._optimizers, net, rows),
        }
        lent = {hook: function for hook, function in ours.items() if not defines(net, hook)}
        vars(module).update(lent)
        _training_mode(module)
        try:
            yield module
        finally:
            for hook in lent:
                delattr(module, hook)

    def _training_step(self, net: nn.Module, rows: int, batch: Batch, batch_idx: int = 0) -> Tensor:
        loss = (batch.weight * self.likelihood.losses(batch.logits(net), batch.outcome)).mean()
        decay = self.l2 / rows
        if self.optimizer == "lbfgs" and self.training.weight_decay is not None:
            decay = self.training.weight_decay
        if not decay or self.optimizer in ("adam", "sgd"):
            return loss  # those two add the penalty as weight decay, which is quicker
        return loss + decay * sum(weights.square().sum() for weights in trainable(net)) / 2

    def _optimizers(self, net: nn.Module, rows: int) -> Any:
        groups: list[dict[str, Any]] = [{"params": trainable(net)}]
        if self.encoder_rate is not None:
            encoder, head = (trainable(net.get_submodule(part)) for part in ("encoder", "head"))
            # Decay would pull pretrained weights towards zero, not towards where they began.
            groups = [
                {"params": head},
                {"params": encoder, "lr": self.encoder_rate, "weight_decay": 0},
            ]
        optimizer = make_optimizer(
            self.optimizer, groups, self.learning_rate, self.l2 / rows, self.training
        )
        return with_scheduler(optimizer, self.training)

    @torch.no_grad()
    def logits(self, net: nn.Module, batches: Batches) -> Iterator[tuple[Batch, Tensor]]:
        """Each batch with its logits, without dropout. The layers' modes are left as they were."""
        device, modes = next(net.parameters()).device, [(m, m.training) for m in net.modules()]
        net.eval()
        for batch in batches:
            batch = batch.on(device)
            yield batch, batch.logits(net)
        for layer, mode in modes:
            layer.training = mode

    def _score(self, net: nn.Module, batches: Batches) -> float:
        total = sum(
            float(batch.weight.double() @ self.likelihood.losses(logits, batch.outcome).double())
            for batch, logits in self.logits(net, batches)
        )
        return total / batches.examples.weight.sum()
