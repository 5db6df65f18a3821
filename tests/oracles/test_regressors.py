"""scikit-learn regressors as oracles."""

import io
import zipfile

import numpy as np
import pytest
import skops.io
from lightgbm import LGBMRegressor
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    BaggingRegressor,
    ExtraTreesRegressor,
    HistGradientBoostingRegressor,
    VotingRegressor,
)
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, SplineTransformer, StandardScaler
from xgboost import XGBRegressor

import dbtorch
from dbtorch import DbtorchError, DbtorchWarning, storage
from dbtorch.core.actions import Arms, Ball, Problem
from dbtorch.core.duels import Duels
from dbtorch.oracles.base import head_of
from tests.oracles.building import build, fit
from tests.oracles.test_linear import simulated


@pytest.mark.parametrize("head", ["utility", "embedding", "pairwise"])
def test_a_linear_regressor_reaches_least_squares_on_the_duels(head):
    duels, coefficients = simulated(head, size=6000)
    problem = Problem(Ball(4) if head == "embedding" else Arms(4), 2)
    oracle = build({"name": "sklearn", "estimator": LinearRegression, "sweeps": 10}, problem, head)
    outputs = fit(fit(oracle, duels), duels).predict(duels.rounds())
    logits = head_of(oracle).duel_logits(outputs, duels.first, duels.second)
    features = np.column_stack([duels.contexts, np.ones(len(duels))])
    X = (coefficients[:, :, None] * features[:, None]).reshape(len(duels), -1)
    expected = X @ np.linalg.lstsq(X, 2 * duels.outcome - 1)[0]
    margins = np.tanh(logits / 2) if head == "pairwise" else logits / 2
    assert np.abs(margins - expected).mean() < 0.025


