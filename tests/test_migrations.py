"""Old states that no archive holds. tests/test_stored.py opens those that one does."""

import copy
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import dbtorch
from dbtorch import DbtorchError, storage
from dbtorch.errors import Terminated
from dbtorch.storage.migrations import descriptions, migrate

FIXTURES = Path(__file__).with_name("fixtures")


def as_written(archive, name):
    with zipfile.ZipFile(FIXTURES / archive) as files, np.load(files.open(name)) as arrays:
        tree = json.loads(
            arrays["tree"].tobytes(),
            object_hook=lambda node: arrays[node["__array__"]] if "__array__" in node else node,
        )
    return tree["state"], tree["format"]


@pytest.mark.parametrize("archive", ["format-1.zip", "format-2.zip"])
def test_a_subclass_may_keep_its_bases_state_under_its_own_keys(archive):
    state, version = as_written(archive, "runs/resnet/policy.npz")
    own = {"oracle": "mine", "plan": None, "scaler": {"mean": 0, "scale": 1}}
    nested = {"instance": "", "simulation": {"learner": copy.deepcopy(own)}}
    nested["simulation"]["learner"]["bases"] = [copy.deepcopy(state["learned"])]
    migrate(state, version)
    migrate(nested, version)
    (base,) = nested["simulation"]["learner"].pop("bases")
    np.testing.assert_equal(base, state["learned"])
    assert base["fitted_oracle"]["basis"] is None
    assert base["calibration"]["expected"] == 0
    assert nested["simulation"]["learner"] == own


def test_a_users_oracle_is_left_alone():
    state, version = as_written("format-2.zip", "runs/linear/policy.npz")
    own = {"inputs": [1], "loss": 0, "risk": 0, "network": {"mean": 0, "scale": 1}, "layer": 3}
    state["learned"]["fitted_oracle"] = copy.deepcopy(own)
    migrate(state, version)
    assert state["learned"]["fitted_oracle"] == own


def test_a_studys_policy_of_format_2_opens(tmp_path, monkeypatch):
    study = dbtorch.Study.create(tmp_path / "s.db", ["a", "b"], learner="planner")
    study.tell_many((duel.id, "b") for duel in study.ask_many([{"size": 1}, {"size": 2}] * 8))
    study.policy().save(tmp_path)
    state = storage.load(tmp_path / "policy.npz")
    del state["encoder"]["kind"], state["encoder"]["form"]["space"], state["learned"]["sample"]
    with monkeypatch.context() as patch:
        patch.setattr(storage.npz, "FORMAT", 2)
        storage.save(tmp_path / "policy.npz", state)
    assert dbtorch.load_policy(tmp_path).recommend({"size": 1}) == {"a": 0, "b": 1}


@pytest.mark.parametrize(
    ("model", "stored", "meant"),
    [
        ({"name": "linear"}, 0.01, None),
        ({"name": "linear"}, 0.02, 0.02),
        ({"name": "mlp"}, 0.01, 0.01),
        ({"name": "pretrained", "optimizer": "adamw"}, 0.003, None),
        ({"name": "pretrained", "optimizer": "sgd"}, 0.003, 0.003),
    ],
)
def test_a_learning_rate_that_was_only_filled_in_is_dropped(model, stored, meant):
    description = {"model": model, "trainer": {"learning_rate": stored}}
    descriptions.learner(description)
    assert description["trainer"]["learning_rate"] == meant


@pytest.mark.parametrize(("version", "state"), [(0, {}), (1.5, {}), (1, []), (2, {"problem": 1})])
def test_a_state_that_no_release_wrote_is_called_damaged(monkeypatch, version, state):
    with monkeypatch.context() as patch:
        patch.setattr(storage.npz, "FORMAT", version)
        data = storage.to_bytes(state)
    with pytest.raises(DbtorchError, match="mine is damaged"):
        storage.from_bytes(data, "mine")


@pytest.mark.parametrize(
    "archive", ["format-1.zip", "format-2-early-checkpoints.zip", "format-2-checkpoints.zip"]
)
def test_a_migrated_checkpoint_has_todays_keys(train, monkeypatch, archive):
    def stop(*_):
        raise Terminated

    name = "planner" if archive == "format-2-checkpoints.zip" else "linear"
    with zipfile.ZipFile(FIXTURES / archive) as files:
        line = json.loads(files.read("expected.json"))["runs"][name]["line"]
        old = storage.from_bytes(files.read(f"runs/{name}/checkpoints/seed-1.npz"), archive)
    monkeypatch.setattr("dbtorch.learners.oracle_learner.refitted", stop)
    assert train(line, "out=run")[0] == 143
    new = storage.load(Path("run/checkpoints/seed-0.npz"))
    assert old.keys() >= new.keys()
    assert old["simulation"].keys() == new["simulation"].keys()
    assert old["simulation"]["learner"].keys() == new["simulation"]["learner"].keys()
