"""The loggers under other programs' variables. wandb stays offline."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import wandb
import yaml
from wandb.sdk.launch.sweeps.utils import create_sweep_command_args
from wandb.sdk.lib.config_util import save_config_file_from_dict

from dbtorch.cli.training.agent import as_overrides
from tests.cli.test_train import SCRIPT, summary, wandb_records

LINE = "logger=wandb learner=uniform horizon=5"
VARIABLES = {
    "WANDB_PROJECT": "duels",
    "WANDB_ENTITY": "team",
    "WANDB_NAME": "first",
    "WANDB_TAGS": "a,b",
    "WANDB_RUN_GROUP": "week",
    "WANDB_RUN_ID": "id7",
    "WANDB_NOTES": "a note",
    "WANDB_JOB_TYPE": "trial",
    "WANDB_DIR": "logs",
}


@pytest.fixture
def variables(train, monkeypatch):
    """wandb reads its variables once, until it is torn down."""
    wandb.teardown()
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)
    yield
    wandb.teardown()


def runs(folder):
    files = sorted(Path(folder).glob("wandb/offline-*/*.wandb"))
    return [next(r.run for r in wandb_records(file) if r.HasField("run")) for file in files]


@pytest.mark.usefixtures("variables")
def test_wandbs_variables_are_obeyed(train):
    train(LINE)
    (run,) = runs("logs")
    assert (run.project, run.entity, run.run_group) == ("duels", "team", "week")
    assert (run.display_name, run.run_id) == ("first", "id7")
    assert (run.notes, run.job_type) == ("a note", "trial")
    assert list(run.tags) == ["a", "b", "five_arms", "uniform"]


@pytest.mark.usefixtures("variables")
def test_keys_outrank_variables_and_a_multiruns_jobs_keep_apart(train):
    train(
        f"{LINE} logger.project=dbtorch logger.entity=e logger.group=g logger.tags=[t] seed=0,1 -m"
    )
    one, other = runs("logs")
    assert (one.project, one.entity, one.run_group) == ("dbtorch", "e", "g")
    assert list(one.tags) == ["t", "five_arms", "uniform"]
    assert one.run_id != other.run_id


def test_a_run_as_wandbs_agent_starts_it(tmp_path):
    chosen = {"exp": "linear10", "model": "kernel", "model.features": 4, "model.l2": None}
    chosen |= {"horizon": 5, "progress": False, "schedule.gamma_scale": 1e-05, "out": "my run"}
    parameters = {key: {"value": value} for key, value in chosen.items()}
    save_config_file_from_dict(file := str(tmp_path / "wandb/sweep-s1/config-r1.yaml"), parameters)
    variables = {"SWEEP_ID": "s1", "RUN_ID": "r1", "SWEEP_PARAM_PATH": file, "DIR": str(tmp_path)}
    variables |= {"PROJECT": "duels", "ENTITY": "team"}
    done = subprocess.run(
        [sys.executable, SCRIPT, *create_sweep_command_args({"args": parameters})["args"]],
        env=os.environ | {f"WANDB_{name}": value for name, value in variables.items()},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    stored = yaml.safe_load((tmp_path / "my run/config.yaml").read_text())
    assert (stored["env"]["name"], stored["schedule"]["gamma_scale"]) == ("linear10", 1e-5)
    (run,) = runs(tmp_path)
    assert (run.sweep_id, run.run_id, run.project, run.entity) == ("s1", "r1", "duels", "team")
    config = {item.key: json.loads(item.value_json) for item in run.config.update}
    assert config.items() >= (chosen | {"model.bandwidth": 1.0}).items()


@pytest.mark.parametrize(
    ("argument", "overrides"),
    [
        ("--model={'name': 'mlp', 'width': 8}", ["model=mlp", "model.width=8"]),
        ("--env.context=['a b', 'c']", ["env.context=['a b','c']"]),
        (
            "--model.optimizer={'_target_': 'x.Y', 'k': None}",
            ["model.optimizer={_target_:'x.Y',k:null}"],
        ),
        ("--+trainer.min_epochs=2", ["+trainer.min_epochs=2"]),
        ("--env.path=a,b.csv", ["env.path='a,b.csv'"]),
        ("--config-dir=mine", ["--config-dir=mine"]),
        ("--cfg=job", ["--cfg=job"]),
    ],
)
def test_an_agents_values_keep_their_meaning(argument, overrides):
    assert as_overrides(argument) == overrides


def test_a_job_of_any_rank_writes_its_log(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    line = "-m logger=csv,tensorboard learner=uniform horizon=5 seed=0 out=. +n=${logger.name}"
    subprocess.run(
        [sys.executable, SCRIPT, *line.split(), "hydra.sweep.subdir=${n}"],
        env=os.environ | dict.fromkeys(("SLURM_PROCID", "RANK", "LOCAL_RANK"), "3"),
        cwd=tmp_path,
        check=True,
    )
    regret = pytest.approx(summary(tmp_path / "csv")["regret"])
    assert pd.read_csv(tmp_path / "csv/csv/version_0/metrics.csv").regret.iloc[-1] == regret
    events = EventAccumulator(str(tmp_path / "tensorboard/tensorboard/version_0")).Reload()
    assert events.Scalars("regret")[-1].value == regret
