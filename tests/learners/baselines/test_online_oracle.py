import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from dbtorch import DbtorchError
from dbtorch.core.actions import Arms, Ball
from dbtorch.core.duels import Duels
from dbtorch.oracles.heads import HEADS
from dbtorch.oracles.online import OnlineRegressor, averaged_iterate

ARMS, FEATURES = 4, 3
ACTIONS = {"utility": Arms(ARMS), "pairwise": Arms(ARMS), "embedding": Ball(2)}
BOUND = {name: HEADS[name](actions) for name, actions in ACTIONS.items()}


def planted(head, count, seed=0):
    """Features, duels, each duel's flat design row, and the weights that answered them."""
    rng = np.random.default_rng(seed)
    features = rng.uniform(-1, 1, (count, FEATURES))
    if head == "embedding":
        first, second = rng.uniform(-1, 1, (2, count, 2))
        signs = first - second
    else:
        first, second = rng.integers(ARMS, size=(2, count))
        signs = np.eye(ARMS)[first] - np.eye(ARMS)[second]
    if head == "pairwise":
        i, j = np.triu_indices(ARMS, 1)
        signs = signs[:, i] * (signs[:, i] * signs[:, j] < 0)
    design = np.einsum("no,nf->nof", signs, features).reshape(count, -1)
    truth = 0.7 * rng.normal(size=design.shape[1])
    outcome = 1.0 * (rng.random(count) < expit(design @ truth))
    return features, Duels(features, first, second, outcome), design, truth


@pytest.mark.parametrize("head", BOUND)
def test_steps_and_average_match_plain_gauss_newton(head):
    features, duels, design, _ = planted(head, 200)
    duels.outcome[::7] = 0.5
    weights, curvature, iterates = np.zeros(design.shape[1]), 2 * np.eye(design.shape[1]), []
    for z, outcome in zip(design, duels.outcome, strict=True):
        p = expit(z @ weights)
        slope = p * (1 - p) * z
        curvature += 4 * np.outer(slope, slope)
        weights = weights - np.linalg.solve(curvature, 4 * (p - outcome) * slope)
        iterates.append(weights)
    regressor = OnlineRegressor(BOUND[head], FEATURES, ridge=2.0)
    regressor.learn(features[:70], duels[:70])
    regressor.learn(features[70:], duels[70:])
    np.testing.assert_allclose(regressor.weights.ravel(), weights, atol=1e-9)
    np.testing.assert_allclose(regressor.average().ravel(), np.mean(iterates, 0), atol=1e-9)


def test_logistic_steps_stay_near_the_maximum_likelihood_estimate():
    features, duels, design, _ = planted("utility", 3000)
    regressor = OnlineRegressor(BOUND["utility"], FEATURES, loss="logistic")
    regressor.learn(features, duels)
    exact = LogisticRegression(C=1.0, fit_intercept=False).fit(design, duels.outcome).coef_[0]
    # The estimate's own error, in the same units, has a mean of one for each free weight.
    chances, gap = expit(design @ exact), regressor.weights.ravel() - exact
    assert (chances * (1 - chances)) @ (design @ gap) ** 2 < 1


@pytest.mark.parametrize("head", BOUND)
def test_averaged_iterate_finds_the_truth_in_any_units(head):
    features, duels, design, truth = planted(head, 20_000)
    weights = averaged_iterate(features, duels, BOUND[head])
    assert np.mean((expit(design @ weights.ravel()) - expit(design @ truth)) ** 2) < 1e-3
    units = np.array([1e-4, 1, 1e5])
    rescaled = averaged_iterate(features * units, duels, BOUND[head])
    np.testing.assert_allclose(rescaled * units, weights, atol=1e-8)


def test_no_duels_predict_zero():
    features, duels, _, _ = planted("pairwise", 5)
    np.testing.assert_array_equal(averaged_iterate(features[:0], duels[:0], BOUND["pairwise"]), 0)


def test_a_model_too_large_is_refused():
    with pytest.raises(DbtorchError, match="shorter context"):
        OnlineRegressor(HEADS["utility"](Arms(100)), 385)
