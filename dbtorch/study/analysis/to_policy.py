"""A study's model as a `Policy`, and what its quality costs."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dbtorch.config.options import NonNegative, checked
from dbtorch.core.names import places_of
from dbtorch.core.router import Router, qualities
from dbtorch.errors import DbtorchError
from dbtorch.learners.base import KeepsDuels
from dbtorch.policy import Policy
from dbtorch.study.encoding import Encoding
from dbtorch.study.engines.fitting import Fitter
from dbtorch.study.policy_encoder import PolicyEncoder
from dbtorch.study.store import queries
from dbtorch.study.store.rows import Snapshot

PRICED_CONTEXTS = 4096
_CURVE_POINTS = 41
_BLOCK_NUMBERS = 2**22


@dataclass(frozen=True)
class Market:
    """The study's K arms: their quality [B, K] in typical contexts, costs [K] and activity [K]."""

    names: list[str]
    quality: np.ndarray
    costs: np.ndarray
    active: np.ndarray

    @classmethod
    def of(cls, fitter: Fitter, snapshot: Snapshot, costs: Any) -> Self:
        names, active = list(snapshot.arms), snapshot.active
        if not names:
            raise DbtorchError("Only named arms have costs, and this study has none.")
        given = checked(
            dict(costs) if hasattr(costs, "keys") else costs, dict[str, NonNegative], "costs"
        )
        prices = np.full(len(names), np.nan)
        prices[places_of(list(given), names, "This study")] = list(given.values())
        if (lacking := np.flatnonzero(active & np.isnan(prices))).size:
            raise DbtorchError(
                f"`costs` lacks {[names[arm] for arm in lacking]}. Give every arm's."
            )
        model, contexts = (
            fitter.with_posterior(snapshot),
            queries.sample_contexts(fitter.store, PRICED_CONTEXTS),
        )
        blocks = np.array_split(
            contexts, min(len(contexts), 1 + len(contexts) * len(names) ** 2 // _BLOCK_NUMBERS)
        )
        quality = np.concatenate([qualities(model.logits(block), active) for block in blocks])
        return cls(names, quality, np.nan_to_num(prices), active)

    def router(self, max_cost: float) -> Router:
        return Router.within(self.quality, self.costs, self.active, max_cost)

    def frontier(self) -> np.ndarray:
        """Routers' mean cost and quality, from the cheapest to the best: [N, 2]."""
        offered = self.costs[self.active]
        limits = np.linspace(offered.min(), offered.max(), _CURVE_POINTS)
        plays = (self.router(limit).play(self.quality, self.active) for limit in limits)
        return np.array(
            [[np.mean(play @ self.costs), np.vecdot(play, self.quality).mean()] for play in plays]
        )

    def single_arms(self) -> dict[str, tuple[float, float]]:
        """Each active arm's cost and mean quality."""
        points = zip(self.costs.tolist(), self.quality.mean(0).tolist(), strict=True)
        return {
            name: point
            for name, point, active in zip(self.names, points, self.active, strict=True)
            if active
        }


def policy_of(fitter: Fitter, costs: Mapping[str, float] | None, max_cost: float | None) -> Policy:
    if (costs is None) != (max_cost is None):
        raise DbtorchError("Give `costs` and `max_cost` together, or neither.")
    max_cost = checked(max_cost, NonNegative | None, "max_cost")
    fitter.refit()
    snapshot = fitter.store.snapshot()
    model = (fitter.current if costs is None else fitter.with_posterior)(snapshot)
    if (learner := model.learner) is None:
        raise DbtorchError("This study has no answers to make a policy from. Ask and tell first.")
    router = None if max_cost is None else Market.of(fitter, snapshot, costs).router(max_cost)
    encoding = model.encoding or snapshot.encoding or Encoding({}, None, "hashed")
    candidates = PolicyEncoder(encoding, of_candidates=True) if encoding.candidate else None
    learner = copy.deepcopy(learner)
    if isinstance(learner, KeepsDuels):
        learner.forget_duels()
    return Policy(
        learner, PolicyEncoder(encoding), candidates, fitter.device, snapshot.arms, router
    )
