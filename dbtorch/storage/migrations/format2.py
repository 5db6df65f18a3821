"""From format 2, which gained keys from one release to the next, to format 3, which has all."""

from dbtorch.storage.migrations import descriptions
from dbtorch.storage.migrations.format1 import LEARNER_KEYS
from dbtorch.storage.trees import State, dicts_with

_UNCALIBRATED = {"agreement": 0.0, "expected": 0.0, "noise": 0.0, "coin_noise": 0.0, "loss": None}


def policy(state: State) -> None:
    if not state.keys() >= {"learner", "learned"}:
        return
    descriptions.learner(state["learner"])
    state.setdefault("active", [])
    state.setdefault("router", None)
    for encoder in filter(None, [state["encoder"], state.setdefault("candidate_encoder", None)]):
        if "form" in encoder:
            encoder["kind"] = "study"
            descriptions.encoding(encoder["form"])
        else:
            encoder["kind"] = "table"
            encoder.setdefault("tokenizer", None)


def problem(state: State) -> None:
    if "problem" in state:
        state["problem"].setdefault("contexts", None)


def oracle_learners(state: State) -> None:
    for learner in dicts_with(state, *LEARNER_KEYS, "fitted_oracle"):
        learner.setdefault("calibration", dict(_UNCALIBRATED))
        match learner:
            case {"plan": None | {"root": _, "prices": _, "shares": _}}:
                learner.setdefault("sample", {})


def compiled_networks(state: State) -> None:
    """`torch.compile`'s wrapper had put its own name before the weights'."""
    for oracle in dicts_with(state, "inputs", "loss", "risk"):
        networks = [oracle["network"]] if "network" in oracle else oracle.get("networks", [])
        for weights in networks:
            for key in list(weights) if isinstance(weights, dict) else ():
                weights[key.removeprefix("_orig_mod.")] = weights.pop(key)


def regressors(state: State) -> None:
    for oracle in dicts_with(state, "inputs", "regressors", "evidence"):
        oracle["has_products"] = None


def oracles(state: State) -> None:
    for oracle in dicts_with(state, "inputs", "loss", "risk"):
        match oracle:
            case {"inputs": {"contexts": dict(contexts), "actions": actions}}:
                for scaler in dicts_with([contexts, actions], "mean", "scale"):
                    scaler.setdefault("limits", None)
        match oracle:
            case {"layer": {"covariance_root": _, "prior_precision": precision} as layer}:
                # Where there are two, amounts and categories share the last.
                layer["prior_precision"] = precision[[0, 1, -1]]
                if "network" in oracle:
                    oracle.setdefault("basis", None)
                    oracle.setdefault("random_features", None)
