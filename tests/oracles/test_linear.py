"""The models that are linear in their weights, against scikit-learn, scipy and closed forms."""

import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from dbtorch import DbtorchError, make_learner
from dbtorch.core.actions import Arms, Ball, Problem
from dbtorch.core.duels import Duels, Rounds
from dbtorch.oracles.base import head_of
from dbtorch.oracles.laplace import layer, newton
from dbtorch.oracles.laplace.curvature import BlockCurvature
from tests.oracles.building import build, fit

HEADS = ("pairwise", "utility", "embedding")


def fitted(duels, head, **model):
    actions = Ball(4) if head == "embedding" else Arms(4)
    problem = Problem(actions, duels.contexts.shape[1])
    return fit(build({"name": "linear"} | model, problem, head), duels)


def simulated(head, size=600, dim=2, seed=0):
    """Duels from a random affine truth, and each duel's coefficients on the head's outputs."""
    rng = np.random.default_rng(seed)
    contexts = rng.normal(size=(size, dim))
    if head == "embedding":
        first, second = rng.normal(size=(2, size, 4)) / 2
        coefficients = first - second
    else:
        first = rng.integers(4, size=size)
        second = (first + rng.integers(1, 4, size=size)) % 4
        coefficients = np.eye(4)[first] - np.eye(4)[second]
    if head == "pairwise":
        i, j = np.triu_indices(4, 1)
        coefficients = (coefficients[:, i] * coefficients[:, j] != 0) * coefficients[:, i]
    weights = rng.normal(size=(dim + 1, coefficients.shape[1])) / 2
    logits = np.vecdot(contexts @ weights[1:] + weights[0], coefficients)
    return Duels(contexts, first, second, 1.0 * (rng.random(size) < expit(logits))), coefficients


def design(oracle, duels, coefficients):
    scaled = oracle.inputs.contexts(duels.contexts)
    features = np.column_stack([np.ones(len(duels)), scaled])
    coefficients = coefficients / oracle.inputs.output_scale
    return (coefficients[:, :, None] * features[:, None]).reshape(len(duels), -1)


@pytest.fixture
def converged(monkeypatch):
    monkeypatch.setattr(layer, "TOLERANCE", 1e-10)


@pytest.mark.usefixtures("converged")
@pytest.mark.parametrize("layout", ["full", "by_output", "rows", "diagonal"])
@pytest.mark.parametrize("head", HEADS)
def test_logistic_fit_and_posterior(monkeypatch, head, layout):
    if layout == "rows":
        monkeypatch.setattr(newton.LayerProblem, "_has_few_rows", True)
        layout = "by_output"
    monkeypatch.setattr(newton, "BLOCK_ROWS", 256)
    monkeypatch.setattr(newton, "MAX_CACHED_FEATURES", 1000)
    if layout != "full":
        monkeypatch.setattr(newton, "layout_for", lambda *_: layout)
    duels, coefficients = simulated(head)
    oracle = fitted(duels, head, l2=2.0)
    X = design(oracle, duels, coefficients)
    expected = LogisticRegression(C=0.5, fit_intercept=False, tol=1e-10).fit(X, duels.outcome)
    logits = np.vecdot(oracle.predict(Rounds(duels.contexts)), coefficients)
    np.testing.assert_allclose(logits, expected.decision_function(X), atol=1e-3)

    hessian = X.T @ ((expit(logits) * expit(-logits))[:, None] * X) + 2 * np.eye(X.shape[1])
    block = np.arange(len(hessian)) // {"full": len(hessian), "by_output": 3, "diagonal": 1}[layout]
    covariance = np.linalg.inv(hessian * (block[:, None] == block)) * float(
        oracle.posterior.dispersion
    )
    variances = np.einsum(
        "bi,bij,bj->b", coefficients, oracle.covariance(Rounds(duels.contexts)), coefficients
    )
    np.testing.assert_allclose(variances, np.vecdot(X @ covariance, X), rtol=0.08)
    draws = np.vecdot(oracle.draws(Rounds(duels.contexts[:5]), 4000, 0.5), coefficients[:5, None])
    np.testing.assert_allclose(draws.mean(1), logits[:5], atol=1e-9)
    np.testing.assert_allclose(draws.var(1), variances[:5] / 4, rtol=0.1)


@pytest.mark.usefixtures("converged")
@pytest.mark.parametrize("head", HEADS)
def test_square_loss_is_the_papers(head):
    duels, coefficients = simulated(head)
    oracle = fitted(duels, head, loss="square", l2=0.7)
    X = design(oracle, duels, coefficients)
    expected = minimize(
        lambda w: ((np.tanh(X @ w / 2) - (2 * duels.outcome - 1)) ** 2).sum() + 0.7 * w @ w,
        np.zeros(X.shape[1]),
    )
    np.testing.assert_allclose(oracle.posterior.W.flatten(), expected.x, atol=1e-3)


