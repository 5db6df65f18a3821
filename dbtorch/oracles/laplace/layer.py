"""A last linear layer over features, with a Laplace posterior and a learned prior."""

from abc import abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dbtorch.core.devices import to_array
from dbtorch.core.duels import Duels, Rounds
from dbtorch.oracles.base import LastLayer
from dbtorch.oracles.inputs import Inputs
from dbtorch.oracles.laplace.curvature import Curvature
from dbtorch.oracles.laplace.newton import LEAST_WIDE_FEATURES, LayerProblem, Newton
from dbtorch.oracles.models.base import Setup
from dbtorch.oracles.readouts import PairwiseReadout
from dbtorch.oracles.table import DuelTable, tabulate
from dbtorch.oracles.torch_oracle import TorchOracle
from dbtorch.oracles.training import Training
from dbtorch.stats.likelihoods import LOGISTIC
from dbtorch.storage import State

# A fit ends once a step is this short, in squared posterior deviations for each weight.
TOLERANCE = 1e-3
# This pulls the estimated dispersion towards 1 while there is little data.
DISPERSION_ANCHOR = 2.0
# Outcomes that look certain may only be few.
MIN_DISPERSION = 0.05


class _DrawnWeights(dict[int, Tensor]):
    """One fit's latest draws, by their count. A copy is about to be refitted, so it gets none."""

    def __deepcopy__(self, memo: dict[int, Any]) -> "_DrawnWeights":
        return _DrawnWeights()


