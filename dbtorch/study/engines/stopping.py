"""When a study may stop: a rule that stays valid however often it is checked."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import ndtr

from dbtorch.core.prediction import Estimates

LEVEL = 0.05
# The size of lead, in win rate, that the rule is quickest to find.
TYPICAL_LEAD = 0.125


def reach(deviations: np.ndarray, level: float) -> np.ndarray:
    """Half the width of Robbins's normal-mixture confidence sequence.

    An estimate with these standard `deviations` ever strays further with a chance of `level`.
    """
    ratio = (TYPICAL_LEAD / np.maximum(deviations, 1e-9)) ** 2
    return deviations * np.sqrt((1 + 1 / ratio) * (np.log1p(ratio) - 2 * np.log(level)))


def verdict(leads: np.ndarray | None, arms: Sequence[str], margin: float) -> dict[str, Any]:
    """From S posterior draws of each arm's win rate against each, less 1/2: [S, K, K].

    `leaders` are the arms that aren't yet known to lose to the first of them.
    """
    if leads is None:
        return {"verdict": "open", "leaders": list(arms), "margin": margin}
    order = np.argsort(-leads.mean((0, 2)), kind="stable")
    ahead = leads[:, order[0], order[1:]]
    # Any arm might be named wrongly, each by straying in one direction.
    mean, margins = ahead.mean(0), reach(ahead.std(0), 2 * LEVEL / max(len(arms), 2))
    rivals = mean <= margins
    state = "open"
    if not rivals.any():
        state = "best"
    elif (np.abs(mean) + margins < margin)[rivals].all():
        state = "equivalent"
    leaders = [arms[place] for place in (order[0], *order[1:][rivals])]
    return {"verdict": state, "leaders": leaders, "margin": margin}


def order_progress(
    leads: np.ndarray | None, arms: Sequence[str], top: int | None, margin: float
) -> dict[str, Any]:
    """Towards the order of all arms, or the set of the `top` ones. `leads` is as for `verdict`.

    `error` is the expected share of pairs out of order, or the chance that the set is wrong. The
    goal is reached once no arm can lead one that is put above it by more than the `margin`.
    """
    if leads is None:
        return {"order": list(arms)[:top], "error": None, "reached": False}
    scores, count = leads.mean(2), len(arms)
    order = np.argsort(-scores.mean(0), kind="stable")
    above, below = np.triu_indices(count, 1)
    crossing = (above < top) & (below >= top) if top else np.ones(len(above), bool)
    above, below = order[above[crossing]], order[below[crossing]]
    swapped, ahead = scores[:, above] < scores[:, below], leads[:, above, below]
    error = np.mean(swapped.any(1)) if top else swapped.sum(1).mean() / max(len(above), 1)
    least = ahead.mean(0) - reach(ahead.std(0), min(LEVEL, 2 * LEVEL / max(len(above), 1)))
    named = [arms[place] for place in order[:top]]
    return {"order": named, "error": float(error), "reached": bool((least > -margin).all())}


def expected_mistakes(estimates: Estimates, offered: np.ndarray) -> np.ndarray:
    """For each two `offered` [B, K] candidates, the chance that the model orders them wrongly."""
    assert estimates.logit_sd is not None
    pairs = np.triu(offered[:, :, None] & offered[:, None], 1)
    return ndtr(-np.abs(estimates.logits[pairs]) / np.maximum(estimates.logit_sd[pairs], 1e-9))
