"""The LightningModules: one that trains any network, and a thin one for models that are solved."""

from collections.abc import Callable
from functools import cache
from typing import Any, cast

import torch
from lightning.pytorch import Callback, LightningModule
from torch import Tensor, nn, optim

from dbtorch.config.instantiate import as_config, instantiate, parameters_of, prepare
from dbtorch.errors import DbtorchError
from dbtorch.oracles.neural.callbacks import for_one_fit
from dbtorch.oracles.neural.data import Batch
from dbtorch.oracles.neural.nets.dense import CandidateNet, outputs_of
from dbtorch.oracles.training import Descent, Training

ADAMW_DECAY = 0.1


class DuelHooks(LightningModule):
    """Lightning's hooks for a module whose `forward` gives a head's outputs."""

    # A user's module inherits this attribute too, so it has a name that theirs won't.
    dbtorch_descent: Descent

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        descent = self.dbtorch_descent
        loss = batch.loss(self, descent.likelihood)
        if descent.optimizer in ("adam", "sgd"):
            return loss  # those two add the penalty as weight decay, which is quicker
        decay = descent.l2 and _decay(self)
        if descent.optimizer == "lbfgs" and descent.training.weight_decay is not None:
            decay = descent.training.weight_decay
        if not decay:
            return loss
        return loss + decay * sum(weights.square().sum() for weights in trainable(self)) / 2

    def validation_step(self, batch: Batch, batch_idx: int) -> Tensor:
        return batch.loss(self, self.dbtorch_descent.likelihood)

    def configure_optimizers(self) -> Any:
        return optimizers_for(self, self.dbtorch_descent, _decay(self))


class DuelModule(DuelHooks, CandidateNet):
    """Trains a `net` that is no LightningModule itself."""

    def __init__(self, net: nn.Module, descent: Descent) -> None:
        super().__init__()
        self.net, self.dbtorch_descent = net, descent

    def forward(self, contexts: Any, actions: Tensor | None = None) -> Tensor:
        """[B, O], or with `actions` [B, K, d], the rewards [B, K]."""
        return outputs_of(self.net, contexts, actions)

    # These two do what the inherited ones would, and save a small network a tenth of each step.

    def optimizer_zero_grad(self, epoch: int, batch_idx: int, optimizer: optim.Optimizer) -> None:
        for group in optimizer.param_groups:
            for weights in group["params"]:
                weights.grad = None

    def __setattr__(self, name: str, value: Any) -> None:
        # The Trainer notes the name of each hook here, and torch would test it for being a weight.
        is_plain = value is None or type(value) is str
        (object.__setattr__ if is_plain else nn.Module.__setattr__)(self, name, value)


def module_for(net: nn.Module, descent: Descent) -> DuelHooks:
    """A LightningModule becomes an instance of a subclass, with our hooks for those it lacks.

    That keeps its weights' names, and `self` in its hooks. Give a copy of the user's own object.
    """
    if not isinstance(net, LightningModule):
        return DuelModule(net, descent)
    if not isinstance(net, DuelHooks):
        net.__class__ = _subclass(cast(Any, type(net)))
    module = cast(DuelHooks, net)
    module.dbtorch_descent = descent
    return module


def defines(net: nn.Module, hook: str) -> bool:
    """Whether `net` is a LightningModule with a `hook` of its author's."""
    if not isinstance(net, LightningModule):
        return False
    function = getattr(getattr(net, hook), "__func__", None)
    return function not in (getattr(LightningModule, hook), getattr(DuelHooks, hook))


@cache
def _subclass(kind: Any) -> type[DuelHooks]:
    class Subclass(kind, DuelHooks):
        def configure_callbacks(self) -> list[Callback]:
            given = super().configure_callbacks() or []
            return [for_one_fit(one) for one in ([given] if isinstance(given, Callback) else given)]

        def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
            # Another process can import only the user's class.
            return _blank, (kind,), self.__getstate__()

    Subclass.__name__, Subclass.__qualname__ = kind.__name__, kind.__qualname__
    return Subclass


def _blank(kind: type) -> DuelHooks:
    return object.__new__(_subclass(kind))


