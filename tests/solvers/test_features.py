"""Double-Monster-Inf's program, on candidates, the ball and the box."""

import itertools

import numpy as np
import pytest

from dbtorch import DbtorchError
from dbtorch.core.actions import Ball, Box
from dbtorch.solvers import ball, box, candidates
from dbtorch.solvers.backends import CvxpySolver, FastSolver

GAMMAS = np.logspace(-2, 4, 7)


def objective_and_certificate(X, p, theta, gamma, ridge):
    """From the definition, with the whole d x d matrix."""
    assert p.min() >= 0
    assert p.sum() == pytest.approx(1)
    Z, means = X[:, None] - X[None], (X[:, None] + X[None]) @ theta / 2
    H = np.einsum("ij,ija,ijb->ab", p, Z, Z) + ridge * np.eye(len(theta))
    f = gamma * (means - means.max()) + np.vecdot(Z @ np.linalg.inv(H), Z)
    return (p * means).sum() + np.linalg.slogdet(H)[1] / gamma, f.max() - (p * f).sum()


def sampled_objective(pairs, theta, gamma, ridge):
    a, b = pairs.sample(np.random.default_rng(0))
    H = (a - b).T @ (a - b) / len(a) + ridge * np.eye(len(theta))
    return pairs.mean()[0] @ theta + np.linalg.slogdet(H)[1] / gamma


