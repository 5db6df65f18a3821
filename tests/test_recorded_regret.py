"""Each model, head and action set keeps the regret that benchmarks/recorded_regret.py recorded."""

import json

import numpy as np
import pytest

import dbtorch
from benchmarks.recorded_regret import HORIZON, RECORD, cases

RECORDED = json.loads(RECORD.read_text())
# The benchmark has these too, and they take seconds each.
SLOW = ("cnn", "transformer", "frozen", "pretrained", "ensemble")
CASES = {name: case for name, *case in cases() if not name.startswith(SLOW)}


@pytest.mark.parametrize("name", CASES)
def test_a_seed_has_its_recorded_regret(name):
    recorded = RECORDED[name]
    regret = dbtorch.run(*CASES[name], HORIZON, seed=0).regret
    # Processors round float32 differently, and one other duel changes all that follow.
    rounds_alike = not any(word in name for word in ("planner", "mlp", "resnet", "adam", "trees"))
    noise = max(3 * np.std(recorded, ddof=1), 0.15 * recorded[0])
    assert regret == pytest.approx(recorded[0], abs=1e-3 * recorded[0] if rounds_alike else noise)
