"""An oracle's state in format 1, which was torch's `state_dict`, in today's keys."""

import numpy as np

from dbtorch.core.contexts import BARE
from dbtorch.storage import State


def upgraded(saved: State, has_action_features: bool) -> State | None:
    """`saved` has `weights` and `figures`. None stands for an oracle that was never fitted."""
    weights, figures = saved["weights"], saved["figures"]
    if not figures:
        return None

    def under(prefix: str) -> State:
        return {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}

    if "totals" in weights:
        losses, log_losses = weights["totals"]
        inputs: State = {"contexts": {}, "actions": None}
        return figures | {"inputs": inputs, "losses": losses, "log_losses": log_losses}
    scaler = under("features.descent.scaler.") or under("members.0.scaler.") or under("features.0.")
    actions = {"mean": np.zeros(()), "scale": weights["action_scale"]}
    state = figures | {
        "inputs": {
            "contexts": {BARE: scaler} if "mean" in scaler else {},
            "actions": actions if has_action_features else None,
        }
    }
    if "W" not in weights:
        size = len({name.partition(".")[0] for name in under("members.")})
        return state | {"networks": [under(f"members.{index}.net.") for index in range(size)]}
    features = {"cells": scaler.get("known"), "frequencies": weights.get("features.1.frequencies")}
    layer = {
        "weights": weights["W"],
        "covariance_root": weights["root"],
        "prior_precision": weights["precision"],
        "dispersion": float(weights["dispersion"]),
        "draw_seed": int(weights["draw_seed"]),
    }
    return state | {"layer": layer, "features": features, "network": under("features.descent.net.")}
