"""Scoring each pass on held-out duels: when to slow down or stop, and which weights to keep."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from dbtorch.oracles.neural.data import Batches

# In the held-out duels' summed loss. Less is noise.
USEFUL_GAIN = 0.1


@dataclass(frozen=True)
class Duties:
    """What `Progress` does beside keeping the score. The user's own hooks take over some."""

    patience: int  # in passes
    stops: bool
    halves_rate: bool
    # Whether the held-out loss is the one being minimised, so that it can judge the weights.
    keeps_best: bool


class Progress:
    """Of one fit of `net`. `score` gives its mean loss on the `held_out` duels or the `sample`.

    Attributes:
        history: A row of losses for each pass.
        step_losses: Those of the current pass, which the loop appends to.
    """

    def __init__(
        self,
        net: nn.Module,
        score: Callable[[Batches], float],
        held_out: Batches,
        sample: Batches,
        duties: Duties,
    ) -> None:
        self.net, self.score, self.duties = net, score, duties
        self.held_out, self.sample = held_out, sample
        self.history: list[dict[str, float]] = []
        self.step_losses: list[Tensor] = []
        self.best_loss, self.stalled = math.inf, 0
        self.best_weights: dict[str, Any] = {}

    def start(self, agreed: Callable[[float], float] = float) -> None:
        """`agreed` turns this process's loss into one that all processes share."""
        self.agreed = agreed
        if self.duties.keeps_best:
            self._record()
            self.loss_before = self.score(self.sample)

    def _record(self) -> float:
        loss = self.agreed(self.score(self.held_out))
        useful = (self.best_loss - loss) * len(self.held_out.examples) > USEFUL_GAIN
        self.stalled = 0 if useful else self.stalled + 1
        if loss < self.best_loss or self.best_loss == math.inf:
            self.best_loss = loss
            if self.duties.keeps_best:
                self.best_weights = {
                    key: value.clone() if isinstance(value, Tensor) else copy.deepcopy(value)
                    for key, value in self.net.state_dict().items()
                }
        return loss

    def end_pass(self, optimizers: list[torch.optim.Optimizer]) -> bool:
        """Add a row to the `history`, and perhaps halve the rate. Returns whether to stop."""
        loss, duties = self._record(), self.duties
        self.history.append({"held_out_loss": loss})
        if self.step_losses:
            self.history[-1]["train_loss"] = float(torch.stack(self.step_losses).mean())
            self.step_losses = []
        if not math.isfinite(loss) or (duties.stops and self.stalled >= duties.patience):
            return True
        if duties.halves_rate and self.stalled and not self.stalled % max(1, duties.patience // 3):
            for group in optimizers[0].param_groups:
                group["lr"] /= 2
        return False

    def finish(self) -> dict[str, Any]:
        """Go back to the best weights. Returns the `history`, and whether the fit `diverged`."""
        diverged = not all(math.isfinite(row["held_out_loss"]) for row in self.history)
        if self.duties.keeps_best:
            # Stopping early would hide a blow-up, so the last weights are judged, not the best.
            diverged = not self.score(self.sample) < 1.5 * max(self.loss_before, math.log(2))
            self.net.load_state_dict(self.best_weights)
        return {"diverged": diverged, "history": self.history}
