"""What users of Hydra and of loggers expect."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from torch import nn

import dbtorch
from dbtorch import DbtorchError, DbtorchWarning, storage
from dbtorch.learners import OracleLearner
from dbtorch.learners.greedy import uniform_pairs
from tests.cli.test_train import summary, wandb_records

HERE = "tests.cli.test_habits"


def config(folder):
    return yaml.safe_load(Path(folder, "config.yaml").read_text())


class Stack(nn.Sequential):
    def __init__(self, in_features, out_features, between, make_last=nn.Linear):
        super().__init__(nn.Linear(in_features, 4), between, make_last(4, out_features))


class Doubling(nn.Module):
    def forward(self, x):
        return 2 * x


NESTED = f"+exp=linear10 horizon=40 model=custom model.net._target_={HERE}.Stack out=run"


def test_nested_targets_are_built_and_torchs_are_stored(train):
    last = "+model.net.make_last={_target_:torch.nn.Linear,_partial_:true,bias:false}"
    code, text = train(f"{NESTED} +model.net.between._target_=torch.nn.Tanh", last)
    assert code == 0, text
    net = dbtorch.load_policy("run", net=Stack)._learner.oracle.net
    assert (type(net[1]), net[2].bias) == (nn.Tanh, None)


def test_a_stored_file_names_none_of_the_users_code(train):
    train(f"{NESTED} +model.net.between._target_={HERE}.Doubling")
    with pytest.raises(DbtorchError, match="'between' was code"):
        dbtorch.load_policy("run", net=Stack)
    assert dbtorch.load_policy("run", net={"_target_": Stack, "between": Doubling()}).arms
    for group, key in (("model", "optimizer"), ("trainer", "scheduler")):
        state = storage.load(Path("run/policy.npz"))
        state["learner"][group][key] = {"_target_": "builtins.print"}
        storage.save(Path("planted.npz"), state)
        with pytest.raises(DbtorchError, match="names code"):
            dbtorch.load_policy("planted.npz", net=Stack)


def test_optimizers_and_trainer_options_from_the_command_line(train):
    line = "+exp=linear10 horizon=40 model=mlp out=run trainer.max_epochs=2 +trainer.min_epochs=1"
    configs = (
        "model.optimizer={_target_: torch.optim.RMSprop}",
        "trainer.scheduler={_target_: torch.optim.lr_scheduler.StepLR, step_size: 5}",
        "trainer.callbacks=[{_target_: lightning.pytorch.callbacks.ModelCheckpoint}]",
    )
    assert train(line, *configs)[0] == 0
    assert [file.name for file in Path("run/lightning").rglob("*.ckpt")] == ["epoch=1-step=2.ckpt"]
    assert dbtorch.load_policy("run").arms
    assert "min_epochs=1, not 2" in train("out=run resume=true +trainer.min_epochs=2")[1]
    assert "with a plus" in train("trainer.min_epochs=1")[1]


def test_a_helper_key_is_accepted_only_if_it_is_read(train):
    line = "+exp=linear10 model=mlp horizon=5 +size=7 +model.base=3"
    assert train(line, "model.width=${size}", "model.depth=${.base}", "out=run")[0] == 0
    assert (config("run")["model"]["width"], config("run")["model"]["depth"]) == (7, 3)
    assert "Unknown key 'size'" in train(line, "model.depth=${.base}")[1]


def test_hydras_folders_hold_the_results(train):
    line = "learner=uniform horizon=5"
    train(f"{line} hydra.run.dir=single")
    assert "Already finished" in train(f"{line} hydra.run.dir=single resume=true")[1]
    train(f"{line} seed=0,1 hydra.sweep.dir=many -m")
    train(f"{line} seed=0,1 hydra.sweep.dir=named +tag=s", "hydra.sweep.subdir=${tag}${seed}", "-m")
    found = sorted(str(file.parent) for file in Path().rglob("summary.json"))
    assert [name.partition("/five")[0] for name in found] == [
        "many",
        "many",
        "named/s0",
        "named/s1",
        "single",
    ]
    with pytest.warns(DbtorchWarning, match="go to out=this"):
        train(f"{line} hydra.run.dir=that out=this")
    assert summary("this")["rounds"] == 5


class Aimless(OracleLearner):
    def choose(self, rounds, rng):
        return uniform_pairs(self.problem.actions, rounds)


class Moody(Aimless):
    def __init__(self, mood="calm"):
        self.mood = mood


@pytest.mark.parametrize("kind", [Aimless, Moody])
def test_a_users_oracle_learner_gets_the_groups(train, kind):
    groups = "model=mlp model.width=5 trainer.passes=2 schedule.min_epoch=10"
    own = f"learner=custom learner._target_={HERE}.{kind.__name__}"
    train(f"+exp=linear10 {own} {groups} horizon=35 out=run")
    assert (summary("run")["oracle_fits"], config("run")["model"]["width"]) == (3, 5)
    learner = dbtorch.load_policy("run", learner=kind())._learner
    assert (learner.oracle.posterior.W.shape, learner.trainer.passes) == ((10, 6), 2)
    with pytest.warns(DbtorchWarning, match="model options have no effect"):
        train("learner=custom learner._target_=dbtorch.learners.greedy.Uniform model=mlp horizon=5")


LOGGED = "+exp=linear10 model=mlp trainer.max_epochs=3 horizon=70 seeds=2 out=run"


def mean_curve():
    return pd.read_csv("run/regret.csv").groupby("round").regret.mean()


def check_log(log):
    mean = log.dropna(subset="regret").set_index("round").regret
    np.testing.assert_allclose(mean, mean_curve())
    assert log["seed_1/regret"].dropna().iloc[-1] == pytest.approx(
        summary("run")["regret_by_seed"][1]
    )
    fits = log.dropna(subset=["seed_0/fit/train_loss", "seed_0/fit/held_out_loss"])
    assert fits["seed_0/fit/pass"].tolist() == [1, 2, 3, 4, 5, 6]
    assert fits["seed_0/fit/after_round"].tolist() == [32] * 3 + [64] * 3


def test_wandb_gets_fits_the_mean_tags_and_the_figure(train):
    train(f"{LOGGED} logger=wandb logger.tags=[paper]")
    records = list(wandb_records(next(Path("run").glob("wandb/offline-*/*.wandb"))))
    rows = [
        {item.key or item.nested_key[0]: json.loads(item.value_json) for item in r.history.item}
        for r in records
    ]
    check_log(pd.DataFrame(rows))
    tags = next(record.run.tags for record in records if record.HasField("run"))
    assert set(tags) == {"paper", "linear10", "double_monster", "mlp"}
    axes = {record.metric.name: record.metric.step_metric for record in records}
    assert (axes["regret"], axes["seed_1/fit/train_loss"]) == ("round", "seed_1/fit/pass")
    (figure,) = Path("run/wandb").glob("offline-*/files/media/images/figure*.png")
    assert figure.read_bytes() == Path("run/regret.png").read_bytes()


def test_the_csv_logger(train):
    train(f"{LOGGED} logger=csv")
    check_log(pd.read_csv("run/csv/version_0/metrics.csv"))


def test_tensorboard(train):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    train(f"{LOGGED} logger=tensorboard")
    events = EventAccumulator("run/tensorboard/version_0").Reload()
    regret = {event.step: event.value for event in events.Scalars("regret")}
    assert regret == pytest.approx(mean_curve().to_dict())
    assert len(events.Scalars("seed_1/fit/held_out_loss")) == 6
    assert events.Tags()["images"] == ["figure"]
