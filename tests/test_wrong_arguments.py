"""Whatever the public API is given, it returns a result or raises a `DbtorchError`."""

import inspect
import os
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dbtorch
from dbtorch import DbtorchError, Study
from dbtorch.envs import ENVS
from dbtorch.learners import LEARNERS
from dbtorch.oracles.models import MODELS
from dbtorch.oracles.training import Training

pytestmark = pytest.mark.filterwarnings("ignore")

WRONG = [
    *(None, True, 0, -1, 2, 0.5, float("nan"), float("inf"), 10**30, 1j),
    *("", " ", "a", "nonsense", "\ud83d", "a\0b", "x" * 5000, b"a", Path("nowhere")),
    *([], [None], ["a", "b"], ["a", "a"], [1, 2], [[1, 2], [3]], [[0.5, 0.5]], [{"a": 1}], ("a",)),
    *({}, {"a": None}, {"a": "b"}, {1: [1.0]}, {"name": "nonsense"}, {"name": None}, {"a", "b"}),
    *(np.array(3), np.array([]), np.array(["a", "b"]), np.ones((2, 2)), np.full((1, 2), np.nan)),
    *(pd.DataFrame(), pd.DataFrame({"a": [1, None]}), pd.Series(["a"]), object(), dict, print),
]
# Each pair of arguments gets this many pairs of wrong values, after each has had all of them alone.
PAIRS = int(os.environ.get("DBTORCH_FUZZ_PAIRS", 20))
VOTES = pd.DataFrame({"a": "x", "b": "y", "winner": ["x", "y", "tie"], "topic": list("ppq")})
SCORES = pd.DataFrame({"x": [1, 0, 2], "y": [0, 1, 1], "topic": list("ppq")})
FILES = {
    "scores": {"path": SCORES},
    "routing": {"path": SCORES},
    "battles": {"path": VOTES},
    "matrix": {"path": pd.DataFrame([[0.5, 0.7], [0.3, 0.5]])},
    "labels": {"inputs": np.eye(3), "labels": [0, 1, 0]},
    "choices": {"path": pd.DataFrame({"qid": 1, "size": [1, 2], "score": [0, 1]})},
}


def throw(call, valid, names=None):
    """Replace one or two of the arguments `valid` by wrong ones, in every call."""
    names, rng = list(names or inspect.signature(call).parameters), random.Random(0)
    changes = [{name: value} for name in names for value in WRONG]
    changes += [
        {rng.choice(names): rng.choice(WRONG) for _ in "12"} for _ in range(PAIRS * len(names))
    ]
    failures = {}
    for change in changes:
        try:
            call(**(valid() if callable(valid) else valid) | change)
        except DbtorchError:
            pass
        except Exception as error:
            failures.setdefault(
                f"{list(change)[:1]} {error!r:.50}", f"{change!r:.90}: {error!r:.150}"
            )
    assert changes
    assert not failures, "\n".join(failures.values())


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Any text is a model's name, and no hub should be asked about these.
    monkeypatch.setattr("dbtorch.data.text.embedders.find_spec", lambda _: None)
    monkeypatch.setattr("dbtorch.data.text.embedders.revision_of", lambda _: "")
    monkeypatch.setattr("dbtorch.data.text.sentences._load", refuse)


def refuse(*_):
    raise DbtorchError("No such model.")


def options_of(factory):
    return list(inspect.signature(factory).parameters)


def test_run():
    throw(dbtorch.run, {"env": "rps", "learner": "uniform", "horizon": 3})
    assert dbtorch.run({"name": "linear10", "arms": 2}, {"name": "thompson"}, 3).rounds[-1] == 3
    rock = dbtorch.run("rps", "uniform", 3, policies=lambda c: np.eye(3)[[0] * len(c)])
    assert rock.curves["policy_regret"][-1] == pytest.approx(0)


@pytest.mark.parametrize("name", ENVS.paths)
def test_make_env(name):
    def play(**options):
        dbtorch.run(dbtorch.make_env(**options), "uniform", 2)

    throw(play, {"name": name, **FILES.get(name, {})}, ["name", *options_of(ENVS.factory(name))])


@pytest.mark.parametrize("name", sorted(set(LEARNERS.paths) - {"double_monster_inf", "greedy"}))
def test_make_learner(name):
    def play(**options):
        dbtorch.run("rps", dbtorch.make_learner(**options), 2)

    throw(play, {"name": name}, ["name", *options_of(LEARNERS.factory(name))])