@pytest.mark.parametrize("case", ["plain", "zero", "duplicates", "large", "tiny", "offset", "same"])
@pytest.mark.parametrize(("K", "d"), [(1, 3), (2, 1), (7, 1), (20, 5), (50, 8), (6, 40)])
def test_candidates_meet_their_certificate(K, d, case):
    rng = np.random.default_rng([K, d])
    X, theta = rng.normal(size=(2, K, d)), rng.normal(size=(2, d)) * (case != "zero")
    if case in ("duplicates", "same"):
        X[:, K // 2 if case == "duplicates" else 0 :] = X[:, :1]
    scale = {"large": 1e5, "tiny": 1e-5}.get(case, 1)
    X, theta = X * scale + 1e3 * (case == "offset"), theta / scale
    for gamma, ridge in itertools.product(GAMMAS, (0, 0.05 * scale**2)):
        tables, _ = candidates.solve(X, theta, gamma, ridge)
        for points, p, direction in zip(X, tables, theta, strict=True):
            radius = np.linalg.norm(points - points.mean(0), axis=1).max()
            floored = max(ridge, 1e-6 * radius**2, 1e-100)
            _, gap = objective_and_certificate(points, p, direction, gamma, floored)
            assert gap <= 0.05 * min(d, K - 1) + 1e-4
            np.testing.assert_array_equal(p, p.T)


@pytest.mark.parametrize("gamma", [1, 10, 100])
def test_candidates_agree_with_cvxpy(gamma):
    rng = np.random.default_rng(1)
    X, theta, solver = rng.normal(size=(1, 8, 3)), rng.normal(size=(1, 3)), CvxpySolver()
    values = [
        objective_and_certificate(X[0], p[0], theta[0], gamma, 0.01)[0]
        for p in (s.solve_candidates(X, theta, gamma, 0.01) for s in (FastSolver(), solver))
    ]
    assert "solver_fallbacks" not in solver.record
    assert values[0] == pytest.approx(values[1], abs=0.15 / gamma)


def test_unavailable_candidates_are_removed_before_solving():
    rng = np.random.default_rng(2)
    X, theta = rng.normal(size=(9, 6, 2)), rng.normal(size=(9, 2))
    available = (rng.random((9, 6)) < 0.5) | (np.arange(6) == 4)
    tables, _ = candidates.solve(X, theta, 10, 0.01, available)
    for points, p, direction, mask in zip(X, tables, theta, available, strict=True):
        kept = p[np.ix_(mask, mask)]
        assert objective_and_certificate(points[mask], kept, direction, 10, 0.01)[1] <= 0.1


@pytest.mark.parametrize(("ridge", "expected"), [(0, 0.82154), (0.05, 0.84049)])
def test_the_disc_reaches_its_known_optimum(ridge, expected):
    pairs, _ = ball.solve(Ball(2), np.array([[1.0, 0]]), 30, ridge)
    x, alpha = pairs.x[0], pairs.alpha[0]
    determinant = (4 * x + ridge) * (4 * (1 - x) * (1 - alpha**2) + ridge)
    assert pairs.mean()[0, 0] + np.log(determinant) / 30 == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("d", [2, 3, 15])
@pytest.mark.parametrize("ridge", [1e-6, 0.05, 10])
@pytest.mark.parametrize("norm", [0, 1])
def test_no_pair_of_the_ball_improves_on_the_solution(d, ridge, norm):
    # By symmetry the best pair lies in a plane through theta, so a fine circle stands for all.
    angles = np.linspace(0, 2 * np.pi, 400, endpoint=False)
    circle = np.stack([np.cos(angles), np.sin(angles)], 1)
    for gamma in GAMMAS:
        pairs, _ = ball.solve(Ball(d), norm * np.eye(1, d), gamma, ridge)
        x, alpha = pairs.x[0], pairs.alpha[0]
        variances = np.array([4 * x, 4 * (1 - x) * (1 - alpha**2) / (d - 1)])
        leverage = ((circle[:, None] - circle) ** 2 / (variances + ridge)).sum(2)
        f = gamma * norm * (circle[:, None, 0] + circle[:, 0]) / 2 + leverage
        mean = gamma * norm * pairs.mean()[0, 0] + variances / (variances + ridge) @ [1, d - 1]
        assert f.max() - mean < 1e-5


@pytest.mark.parametrize("ridge", [1e-6, 0.3])
@pytest.mark.parametrize("gamma", GAMMAS)
def test_no_pair_of_corners_improves_on_the_box_solution(gamma, ridge):
    theta = np.array([0.7, -0.05, 0])
    pairs, _ = box.solve(Box(3), theta[None], gamma, ridge)
    corners = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
    opposed = corners[:, None] != corners
    agreeing = (corners[:, None] == pairs.sign[0]) * (1 - pairs.x[0])
    p = np.where(opposed, pairs.x[0] / 2, agreeing).prod(2)
    assert objective_and_certificate(corners, p, theta, gamma, ridge)[1] < 1e-6


@pytest.mark.parametrize(
    "actions",
    [Ball(1, 2.0), Ball(2), Ball(3, 0.5, [1, 2, 3]), Box(2), Box(3, [0, -1, 5], [1, 3, 5.5])],
    ids=["interval", "disc", "moved_ball", "square", "moved_box"],
)
def test_closed_forms_match_cvxpy_on_a_grid(actions):
    theta, gamma, ridge = np.array([0.6, -0.8, 0.3])[: actions.dim], 12, 0.02
    exact = FastSolver().solve_points(actions, np.tile(theta, (200_000, 1)), gamma, ridge)
    grid = CvxpySolver().solve_points(actions, theta[None], gamma, ridge)
    p = grid.indices.table()[0]
    expected, _ = objective_and_certificate(grid.points[0], p, theta, gamma, ridge)
    # A grid can only lose, and on a box it loses nothing.
    assert -0.003 < sampled_objective(exact, theta, gamma, ridge) - expected < 0.015


def test_cvxpy_refuses_a_large_ball():
    with pytest.raises(DbtorchError, match="solver=fast"):
        CvxpySolver().check(Ball(10))


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("actions", [Ball(3), Box(3)], ids=["ball", "box"])
def test_a_prediction_of_nan_fails_the_certificate(actions):
    with pytest.raises(DbtorchError, match="certificate"):
        FastSolver().solve_points(actions, np.full((1, 3), np.nan), 1, 0)
