"""A run's config.yaml is the truth: for resuming it, for finding it in a sweep, and in reports."""

import json
import shutil
import warnings
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from dbtorch import storage
from dbtorch.cli.main import main
from dbtorch.cli.training.matching import with_values
from dbtorch.cli.training.sweep import SweepFolder
from dbtorch.data.text import embedders
from dbtorch.data.text.hub import DEFAULT_MODEL
from dbtorch.errors import Terminated
from dbtorch.report.groups import load_comparisons
from dbtorch.storage.runs import StoredConfig
from tests.cli.released import as_released
from tests.cli.test_resume import FIXTURE
from tests.cli.test_train import contents, summary

pytestmark = pytest.mark.filterwarnings("error::dbtorch.DbtorchWarning")

ARMS = "env=finite_class env.hypotheses=8 env.arms=3 env.context_dim=2 horizon=40 out=sweep"
TEXTS = "env=scores env.path=t.csv env.context=[prompt] model.head=pairwise"


def config(folder):
    return yaml.safe_load(Path(folder, "config.yaml").read_text())


def jobs():
    return [file.parent for file in Path("sweep").glob("*/config.yaml")]


def unpack(archive, *prefixes):
    with zipfile.ZipFile(FIXTURE.with_name(f"{archive}.zip")) as files:
        files.extractall(members=[name for name in files.namelist() if name.startswith(prefixes)])


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def with_another_default(folder, old="growth: 0.2", new="growth: 0.5"):
    """As if the release that began the run had had another default."""
    text = Path(folder, "config.yaml").read_text()
    assert old in text
    Path(folder, "config.yaml").write_text(text.replace(old, new))


@pytest.fixture
def stopped(train, monkeypatch):
    """Begins a run, and stops it at its first fit."""

    def terminate(*_):
        raise Terminated

    def begin(line):
        with monkeypatch.context() as patch:
            patch.setattr("dbtorch.learners.oracle_learner.refitted", terminate)
            assert train(line)[0] == 143

    return begin


def test_the_folder_alone_resumes_a_run(train, stopped):
    line = "+exp=linear10 env.arms=3 learner=thompson model=kernel model.features=4 horizon=70"
    stopped(f"{line} seed=5 out=run")
    assert config("run")["trainer"]["learning_rate"] is None
    assert train("out=run resume=true")[0] == 0
    train(f"{line} seed=5 out=whole")
    assert Path("run/regret.csv").read_text() == Path("whole/regret.csv").read_text()
    assert "no run to resume" in train("out=typo resume=true")[1]
    assert not Path("typo").exists()


def test_the_folder_alone_resumes_a_run_of_the_first_release_twice(train, stopped):
    shutil.copytree(FIXTURE, "run")
    stopped("out=run resume=true")
    assert train("out=run resume=true")[0] == 0
    expected = json.loads((FIXTURE / "expected.json").read_text())["regret_by_seed"]
    assert summary("run")["regret_by_seed"] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("seed=0", "seed=5, not 0"),
        ("horizon=null", "horizon=5, not 10000"),
        ("env=five_arms", "env=rps, not five_arms"),
        ("+exp=five_arms", "env=rps, not five_arms"),
        ("schedule.growth=0.2", "growth=0.5, not 0.2"),
        ("schedule=copied -cd mine", "growth=0.5, not 0.2"),
        ("schedule=includes -cd mine", "growth=0.5, not 0.2"),
        ("+exp=mine -cd mine", "growth=0.5, not 0.2"),
    ],
)
def test_a_key_that_was_set_to_its_default_contradicts_another_value(train, line, message):
    write("mine/schedule/copied.yaml", "name: practical\ngrowth: 0.2")
    write("mine/schedule/includes.yaml", "defaults: [copied, _self_]")
    write("mine/exp/mine.yaml", "# @package _global_\nschedule: {growth: 0.2}")
    train("env=rps seed=5 horizon=5 schedule.growth=0.5 out=run")
    before = contents("run")
    code, text = train(f"out=run resume=true {line}")
    assert (code, contents("run")) == (1, before)
    assert message in text