class SolvedModule(LightningModule, CandidateNet):
    """Around the weights of a linear or finite `posterior`. A training step is one of its solve."""

    def __init__(self, posterior: Any) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.posterior = posterior
        self.history: list[dict[str, float]] = []
        self._solve: Any = None

    def forward(self, contexts: Any, actions: Tensor | None = None) -> Tensor:
        return self.posterior(contexts, actions)

    @torch.no_grad()
    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        if self._solve is None:
            self._solve = self.posterior.solve(batch.duels)
        if not self._solve.step():
            self.trainer.should_stop = True
        loss = self.validation_step(batch, batch_idx)
        self.log("train_loss", loss, batch_size=len(batch.outcome))
        return loss

    def validation_step(self, batch: Batch, batch_idx: int) -> Tensor:
        return batch.loss(self, self.posterior.likelihood)

    def on_train_end(self) -> None:
        self.history, self._solve = self._solve.finish(), None

    def configure_optimizers(self) -> None:
        return None


def _decay(module: DuelHooks) -> float:
    """The L2 penalty for each duel."""
    data: Any = cast(Any, module.trainer).datamodule
    return module.dbtorch_descent.l2 / len(data.training.examples)


def optimizers_for(module: nn.Module, descent: Descent, decay: float) -> Any:
    """What `configure_optimizers` returns, from `model.optimizer` and `trainer.scheduler`."""
    groups: list[dict[str, Any]] = [{"params": trainable(module)}]
    if descent.encoder_rate is not None:
        encoder, head = (trainable(module.get_submodule(f"net.{x}")) for x in ("encoder", "head"))
        # Decay would pull pretrained weights towards zero, not towards where they began.
        tuned = {"params": encoder, "lr": descent.encoder_rate, "weight_decay": 0}
        groups = [{"params": head}, tuned]
    optimizer = _optimizer(
        descent.optimizer, groups, descent.learning_rate, decay, descent.training
    )
    return _with_scheduler(optimizer, descent.training)


def _optimizer(
    choice: Any, groups: list[dict[str, Any]], rate: float, decay: float, training: Training
) -> optim.Optimizer:
    """`decay` is the L2 penalty for each duel, which `trainer.weight_decay` replaces."""
    given = training.weight_decay
    decay = decay if given is None else given
    # A fused step is quicker, but unscales mixed-precision gradients after they are clipped.
    fused = "mixed" not in training.precision
    builders: dict[str, Callable[[], optim.Optimizer]] = {
        "adam": lambda: optim.Adam(groups, rate, weight_decay=decay, fused=fused),
        "adamw": lambda: optim.AdamW(
            groups, rate, weight_decay=ADAMW_DECAY if given is None else given, fused=fused
        ),
        "sgd": lambda: optim.SGD(groups, rate, momentum=0.9, weight_decay=decay),
        "lbfgs": lambda: optim.LBFGS(
            [weights for group in groups for weights in group["params"]],
            max_iter=10,
            line_search_fn="strong_wolfe",
        ),
    }
    if isinstance(choice, str):
        return builders[choice]()
    config = as_config(choice)
    call = prepare(config, "model.optimizer")
    named = parameters_of(call)
    ours = {"lr": rate} if "lr" in named and "lr" not in call.keywords else {}
    ours |= {} if given is None else {"weight_decay": given}
    return _built(config, "model.optimizer", optim.Optimizer, groups, **ours)


def _with_scheduler(optimizer: optim.Optimizer, training: Training) -> Any:
    """The scheduler steps once a pass."""
    if training.scheduler is None:
        return optimizer
    if training.scheduler == "cosine":
        steps = training.lightning.get("max_steps")
        cosine = optim.lr_scheduler.CosineAnnealingLR(optimizer, steps or training.most_passes)
        schedule = {"scheduler": cosine, "interval": "step" if steps else "epoch"}
    else:
        config, base = as_config(training.scheduler), optim.lr_scheduler.LRScheduler
        scheduler = _built(config, "trainer.scheduler", base, optimizer)
        schedule = {"scheduler": scheduler, "monitor": "held_out_loss"}
    return {"optimizer": optimizer, "lr_scheduler": schedule}


def _built(config: Any, key: str, base: type, first: Any, **given: Any) -> Any:
    try:
        built = instantiate(config, key, first, **given)
    except (TypeError, ValueError) as error:
        raise DbtorchError(f"Can't build {key}: {error}") from None
    if not isinstance(built, base):
        raise DbtorchError(f"{key} must give a torch {base.__name__}, not {type(built).__name__}.")
    return built


def trainable(net: nn.Module) -> list[nn.Parameter]:
    return [weights for weights in net.parameters() if weights.requires_grad]
