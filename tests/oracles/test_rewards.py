"""The reward head, with every model class and every learner."""

import numpy as np
import pytest
import torch
from scipy.special import expit
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LogisticRegression
from torch import nn

import dbtorch
from dbtorch.core.duels import Rounds
from dbtorch.envs import Candidates, Environment, Problem, Scores, Utilities
from dbtorch.oracles.laplace import layer
from tests.oracles.building import build, fit


def near(contexts, actions):
    """The best action is the one nearest to the context's mean."""
    return -4 * (actions[..., 0] - contexts.mean(axis=tuple(range(1, contexts.ndim)))) ** 2


class Nearest(Environment):
    def __init__(self, shape=(1,), truth=Utilities):
        self.shape, self.truth = shape, truth
        self.problem = Problem(Candidates(1, 4), head="reward", contexts=np.zeros((1, *shape)))

    def draw(self, start, count, rng):
        numbers = rng.integers(-2, 3, (count, 5)) / 2
        contexts = np.multiply.outer(numbers[:, 0], np.ones(self.shape))
        candidates = numbers[:, 1:, None]
        rewards = np.stack([near(contexts, actions) for actions in candidates.swapaxes(0, 1)], 1)
        return Rounds(contexts, candidates), self.truth(rewards)


class Net(nn.Module):
    def __init__(self, in_features, action_features):
        super().__init__()
        self.hidden, self.out = nn.Linear(in_features + action_features, 16), nn.Linear(16, 1)

    def forward(self, contexts, actions):
        return self.out(self.hidden(torch.cat([contexts, actions], 1)).relu()).squeeze(1)


class Bounded(Net):
    def forward(self, contexts, actions):
        return super().forward(contexts, actions).clamp(-20, 20)


MODELS = {
    **{name: name for name in ("tabular", "quadratic", "kernel", "mlp", "resnet")},
    **{name: name for name in ("cnn", "transformer")},
    "online": {"name": "quadratic", "optimizer": "online"},
    "adam": {"name": "quadratic", "optimizer": "adam"},
    "finite_class": {"name": "finite_class", "hypotheses": [lambda c, x: x[:, 0], near]},
    "sklearn": ExtraTreesRegressor(5),
    "own": Net,
    "own_ensemble": Bounded,
}


@pytest.mark.parametrize("name", MODELS)
def test_every_model_learns_a_reward_that_is_nonlinear_in_both(name):
    env = Nearest((4, 4) if name == "cnn" else (1,))
    schedule = {"name": "practical", "min_epoch": 150}
    learner = dbtorch.make_learner("thompson", model=MODELS[name], schedule=schedule)
    policy = dbtorch.run(env, learner, 460).policy
    rounds, truth = env.draw(0, 500, np.random.default_rng(1))
    served = np.vecdot(policy.recommend_many(rounds.contexts, rounds.candidates), truth.values)
    assert np.mean(truth.values.max(1) - served) < 0.25  # a linear reward loses over 1


@pytest.mark.parametrize("truth", [Utilities, Scores])
@pytest.mark.parametrize(
    "name", ["double_monster", "double_monster_inf", "thompson", "optimistic", "epsilon_greedy"]
)
def test_every_learner_plays_it(name, truth):
    env, learner = Nearest(truth=truth), dbtorch.make_learner(name, model="quadratic")
    dbtorch.testing.check_env(env)
    dbtorch.testing.check_learner(learner, env)
    result = dbtorch.run(env, learner, 1000)
    assert result.regret < 0.4 * result.uniform_regret


def test_the_fit_and_posterior_are_logistic_regressions(monkeypatch):
    monkeypatch.setattr(layer, "TOLERANCE", 1e-10)
    env, rng = dbtorch.make_env("cosine", dim=2, candidates=2), np.random.default_rng(0)
    rounds, truth = env.draw(0, 400, rng)
    first, second = np.zeros(400, int), np.ones(400, int)
    duels = rounds.duels(
        first, second, truth.outcomes(np.arange(400), first, second, rng.random(400))
    )
    oracle = fit(build({"name": "quadratic", "l2": 2.0}, env.problem, "reward"), duels)
    x, y = oracle.inputs.actions(rounds.candidates).transpose(2, 0, 1)
    X = -np.diff(np.stack([x, y, x**2 / 2**0.5, y**2 / 2**0.5, x * y], 2), axis=1)[:, 0]
    logits = (
        LogisticRegression(C=0.5, fit_intercept=False, tol=1e-10)
        .fit(X, duels.outcome)
        .decision_function(X)
    )
    np.testing.assert_allclose(oracle.predict(rounds) @ [1, -1], logits, atol=1e-3)
    hessian = X.T @ ((expit(logits) * expit(-logits))[:, None] * X) + 2 * np.eye(5)
    expected = np.vecdot(X @ np.linalg.inv(hessian), X) * float(oracle.posterior.dispersion)
    np.testing.assert_allclose(oracle.covariance(rounds) @ [1, -1] @ [1, -1], expected, rtol=0.05)


def test_a_linear_reward_is_the_embedding():
    learners = ({"name": "linear", "head": head} for head in ("reward", "embedding"))
    runs = [
        dbtorch.run("candidates", dbtorch.make_learner("thompson", model=m), 99) for m in learners
    ]
    assert runs[0].regret == runs[1].regret


@pytest.mark.parametrize(
    ("name", "reward"), [("square", lambda z: 10 * z**2), ("cosine", lambda z: np.cos(3 * z))]
)
def test_the_benchmarks_regret_is_the_reward_lost(name, reward):
    env = dbtorch.make_env(name, seed=3)
    rewards = reward(np.random.default_rng(1).uniform(-1, 1, (100_000, 5, 5)) @ env.theta)
    expected = np.mean(rewards.max(1) - rewards.mean(1))
    assert dbtorch.run(env, "uniform", 50_000).regret / 50_000 == pytest.approx(expected, rel=0.02)


def test_a_study_with_a_reward(tmp_path):
    study = dbtorch.Study.create(tmp_path / "s.db", model={"name": "quadratic", "head": "reward"})
    offers = {"low": [-1.0], "middle": [0.1], "high": [1.0]}
    for duel in study.ask_many(candidates=[offers] * 60):
        study.tell(duel.id, min(duel.first, duel.second, key=lambda name: abs(offers[name][0])))
    assert study.recommend(candidates=offers | {"far": [3.0]})["middle"] == 1