@pytest.mark.parametrize("name", sorted(set(MODELS.paths) - {"pretrained", "resnet", "quadratic"}))
def test_models(name):
    def play(**options):
        dbtorch.run(env, dbtorch.make_learner("thompson", model={"name": name, **options}), 1)

    env = dbtorch.make_env("linear10", arms=2, context_dim=16)
    throw(play, {}, options_of(MODELS.factory(name)))


def test_the_trainer():
    def play(**options):
        dbtorch.run("rps", dbtorch.make_learner("thompson", model="mlp", trainer=options), 1)

    throw(play, {}, [*Training().options(), "max_epochs", "devices", "max_time", "logger"])


def test_rank_and_the_solver():
    throw(dbtorch.rank, {"path": VOTES})
    throw(dbtorch.solvers.pair_distribution, {"M": np.zeros((1, 2, 2)), "gamma": 1})


@pytest.mark.parametrize(
    "env", ["linear10", "candidates", "inst1", "rps", "scores", "labels", "choices"]
)
def test_policies(env):
    options = {"labels": {"inputs": np.ones((3, 2), np.uint8)}, "scores": {"context": "topic"}}
    small = {"context_dim": 2} if env in ("linear10", "candidates", "inst1") else {}
    made = dbtorch.make_env(env, **FILES.get(env, small) | options.get(env, {}))
    policy = dbtorch.run(made, "thompson", 3).policy
    context = "p" if env == "scores" else [1, 0]
    offer = {"candidates": [1.0] * 5, "choices": {"size": 1}}.get(env)
    for method in (policy.recommend, policy.predict):
        throw(method, {"context": context, "candidates": offer and {"a": offer}})
    for method in (policy.recommend_many, policy.predict_many):
        throw(method, {"contexts": [context], "candidates": offer and [[offer]]})
    policy.save("saved")
    throw(dbtorch.load_policy, {"folder": "saved"})
    throw(policy.save, {})


def test_damaged_policies():
    policy = dbtorch.run("linear10", "thompson", 40).policy
    assert sum(policy.recommend([0] * 10, available=np.array(["1", "2"])).values()) == 1
    policy.save(".")
    sound, rng = Path("policy.npz").read_bytes(), random.Random(0)
    directory = sound.index(b"PK\x01\x02")
    places = [*range(directory, directory + 60), *(rng.randrange(len(sound)) for _ in range(200))]

    def load(place):
        Path("policy.npz").write_bytes(sound[:place] + b"\x63" + sound[place + 1 :])
        try:
            return dbtorch.load_policy(".").recommend([1] * 10)
        except DbtorchError as error:
            return str(error)

    results = [load(place) for place in places]
    assert all(one == policy.recommend([1] * 10) or "damaged" in one for one in results)
    assert sum("damaged" in one for one in results) > 150


def test_creating_and_opening_studies():
    numbers = iter(range(10**6))
    throw(Study.create, lambda: {"path": f"{next(numbers)}.db", "arms": ["a", "b"]})
    Study.create("s.db", ["a", "b"])
    throw(Study.open, {"path": "s.db"})


@pytest.mark.parametrize("arms", [["x", "y", "z"], None])
@pytest.mark.parametrize("context", [None, {"topic": "p"}])
def test_a_studys_methods(monkeypatch, arms, context):
    monkeypatch.setattr("dbtorch.study.store.database._DURABLE", ("PRAGMA synchronous = OFF",))
    study = Study.create("s.db", arms)
    one = {"context": context, "candidates": None if arms else {"x": [1.0], "y": [2.0]}}
    many = {"contexts": [context], "candidates": None if arms else [one["candidates"]]}
    duel = study.ask(**one)
    study.tell(duel.id, duel.first)
    for method in (study.ask, study.recommend, study.predict):
        throw(method, one)
    for method in (study.ask_many, study.recommend_many, study.predict_many):
        throw(method, many)
    throw(study.tell, {"id": duel.id, "winner": duel.first})
    throw(study.tell_many, {"answers": {duel.id: duel.first}})
    throw(study.evaluate, {"policy": "x", "against": "y"})
    throw(study.chance_of_best, {})
    throw(study.export, {})
    throw(study.retract, {"id": duel.id})
    throw(
        study.import_votes, {"source": VOTES}, ["source", "context", "winner", "outcomes", "join"]
    )
    throw(study.add_arms, {})
    throw(study.retire_arms, {})


@pytest.mark.parametrize("name", dbtorch.testing.__all__)
def test_the_checks(name):
    check = getattr(dbtorch.testing, name)
    first, *rest = options_of(check)
    throw(check, {}, [first])
    if rest:
        throw(check, {first: "uniform" if name == "check_learner" else "linear"}, ["env"])
