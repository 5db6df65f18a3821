"""`model.optimizer` and `trainer.scheduler`, built for one fit."""

from collections.abc import Callable
from typing import Any

from torch import nn, optim

from dbtorch.config.instantiate import as_recipe, instantiate, parameters_of, prepare
from dbtorch.errors import DbtorchError
from dbtorch.oracles.training import Training

ADAMW_DECAY = 0.1


def make_optimizer(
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
    recipe = as_recipe(choice)
    call = prepare(recipe, "model.optimizer")
    named = parameters_of(call)
    ours = {"lr": rate} if "lr" in named and "lr" not in call.keywords else {}
    ours |= {} if given is None else {"weight_decay": given}
    return _built(recipe, "model.optimizer", optim.Optimizer, groups, **ours)


def with_scheduler(optimizer: optim.Optimizer, training: Training) -> Any:
    """What `configure_optimizers` returns. The scheduler steps once a pass."""
    if training.scheduler is None:
        return optimizer
    if training.scheduler == "cosine":
        steps = training.lightning.get("max_steps")
        cosine = optim.lr_scheduler.CosineAnnealingLR(optimizer, steps or training.most_passes)
        config = {"scheduler": cosine, "interval": "step" if steps else "epoch"}
    else:
        recipe, base = as_recipe(training.scheduler), optim.lr_scheduler.LRScheduler
        scheduler = _built(recipe, "trainer.scheduler", base, optimizer)
        config = {"scheduler": scheduler, "monitor": "held_out_loss"}
    return {"optimizer": optimizer, "lr_scheduler": config}


def _built(recipe: Any, key: str, base: type, first: Any, **given: Any) -> Any:
    try:
        built = instantiate(recipe, key, first, **given)
    except (TypeError, ValueError) as error:
        raise DbtorchError(f"Can't build {key}: {error}") from None
    if not isinstance(built, base):
        raise DbtorchError(f"{key} must give a torch {base.__name__}, not {type(built).__name__}.")
    return built


def trainable(net: nn.Module) -> list[nn.Parameter]:
    return [weights for weights in net.parameters() if weights.requires_grad]
