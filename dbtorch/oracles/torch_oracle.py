"""What the built-in oracles in torch share."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Self, cast

import numpy as np
import torch
from torch import Tensor, nn

from dbtorch.core.contexts import each, take
from dbtorch.core.devices import seeded, to_tensor
from dbtorch.core.duels import Duels, Rounds
from dbtorch.oracles.base import FitFailed, Posterior
from dbtorch.oracles.inputs import Inputs
from dbtorch.oracles.models.base import Setup
from dbtorch.oracles.readouts import readout_for
from dbtorch.oracles.training import Training
from dbtorch.stats.likelihoods import LIKELIHOODS
from dbtorch.storage import State

DIVERGED = "It diverged: try a smaller trainer.learning_rate or a larger model.l2."


class TorchOracle(Posterior, nn.Module):
    """Subclasses work on tensors, in the units of `inputs`. Learners get numpy, in their own.

    Every oracle that is built also inherits LightningModule, but for the bare ones in `linear`.
    """

    takes_weights = True
    device: Any

    def __init__(self, setup: Setup, inputs: Inputs, loss: str) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.start(setup.problem, setup.head, setup.seed)
        self.inputs, self.options = inputs, setup.training
        self.readout = readout_for(setup.problem, setup.head)
        self.likelihood = LIKELIHOODS[loss]
        # Of the last fit: the mean of (P - outcome)^2, and what `risk` gives.
        self.squared_error = self.estimated_risk = 0.0

    @abstractmethod
    def forward(self, contexts: Any, actions: Tensor | None = None) -> Tensor:
        """The outputs [B, O]. Only under the reward head are there `actions` [B, K, d]."""

    @abstractmethod
    def fit_weights(self, duels: Duels) -> None:
        """Fit from the current weights, and set `squared_error` and `estimated_risk`."""

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Tensors that are copied in the caller's inference mode could never be trained."""
        other = memo[id(self)] = type(self).__new__(type(self))
        with torch.inference_mode(False):
            other.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return other

    def fit(self, duels: Duels) -> None:
        try:
            with seeded(self.seed, self.device):
                self.fit_weights(duels)
        except torch.linalg.LinAlgError:
            raise FitFailed(DIVERGED) from None
        if not np.isfinite([self.squared_error, self.estimated_risk]).all():
            raise FitFailed(DIVERGED)
        self.eval()

    def prepared(self, contexts: Any) -> Any:
        """Stored contexts as the tensors that `forward` takes."""
        return each(lambda array: to_tensor(array, self.device), self.inputs.contexts(contexts))

    def block_rows(self, candidates: int) -> int:
        """How many rounds go through the model at once."""
        return max(1, self.inputs.block_rows // (candidates if self.head == "reward" else 1))

    @torch.no_grad()
    def in_blocks(self, function: Callable[[Any, Tensor | None], Tensor], rounds: Rounds) -> Tensor:
        """`function`, which takes what `forward` does, of a few rounds at a time."""
        actions, size = None, self.inputs.block_rows
        if self.head == "reward":
            assert rounds.candidates is not None
            candidates = self.inputs.actions(np.asarray(rounds.candidates, float))
            actions, size = to_tensor(candidates, self.device), self.block_rows(candidates.shape[1])
        parts = [
            function(
                self.prepared(take(rounds.contexts, slice(row, row + size))),
                None if actions is None else actions[row : row + size],
            )
            for row in range(0, max(len(rounds), 1), size)
        ]
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    def in_own_units(self, values: Tensor, axes: int = 1) -> np.ndarray:
        """Outputs [..., O], or with `axes` = 2 their covariance [..., O, O], for the learner."""
        array, scale = values.cpu().numpy(), self.inputs.output_scale
        if not scale.ndim:
            return array
        return array / (scale if axes == 1 else np.outer(scale, scale))

    def predict(self, rounds: Rounds) -> np.ndarray:
        return self.in_own_units(self.in_blocks(self, rounds))

    def gpu_matrices(self, rounds: Rounds) -> Tensor:
        """For K arms, M [B, K, K] as a tensor that stays on the device."""
        return self.readout.matrices(self.in_blocks(self, rounds))

    def risk(self) -> float:
        return self.estimated_risk

    def metrics(self) -> dict[str, float]:
        return {"oracle_loss": self.squared_error}

    def state(self) -> State:
        return {"inputs": self.inputs.state(), "loss": self.squared_error, "risk": self.risk()}

    def restore(self, state: State) -> None:
        self.inputs.restore(state["inputs"])
        self.squared_error, self.estimated_risk = state["loss"], state["risk"]

    def repeat(self, step: Callable[[], bool], training: Training) -> None:
        """Call `step` until it returns False. A Trainer does so if there are callbacks to serve."""
        if training.callbacks:
            from dbtorch.oracles.neural.trainer import repeat_in_trainer

            repeat_in_trainer(cast(Any, self), step, training)
            return
        for _ in range(training.most_passes):
            if not step():
                return

    def training_step(self, batch: Callable[[], bool]) -> None:
        """For `repeat`: the batch is the step to take."""
        with torch.no_grad():
            cast(Any, self.trainer).should_stop = not batch()

    def configure_optimizers(self) -> None:
        return None