@pytest.mark.usefixtures("converged")
@pytest.mark.parametrize("loss", ["square", "logistic"])
def test_a_tie_is_half_a_win_on_either_side(loss):
    # Arm 0 wins twice, ties twice and never loses, so it scores 3/4.
    first, outcome = np.array([0, 1, 0, 1]), np.array([1, 0, 0.5, 0.5])
    duels = Duels(np.empty((4, 0)), first, 1 - first, outcome)
    oracle = fitted(duels, "pairwise", name="tabular", l2=1e-6, loss=loss)
    matrices = head_of(oracle).matrices(oracle.predict(Rounds(np.empty((1, 0)))))
    assert matrices[0, 0, 1] == pytest.approx(0.5, abs=1e-4)
    assert oracle.metrics()["oracle_loss"] == pytest.approx(1 / 16, abs=1e-6)


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize(("offset", "tolerance"), [(0, 1e-6), (1e9, 0.02)])
def test_units_change_no_prediction(head, offset, tolerance):
    duels, _ = simulated(head)
    stretch = np.array([1e4, 1, 1e-3, 7]) if head == "embedding" else 1
    contexts = duels.contexts * [1e6, 1e-6] + [offset, 0]
    rescaled = Duels(contexts, duels.first * stretch, duels.second * stretch, duels.outcome)
    np.testing.assert_allclose(
        fitted(rescaled, head).predict(Rounds(contexts)) * stretch,
        fitted(duels, head).predict(Rounds(duels.contexts)),
        atol=tolerance,
    )


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("optimizer", ["online", "lbfgs", "adam", "sgd"])
def test_other_optimisers_come_close_to_newton(head, optimizer):
    duels, _ = simulated(head, size=3000)
    loss = fitted(duels, head, optimizer=optimizer).metrics()["oracle_loss"]
    assert loss == pytest.approx(fitted(duels, head).metrics()["oracle_loss"], abs=0.006)
    assert loss < 0.235


def test_the_estimated_error_is_the_real_one():
    estimated, real = [], []
    for seed in range(12):
        duels, coefficients = simulated("utility", size=40_000, seed=seed)
        truth = fitted(duels, "utility").predict(Rounds(duels.contexts[:1000]))
        oracle = fitted(duels[:1000], "utility")
        logits = np.vecdot(truth, coefficients[:1000])
        errors = (
            np.vecdot(oracle.predict(Rounds(duels.contexts[:1000])), coefficients[:1000]) - logits
        )
        real.append((expit(logits) * expit(-logits) * errors**2).sum())
        estimated.append(oracle.risk())
    assert np.mean(estimated) == pytest.approx(np.mean(real), rel=0.3)


def test_the_learned_prior_shrinks_useless_columns():
    duels, _ = simulated("utility", dim=0)
    duels.contexts = np.random.default_rng(1).normal(size=(len(duels), 30))
    first = oracle = fitted(duels, "utility")
    for _ in range(6):
        oracle = fit(oracle, duels)
    assert (
        oracle.predict(Rounds(duels.contexts)).std(0).mean()
        < 0.7 * first.predict(Rounds(duels.contexts)).std(0).mean()
    )


def test_tabular_refuses_continuous_contexts():
    with pytest.raises(DbtorchError, match="model=linear"):
        fitted(simulated("utility")[0], "utility", name="tabular")


@pytest.mark.parametrize("head", ["pairwise", "utility"])
def test_matrices_are_the_same_in_torch(head):
    duels, _ = simulated(head)
    oracle = fitted(duels, head)
    rounds = duels.rounds()
    expected = head_of(oracle).matrices(oracle.predict(rounds))
    np.testing.assert_allclose(oracle.matrices(rounds), expected, atol=1e-12)


def test_wide_contexts_fit_by_rows_as_they_do_by_blocks(monkeypatch):
    rng = np.random.default_rng(0)
    contexts, first = rng.normal(size=(150, 400)), rng.integers(3, size=150)
    # The last arm never plays, so it has no rows.
    duels = Duels(contexts, first, (first + 1) % 3, 1.0 * (contexts[:, 0] > 0))

    def posterior():
        learner = make_learner("thompson")
        learner.start(Problem(Arms(4), 400, "utility"), 1000, 0)
        learner.learn(duels)
        learner.refit()
        rounds = Rounds(contexts[:5] + 1)
        return learner.oracle.predict(rounds), learner.oracle.covariance(rounds)

    with monkeypatch.context() as patch:
        patch.setattr(newton, "BlockCurvature", None)
        by_rows = posterior()
    monkeypatch.setattr(newton, "LEAST_WIDE_FEATURES", 10**6)
    for ours, plain in zip(by_rows, posterior(), strict=True):
        np.testing.assert_allclose(ours, plain, atol=1e-8)


@pytest.mark.parametrize("size", [5, 193, 401])
def test_a_covariance_root_squares_to_numpys_inverse(size):
    rng = np.random.default_rng(size)
    rows, penalty = rng.normal(size=(2, 50, size)), rng.uniform(0.5, 2, (2, size))
    blocks = rows.swapaxes(1, 2) @ rows
    root = BlockCurvature(torch.tensor(blocks)).covariance_root(torch.tensor(penalty))
    expected = np.linalg.inv(blocks + penalty[:, None] * np.eye(size))
    np.testing.assert_allclose(root @ root.mT, expected, atol=1e-10)
