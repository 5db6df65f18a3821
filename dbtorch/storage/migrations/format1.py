"""From format 1, which kept an oracle as torch's `state_dict`, to format 2."""

import numpy as np

from dbtorch.storage.trees import State, dicts_with

# A user's subclass may keep an `OracleLearner`'s state under keys of its own. These give it away.
LEARNER_KEYS = ("seed", "epoch", "epoch_start", "fitted_rounds", "buffer")


def oracles(state: State) -> None:
    for learner in dicts_with(state, *LEARNER_KEYS, "oracle"):
        saved = learner.pop("oracle")
        # Only a fit gave an oracle its figures.
        figures = saved["figures"]
        learner["fitted_oracle"] = figures | _oracle(saved["weights"]) if figures else None


def online_regressors(state: State) -> None:
    for regressor in dicts_with(state, "weights", "inverse", "lag", "seen", "head", "loss"):
        del regressor["head"], regressor["loss"]


def _oracle(weights: State) -> State:
    def under(prefix: str) -> State:
        return {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}

    if "totals" in weights:
        losses, log_losses = weights["totals"]
        inputs: State = {"contexts": {}, "actions": None}
        return {"inputs": inputs, "losses": losses, "log_losses": log_losses}
    scaler = under("features.descent.scaler.") or under("members.0.scaler.") or under("features.0.")
    scale = weights["action_scale"]  # arms have no features, and theirs stayed at 1
    inputs = {
        "contexts": {"": scaler} if "mean" in scaler else {},
        "actions": {"mean": np.zeros(()), "scale": scale} if (scale != 1).any() else None,
    }
    if "W" not in weights:
        size = len({name.partition(".")[0] for name in under("members.")})
        return {"inputs": inputs, "networks": [under(f"members.{i}.net.") for i in range(size)]}
    layer = {
        "weights": weights["W"],
        "covariance_root": weights["root"],
        "prior_precision": weights["precision"],
        "dispersion": float(weights["dispersion"]),
        "draw_seed": int(weights["draw_seed"]),
    }
    if under("features.descent."):
        return {"inputs": inputs, "layer": layer, "network": under("features.descent.net.")}
    names = {"cells": "features.0.known", "frequencies": "features.1.frequencies"}
    features = {key: weights[name] for key, name in names.items() if name in weights}
    return {"inputs": inputs, "layer": layer, "features": features}
