import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from dbtorch.stats.bradley_terry import differences, fit_utilities
from dbtorch.stats.newton import damped_step, logistic_mode


def test_a_step_is_halved_until_the_loss_falls_or_it_is_trusted():
    def loss(point):
        return float(point @ point)

    point, step = np.array([1.0]), np.array([12.0])
    assert damped_step(loss, point, step).tolist() == [-0.5]
    assert damped_step(loss, point, step, trusted=6).tolist() == [-5]


def test_the_mode_is_scikit_learns():
    rng = np.random.default_rng(0)
    design, weight = rng.normal(size=(60, 3)), rng.uniform(0.5, 2, 60)
    outcome = (design @ [2, -1, 0] > rng.logistic(size=60)).astype(float)
    expected = LogisticRegression(fit_intercept=False, tol=1e-10).fit(design, outcome, weight)
    found, _, _ = logistic_mode(design, outcome, weight, np.zeros(3))
    np.testing.assert_allclose(found, expected.coef_[0], atol=1e-4)


def test_three_wins_in_four_are_odds_of_three():
    points = np.array([[0.0, 3000], [1000, 0]])
    utilities = fit_utilities(points, points + points.T)
    assert differences(utilities)[0, 1] == pytest.approx(np.log(3), abs=1e-3)