@pytest.mark.parametrize("learner", ["double_monster", "thompson"])
@pytest.mark.parametrize(
    "estimator",
    [
        HistGradientBoostingRegressor(max_iter=15, learning_rate=0.3),
        ExtraTreesRegressor(5),
        XGBRegressor(n_estimators=10, n_jobs=1),
        LGBMRegressor(n_estimators=15, learning_rate=0.3, n_jobs=1, verbose=-1),
        make_pipeline(StandardScaler(), Ridge()),
        KNeighborsRegressor(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_it_learns_and_its_policy_holds_no_pickle(tmp_path, monkeypatch, estimator, learner):
    contexts = np.random.default_rng(0).normal(size=(500, 2))
    labels = np.digitize(contexts[:, 0], [-0.5, 0.5])
    env = dbtorch.make_env("labels", inputs=contexts, labels=labels)
    result = dbtorch.run(env, dbtorch.make_learner(learner, model=estimator))
    assert result.metrics["held_out_score"] > 0.7
    result.policy.save(tmp_path)
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.delattr(f"pickle.{name}")
    found, expected = (
        p.predict_many(contexts) for p in (dbtorch.load_policy(tmp_path), result.policy)
    )
    np.testing.assert_array_equal(found.logits, expected.logits)
    np.testing.assert_array_equal(found.logit_sd, expected.logit_sd)
    saved = storage.load(tmp_path / "policy.npz")["learned"]["fitted_oracle"]["regressors"][0]
    assert "schema.json" in zipfile.ZipFile(io.BytesIO(saved)).namelist()


def test_a_cycle_is_learned():
    learner = dbtorch.make_learner("double_monster", model=ExtraTreesRegressor(2))
    play = dbtorch.run("rps_skewed", learner, 4000).policy.recommend()
    np.testing.assert_allclose(list(play.values()), np.array([2, 1, 4]) / 7, atol=0.08)


class Mean(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.weights_ = np.linalg.lstsq(X, y)[0]
        return self

    def predict(self, X):
        return X @ self.weights_


def test_a_users_regressor_must_be_passed_again(tmp_path):
    policy = dbtorch.run("base20", dbtorch.make_learner("thompson", model=Mean()), 70).policy
    policy.save(tmp_path)
    with pytest.raises(DbtorchError, match="net="):
        dbtorch.load_policy(tmp_path)
    assert dbtorch.load_policy(tmp_path, net=Mean()).recommend() == policy.recommend()


def test_a_file_that_names_a_function_is_refused(tmp_path):
    dbtorch.run("rps", dbtorch.make_learner("thompson", model=Ridge()), 40).policy.save(tmp_path)
    state = storage.load(tmp_path / "policy.npz")
    planted = skops.io.dumps(make_pipeline(FunctionTransformer(print), Ridge()))
    state["learned"]["fitted_oracle"]["regressors"][0] = np.frombuffer(planted, np.uint8)
    storage.save(tmp_path / "policy.npz", state)
    with pytest.raises(DbtorchError, match="builtins.print"):
        dbtorch.load_policy(tmp_path)


def test_a_study_with_trees_reopens(tmp_path):
    study = dbtorch.Study.create(tmp_path / "s.db", ["a", "b"], model=ExtraTreesRegressor(3))
    for duel in study.ask_many([[size] for size in range(60)]):
        study.tell(duel.id, "a" if 20 <= duel.context[0] < 40 else "b")
    study.refit()
    served = dbtorch.Study.open(tmp_path / "s.db").recommend_many([[5], [30], [55]])
    assert [play["a"] for play in served] == [0, 1, 0]


@pytest.mark.parametrize(
    ("estimator", "message"),
    [(LogisticRegression(), "classifier"), (Ridge(alpha=-1), "alpha"), ("sklearn", "needs a regr")],
)
def test_what_is_no_regressor_is_refused(estimator, message):
    with pytest.raises(DbtorchError, match=message):
        build(estimator, Problem(Arms(2)))


def test_too_few_duels_for_the_regressor_only_delay_it():
    learner = dbtorch.make_learner(
        "double_monster", model=KNeighborsRegressor(20), schedule="paper"
    )
    with pytest.warns(DbtorchWarning, match="n_neighbors"):
        dbtorch.run("base20", learner, 200)
    assert learner.oracle.is_fitted


def test_contexts_that_come_in_a_cycle_leave_the_fit_stable():
    rows = np.arange(400)
    contexts = np.array([[1.0, 20], [-1, 25], [2, 35], [-2, 30]])[rows % 4]
    duels = Duels(contexts, rows % 3, (rows + 1) % 3, 1.0 * (rows % 5 > 1))
    oracle = build(Ridge(), Problem(Arms(3), 2))
    for size in range(12, 400, 12):
        oracle = fit(oracle, duels[:size])
    assert np.ptp(oracle.predict(duels.rounds()), axis=1).max() < 0.5


WRAPPED = {
    "search": GridSearchCV(Ridge(), {"alpha": [1.0]}, cv=2),
    "target": TransformedTargetRegressor(Ridge()),
    "voting": VotingRegressor([("a", Ridge()), ("b", Ridge())]),
    "bagging": BaggingRegressor(Ridge(), 2, bootstrap=False),
    "nested": make_pipeline("passthrough", make_pipeline(TransformedTargetRegressor(Ridge()))),
}


@pytest.mark.parametrize("head", ["utility", "embedding", "pairwise"])
@pytest.mark.parametrize("name", WRAPPED)
def test_a_wrapped_linear_regressor_predicts_what_the_plain_one_does(name, head):
    duels, problem = simulated(head)[0], Problem(Ball(4) if head == "embedding" else Arms(4), 2)
    plain, wrapped = (fit(build(one, problem, head), duels) for one in (Ridge(), WRAPPED[name]))
    found, expected = (oracle.predict(duels.rounds()) for oracle in (wrapped, plain))
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("estimator", "is_additive"),
    [
        (KernelRidge(), True),
        (HistGradientBoostingRegressor(max_depth=1), True),
        (XGBRegressor(booster="gblinear", n_jobs=1), True),
        (GridSearchCV(make_pipeline(SplineTransformer(), Ridge()), {}, cv=2), True),
        (KernelRidge(kernel="rbf"), False),
        (HistGradientBoostingRegressor(max_iter=10), False),
        (LGBMRegressor(n_estimators=10, n_jobs=1, verbose=-1), False),
        (ExtraTreesRegressor(3, max_features=1), False),
        (KNeighborsRegressor(), False),
    ],
    ids=lambda value: type(value).__name__,
)
@pytest.mark.parametrize("width", [1, 60])
def test_only_a_regressor_that_adds_up_its_inputs_gets_products(estimator, is_additive, width):
    assert build(estimator, Problem(Arms(3), width)).is_additive is is_additive
