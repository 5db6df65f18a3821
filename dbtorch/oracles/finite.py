"""The oracle of a finite class."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor

from dbtorch.core.contexts import each, flatten
from dbtorch.core.devices import to_array, to_tensor
from dbtorch.core.duels import Duels, Rounds
from dbtorch.errors import DbtorchError
from dbtorch.oracles.inputs import Inputs
from dbtorch.oracles.models.base import Setup
from dbtorch.oracles.table import DuelTable, tabulate
from dbtorch.oracles.torch_oracle import TorchOracle
from dbtorch.stats.likelihoods import LOGISTIC
from dbtorch.storage import State

BLOCK_ROWS = 8192
# The posterior's covariance is that of so many of the likeliest members.
LIKELIEST = 32


class FiniteOracle(TorchOracle, LightningModule):
    """The hypothesis with the least loss, found by trying each.

    `hypotheses` are affine maps [N, O, D + 1], or functions of the contexts. Under the reward
    head they are functions of the contexts and one action [B, d] for each.
    """

    losses: Tensor  # [N]
    log_losses: Tensor  # [N], which weigh the posterior
    maps: Tensor | None

    def __init__(
        self, setup: Setup, loss: str, hypotheses: np.ndarray | Sequence[Callable[..., np.ndarray]]
    ) -> None:
        problem, affine = setup.problem, isinstance(hypotheses, np.ndarray)
        flat = affine or problem.spec.is_vector
        inputs = Inputs(problem, setup.head, flat=flat, scaled=(), scales_actions=False)
        super().__init__(setup, inputs, loss)
        self.functions = () if affine else tuple(hypotheses)
        self.register_buffer("maps", torch.tensor(hypotheses).double() if affine else None)
        self.register_buffer("losses", torch.zeros(len(hypotheses), dtype=torch.float64))
        self.register_buffer("log_losses", torch.zeros(len(hypotheses), dtype=torch.float64))
        found: tuple[int, ...]
        expected: tuple[int, ...]
        if self.maps is not None:
            found = self.maps.shape
            expected = (len(hypotheses), self.outputs, problem.context_dim + 1)
        elif self.head == "reward":
            actions = np.zeros((3, problem.actions.dim))
            found, expected = np.shape(self.functions[0](problem.spec.example(3), actions)), (3,)
        else:
            found, expected = (
                np.shape(self.functions[0](problem.spec.example(3))),
                (3, self.outputs),
            )
        if found != expected:
            raise DbtorchError(
                f"The hypotheses don't fit this problem and head: expected the shape "
                f"{list(expected)}, got {list(found)}."
            )

    def prepared(self, contexts: Any) -> Any:
        """The user's functions take numpy, so only affine maps get tensors."""
        if self.maps is None:
            return self.inputs.contexts(contexts)
        return to_tensor(flatten(contexts), self.device)

    def _member(self, index: int, contexts: Any, actions: Tensor | None) -> Tensor:
        if self.maps is not None:
            return contexts @ self.maps[index, :, :-1].T + self.maps[index, :, -1]
        if actions is None:
            return to_tensor(np.array(self.functions[index](contexts), float), self.device)
        repeated = each(lambda array: array.repeat(actions.shape[1], 0), contexts)
        rewards = self.functions[index](repeated, actions.flatten(0, 1).cpu().numpy())
        return to_tensor(np.array(rewards, float), self.device).view(actions.shape[:2])

    def _members(self, indices: Tensor, rounds: Rounds) -> Tensor:
        """[S] -> [B, S, O]."""
        distinct, places = indices.unique(return_inverse=True)

        def outputs(contexts: Any, actions: Tensor | None) -> Tensor:
            return torch.stack([self._member(i, contexts, actions) for i in distinct.tolist()], 1)

        return self.in_blocks(outputs, rounds)[:, places]

    def forward(self, contexts: Any, actions: Tensor | None = None) -> Tensor:
        return self._member(int(self.losses.argmin()), contexts, actions)

    def parameter_count(self) -> int:
        return len(self.losses)

    def _logits(self, block: DuelTable, members: Sequence[int]) -> Tensor:
        """[N, n]."""
        contexts = self.prepared(block.contexts)
        actions = block.pair if self.head == "reward" else None
        outputs = (self._member(index, contexts, actions) for index in members)
        return torch.stack([self.readout.logits(output, block.pair) for output in outputs])

    def fit_weights(self, duels: Duels) -> None:
        data = tabulate(duels, self.inputs, self.device, merge=True)
        blocks = data.blocks(min(BLOCK_ROWS, self.block_rows(2)))
        self.losses, self.log_losses = torch.zeros_like(self.losses), torch.zeros_like(self.losses)

        def score_all() -> bool:
            for block in blocks:
                logits = self._logits(block, range(len(self.losses)))
                self.losses += block.loss(logits, self.likelihood)
                self.log_losses += block.loss(logits, LOGISTIC)
            return False

        self.repeat(score_all, self.options)
        best = [int(self.losses.argmin())]
        logits = torch.cat([self._logits(block, best)[0] for block in blocks])
        self.squared_error = float(data.squared_error(logits) / data.weight.sum())
        # Choosing among N costs about as much as 2 log N free parameters.
        self.estimated_risk = 2 * float(np.log(len(self.losses) + 1))

    def draws(self, rounds: Rounds, count: int, width: float) -> np.ndarray:
        # Evenly spaced quantiles of the tempered posterior.
        cumulative = (-self.log_losses / width**2).softmax(0).cumsum(0)
        levels = (torch.arange(2 * count).to(cumulative) + 0.5) / (2 * count)
        return self.in_own_units(self._members(torch.searchsorted(cumulative, levels), rounds))

    def covariance(self, rounds: Rounds) -> np.ndarray:
        weights, likeliest = (-self.log_losses).softmax(0).topk(min(len(self.losses), LIKELIEST))
        weights, outputs = weights / weights.sum(), self._members(likeliest, rounds)
        deviations = outputs - (weights @ outputs)[:, None]
        return self.in_own_units(deviations.mT @ (weights[:, None] * deviations), axes=2)

    def state(self) -> State:
        totals = {"losses": to_array(self.losses), "log_losses": to_array(self.log_losses)}
        return super().state() | totals

    def restore(self, state: State) -> None:
        super().restore(state)
        if len(state["losses"]) != len(self.losses):
            raise DbtorchError(
                f"This was saved with {len(state['losses'])} hypotheses, and has been given "
                f"{len(self.losses)}. Pass the same list as `net=`."
            )
        self.losses = self.losses.new_tensor(state["losses"])
        self.log_losses = self.losses.new_tensor(state["log_losses"])