def test_a_stored_config_can_start_another_run(train):
    train("env=rps seed=5 horizon=5 out=run")
    assert main(["train", "-cp", str(Path("run").resolve()), "out=again", "hydra.run.dir=."]) == 0
    assert summary("again")["regret"] == summary("run")["regret"]


def test_a_sweep_keeps_a_changed_default_only_where_neither_job_set_it(train):
    train(f"{ARMS} -m")
    (job,) = jobs()
    with_another_default(job.rename("sweep/earlier-0123456789"))
    text = train(f"{ARMS} -m")[1]
    assert "earlier defaults" in text
    assert "Already finished" in text
    assert "Already finished" not in train(f"{ARMS} schedule.growth=0.2 -m")[1]
    assert "earlier defaults" not in train(f"{ARMS} -m")[1]  # the job that is equal comes first
    assert len(jobs()) == 2


@pytest.mark.parametrize("released", [False, True])
def test_a_job_that_set_a_key_is_not_the_job_that_leaves_it(train, released):
    line = "model=mlp horizon=5 out=sweep -m"
    old = "model.width=32 model.activation=relu model.optimizer=adam trainer.learning_rate=0.01"
    train(f"{old} {line}")
    if released:
        as_released(jobs()[0].rename("sweep/earlier-0123456789"))
    assert "Already finished" not in train(line)[1]
    assert "Already finished" in train(f"{old} {line}")[1]
    assert sorted(config(job)["model"]["width"] for job in jobs()) == [32, 128]


def test_a_released_sweep_is_found_with_or_without_its_rate_and_replaced_in_place(train):
    unpack("format-2", "sweep/")
    before = sorted(jobs())
    assert "Already finished" in train(f"{ARMS} trainer.learning_rate=0.01 -m")[1]
    shutil.copytree(before[0], "sweep/backup")
    backup = contents("sweep/backup")
    assert "Already finished" not in train(f"{ARMS} overwrite=true -m")[1]
    assert sorted(jobs()) == [Path("sweep/backup"), *before]
    assert ("provenance" in config(before[0]), contents("sweep/backup")) == (True, backup)


def test_each_config_is_parsed_once_and_sweeps_at_once_share_their_jobs(train, monkeypatch):
    train("learner=uniform env.seed=0 horizon=5 out=run")
    one = StoredConfig.read(Path("run"))
    wanted = [replace(one, config=with_values(one.config, {"env.seed": n})) for n in range(20)]
    parsed, load = [], yaml.safe_load
    monkeypatch.setattr(yaml, "safe_load", lambda text: parsed.append(text) or load(text))
    with ThreadPoolExecutor(3) as pool:
        folders = list(
            pool.map(lambda job: SweepFolder(Path("sweep"), None, False).add(job), wanted * 2)
        )
    assert [folder.path for folder in folders[:20]] == [folder.path for folder in folders[20:]]
    assert (len(jobs()), len(parsed)) == (20, 20)


def test_a_changed_file_of_hypotheses_is_another_job(train):
    line = "env=rps model=finite_class model.head=utility model.hypotheses=h.npy horizon=5"
    for seed in (0, 1):
        np.save("h.npy", np.random.default_rng(seed).normal(size=(2, 3, 1)))
        assert train(f"{line} out=sweep -m")[0] == 0
    assert len(jobs()) == 2


def test_a_report_joins_released_runs_to_new_ones_and_names_no_rate(train):
    write("votes.csv", "winner,loser\na,b\nb,a\n")
    for line in ("env=battles env.path=votes.csv", "env=rps"):
        shutil.rmtree("sweep", ignore_errors=True)
        train(f"{line} model=linear,mlp seed=0,1 horizon=5 out=sweep -m")
        for job in jobs():
            if config(job)["seed"]:
                as_released(job, rate={"linear": 0.01, "mlp": 0.003}[config(job)["model"]["name"]])
        (comparison,) = load_comparisons([Path("sweep")])
        found = {str(group.label): len(group.trials) for group in comparison.groups}
        assert found == {"linear": 2, "mlp": 2}