class LayerOracle(LastLayer, TorchOracle):
    """Outputs = W [1, features].

    The prior on W is Gaussian, with one precision for each group of features: see `priors`. Unless
    `l2` fixes them, MacKay's evidence rule updates them at each fit. It also uses the outcomes'
    `dispersion`: their noise relative to a coin's, which ties bring below 1.
    """

    # The posterior, though not the fit, takes an output's prior variance to be at least this.
    least_variance = 0.0
    W: Tensor  # [O, F]
    root: Tensor  # [G, Q, Q]: the posterior covariance is root root^T, block by block
    precision: Tensor  # [3]: of each group's weights, per unit of its features' squared norm
    dispersion: Tensor

    def __init__(
        self, setup: Setup, inputs: Inputs, loss: str, l2: float | None, width: int
    ) -> None:
        super().__init__(setup, inputs, loss)
        self.l2, self.draw_seed = l2, 0
        self._drawn = _DrawnWeights()
        self.register_buffer("W", torch.zeros(self.readout.outputs, 1 + width, dtype=torch.float64))
        self.register_buffer("root", torch.zeros(0, dtype=torch.float64))
        self.register_buffer("precision", torch.ones(3, dtype=torch.float64))
        self.register_buffer("dispersion", torch.ones((), dtype=torch.float64))

    @property
    def device(self) -> torch.device:
        return self.W.device

    @abstractmethod
    def features(self, contexts: Any, actions: Tensor | None) -> Tensor:
        """[B, F - 1], or with `actions` [B, K, d], [B, K, F - 1]."""

    def design(self, contexts: Any, actions: Tensor | None) -> Tensor:
        """The features after a constant, which comes first so that features can be appended."""
        return nn.functional.pad(self.features(contexts, actions).double(), (1, 0), value=1.0)

    def forward(self, contexts: Any, actions: Tensor | None = None) -> Tensor:
        return (self.design(contexts, actions) @ self.W.T).flatten(1)

    def layer_problem(self, data: DuelTable, random: int = 0) -> LayerProblem:
        return LayerProblem(self.readout, data, self._duel_design, self.block_rows(2), random)

    @torch.no_grad()
    def _duel_design(self, data: DuelTable) -> Tensor:
        if self.head != "reward":
            return self.design(self.prepared(data.contexts), None)
        first, second = self.design(self.prepared(data.contexts), data.pair).unbind(1)
        return first - second

    def fit_layer(self, problem: LayerProblem, training: Training) -> list[dict[str, float]]:
        """Solve for W by Newton's method, from its last value. Returns each step's loss."""
        start = nn.functional.pad(self.W, (0, problem.width - self.W.shape[1]))
        newton = Newton(problem, start, self._penalty(problem), self.likelihood)
        objectives = []

        def step() -> bool:
            length = newton.step()
            objectives.append(newton.objective)
            return length > TOLERANCE * newton.W.numel()

        self.repeat(step, training)
        self.W = newton.W
        reusable = self.likelihood.name == LOGISTIC.name
        self.measure(problem, newton.logits, newton.curvature if reusable else None)
        duels = float(problem.data.weight.sum())
        return [{"train_loss": objective / duels} for objective in objectives]

    def _penalty(self, problem: LayerProblem, least_variance: float = 0) -> Tensor:
        """Each weight's coefficient in sum(penalty W^2) / 2: [O, F]."""
        shape = (self.readout.outputs, problem.width)
        if self.l2 is not None:
            return self.W.new_full(shape, self.l2)
        penalties = problem.groups.penalties(self.precision, least_variance)
        return (self.dispersion * penalties).expand(shape)

    def measure(self, problem: LayerProblem, logits: Tensor, curvature: Curvature | None) -> None:
        """Set the posterior about W and the fit's error, and the prior for the next fit."""
        data, penalty = problem.data, self._penalty(problem)
        _, curvatures = data.derivatives(logits, LOGISTIC)
        curvature = problem.curvature(curvatures) if curvature is None else curvature
        root = curvature.covariance_root(penalty)
        # The share of each weight that the data decide, as against the prior.
        decided = (1 - penalty * root.norm(dim=2).square().reshape_as(self.W)).clamp(min=0)
        if not (wider := self._penalty(problem, self.least_variance)).equal(penalty):
            root = curvature.covariance_root(wider)

        residual = data.squared_error(logits)
        # Residuals understate the noise by the degrees of freedom spent.
        dispersion = (residual + decided.sum() / 4 * self.dispersion + DISPERSION_ANCHOR) / (
            curvatures.sum() + DISPERSION_ANCHOR
        )
        self.dispersion = dispersion.clamp(MIN_DISPERSION, 1)
        self.root = root.mul_(self.dispersion.sqrt())
        self.draw_seed = int(torch.randint(2**31, (), device=self.device))
        self._drawn = _DrawnWeights()
        self.squared_error = float(residual / data.weight.sum())
        self.estimated_risk = float(decided.sum() * self.dispersion)
        self.precision = problem.groups.updated(self.precision, decided, self.W)

    def _deviations(self, count: int) -> Tensor:
        """Posterior draws of W less its mean, one after another: [count O, F]."""
        if (deviations := self._drawn.get(count)) is None:
            deviations = self._draw(self.root, count).flatten(0, 1)
            self._drawn = _DrawnWeights({count: deviations})
        return deviations

    def _draw(self, root: Tensor, count: int) -> Tensor:
        """From the blocks of `root` for some whole outputs: [count, outputs, F]."""
        generator = torch.Generator().manual_seed(self.draw_seed)
        normal = torch.randn(*root.shape[:2], count, generator=generator)
        # Single precision is plenty for a random draw, and halves a wide layer's time.
        root = root.float() if root.shape[1] >= LEAST_WIDE_FEATURES else root
        by_weight = (root @ normal.to(root)).reshape(-1, self.W.shape[1], count)
        return by_weight.permute(2, 0, 1).contiguous().to(self.W)

    def draws(self, rounds: Rounds, count: int, width: float) -> np.ndarray:
        deviations = self._deviations(count).to(self.W)
        # Mirrored draws have the same marginals as independent ones, and disagree more often.
        signs = self.W.new_tensor([1, -1]).view(2, 1, 1)

        def drawn(contexts: Any, actions: Tensor | None) -> Tensor:
            f = self.design(contexts, actions)
            mean, spread = f @ self.W.T, (width * f) @ deviations.T
            if actions is None:
                mean, spread = mean[:, None], spread.unflatten(1, (count, -1))
            else:
                mean, spread = mean.mT, spread.mT
            return torch.addcmul(mean[:, None], signs, spread[:, None]).flatten(1, 2)

        return self.in_own_units(self.in_blocks(drawn, rounds))

    def pair_deviations(self, duels: Duels, count: int) -> np.ndarray:
        assert isinstance(self.readout, PairwiseReadout)
        features = self.in_blocks(self.design, duels.rounds())
        pair = tabulate(duels, self.inputs, self.device, merge=False, adapt=False).pair
        played, place = self.readout.output_of(pair).unique(return_inverse=True)
        roots = self.root.unflatten(0, (len(self.W), -1))[played].flatten(0, 1)
        logits = torch.stack([(W[place] * features).sum(1) for W in self._draw(roots, count)], 1)
        return np.where(duels.first < duels.second, 1, -1)[:, None] * to_array(logits)

    def covariance(self, rounds: Rounds) -> np.ndarray:
        return self.in_own_units(self.in_blocks(self._covariance, rounds), axes=2)

    def variances(self, rounds: Rounds) -> np.ndarray:
        if self.head != "pairwise":
            return super().variances(rounds)
        return self.in_own_units(self.in_blocks(self._block_variances, rounds))

    def _covariance(self, contexts: Any, actions: Tensor | None) -> Tensor:
        if actions is not None:
            f = self.design(contexts, actions)
            roots = f @ self.root[0] if len(self.root) == 1 else f * self.root.flatten()
            return roots @ roots.mT
        if len(self.root) > 1:
            return self._block_variances(contexts, None).diag_embed()
        outputs, F = self.W.shape
        roots = self.root.reshape(outputs, F, -1).transpose(0, 1).reshape(F, -1)
        parts = self.design(contexts, None).split(1 + 2**19 // (outputs**2 * F))
        halves = ((part @ roots).unflatten(1, (outputs, -1)) for part in parts)
        return torch.cat([half @ half.mT for half in halves])

    def _block_variances(self, contexts: Any, actions: Tensor | None) -> Tensor:
        """Where no block of the posterior spans two outputs: [B, O]."""
        f = self.design(contexts, None)
        if self.root.shape[1] == 1:
            return f**2 @ self.root.view_as(self.W).square().T
        return torch.stack([(f @ root).square().sum(1) for root in self.root], 1)

    def layer_features(self, rounds: Rounds) -> np.ndarray:
        return to_array(self.in_blocks(self.design, rounds))

    def layer_root(self) -> np.ndarray:
        by_output = to_array(self.root).reshape(len(self.W), -1)
        return (by_output / self.inputs.output_scale.reshape(-1, 1)).reshape(self.root.shape)

    def outcome_noise(self) -> float:
        return float(self.dispersion)

    def state(self) -> State:
        layer = {
            "weights": to_array(self.W),
            "covariance_root": to_array(self.root),
            "prior_precision": to_array(self.precision),
            "dispersion": float(self.dispersion),
            "draw_seed": self.draw_seed,
        }
        return super().state() | {"layer": layer}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._drawn = _DrawnWeights()
        layer, tensor = state["layer"], self.W.new_tensor
        self.W, self.root = tensor(layer["weights"]), tensor(layer["covariance_root"])
        # In older files, amounts and categories share the last precision.
        self.precision = tensor(layer["prior_precision"])[[0, 1, -1]]
        self.dispersion, self.draw_seed = tensor(layer["dispersion"]), layer["draw_seed"]