def test_a_released_sweep_over_rates_keeps_the_default_among_them(train):
    train("model=mlp trainer.learning_rate=0.003,0.1 horizon=5 out=sweep -m")
    for job in jobs():
        as_released(job, rate=0.003)
    (comparison,) = load_comparisons([Path("sweep")])
    labels = [str(group.label) for group in comparison.groups]
    assert labels == ["learning_rate=0.003", "learning_rate=0.1"]


@pytest.fixture
def without_extra(train, monkeypatch):
    """Runs a command where `text=auto` means hashed words."""
    prompts = [f"Write a poem on the rain, and take care over it {row}" for row in range(40)]
    pd.DataFrame({"prompt": prompts, "a": [1, 0] * 20, "b": 0.5}).to_csv("t.csv", index=False)

    def run(line, how=train):
        with monkeypatch.context() as patch:
            patch.setattr(embedders, "find_spec", lambda _: None)
            return how(line)

    return run


def embedder(folder):
    (feature,) = storage.load(Path(folder, "policy.npz"))["encoder"]["features"]
    return feature["fields"]["embedder"]


def test_a_sweep_keeps_its_first_embedder_and_a_report_tells_two_apart(train, without_extra):
    without_extra(f"{TEXTS} out=sweep -m")
    train(f"{TEXTS} env.text=hashed seed=1 out=sweep -m")
    assert train(f"{TEXTS} seed=0,1,2 out=sweep -m")[1].count("Already finished") == 2
    assert [(config(job)["env"]["text"], embedder(job)) for job in jobs()] == [("hashed",) * 2] * 3
    train(f"{TEXTS} out=run")
    revision = embedder("run").split(":")[1]
    assert (config("run")["env"]["text"], len(revision)) == (f"{DEFAULT_MODEL}@{revision}", 40)
    left_to_auto = [job for job in jobs() if config(job)["seed"] != 1]
    for released in ([], ["run"], left_to_auto):
        for folder in released:
            as_released(folder)
        titles = [one.title for one in load_comparisons([Path()])]
        assert ["hashed" in title for title in titles] == [True, False]
        assert revision in titles[1]


@pytest.mark.parametrize("released", [False, True])
def test_a_resumed_run_keeps_its_embedder(train, stopped, without_extra, released):
    without_extra(f"{TEXTS} out=run", stopped)
    if released:
        as_released("run")
        path = Path("run/checkpoints/seed-0.npz")
        storage.save(path, storage.load(path) | {"embedder": "hashed"})
    other = f"{TEXTS} env.text={DEFAULT_MODEL} out=run resume=true"
    assert "env.text=hashed, not" in train(other)[1]
    stopped(f"{TEXTS} env.text=auto out=run resume=true")
    assert train("out=run resume=true")[0] == 0
    assert embedder("run") == config("run")["env"]["text"] == "hashed"


def test_a_models_folder_counts_by_its_contents(train):
    unpack("format-2-pretrained", "encoder", "table")
    line = "env=scores env.path=table.csv env.arms=[a,b] env.context=[prompt] horizon=5 out=sweep"
    line += " env.text=auto model=pretrained model.frozen=true model.length=16 model.source="
    warnings.simplefilter("ignore")  # the tiny model knows few words
    assert train(line + "encoder -m")[0] == 0
    assert "encoder@sha256" in config(jobs()[0])["model"]["source"]
    Path("encoder").rename("moved")
    assert "Already finished" in train(line + "moved -m")[1]
    with Path("moved/config.json").open("a") as file:
        file.write("\n")
    assert "Already finished" not in train(line + "moved -m")[1]
    assert len(jobs()) == 2
