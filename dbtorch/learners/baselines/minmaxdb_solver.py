"""MinMaxDB's solver: the equilibrium of a preference matrix, smoothed by a log barrier.

Its p is over single arms. Double-Monster's program, in `solvers.arms`, is over pairs.
"""

import numpy as np

from dbtorch.core import compiling
from dbtorch.errors import DbtorchError

# The certificate is max_i (gamma (M p)_i + 2 / p_i) / K. Its mean under p is 2 for every p.
PAPER_BOUND = 5.0
TARGET = 2.01
MAX_STEPS = 100


def smoothed_equilibria(matrices: np.ndarray, gamma: float, masks: np.ndarray) -> np.ndarray:
    """p with (M p)_i + 2 / (gamma p_i) <= 5 K / gamma: [B, K, K] and bool [B, K] -> [B, K].

    K counts the available arms. Of all such p, this is the one whose left sides are all equal.
    """
    plays, certificate = _solve_all(np.ascontiguousarray(matrices), float(gamma), masks.copy())
    if not certificate <= PAPER_BOUND:
        raise DbtorchError(
            f"MinMaxDB's solver reached {certificate:.3g} K / gamma, above the paper's "
            f"{PAPER_BOUND:g} K / gamma, at gamma = {gamma:.3g}. Use a smaller gamma."
        )
    return plays


@compiling.compiled()
def _solve_all(matrices: np.ndarray, gamma: float, masks: np.ndarray) -> tuple[np.ndarray, float]:
    plays, worst = np.zeros(masks.shape), 0.0
    for b in range(len(masks)):
        arms = np.flatnonzero(masks[b])
        scaled = np.empty((len(arms), len(arms)))
        for i, row in enumerate(arms):
            for j, column in enumerate(arms):
                scaled[i, j] = gamma / 2 * matrices[b, row, column]
        p, certificate = _solve(scaled)
        for i, arm in enumerate(arms):
            plays[b, arm] = p[i]
        worst = np.maximum(worst, certificate)
    return plays, worst


@compiling.compiled(error_model="numpy")
def _solve(a: np.ndarray) -> tuple[np.ndarray, float]:
    """Primal-dual Newton for p_i v_i = 1 with v = nu 1 - A p and sum(p) = 1; A = gamma M / 2."""
    count = len(a)
    p = np.full(count, 1 / count)
    gaps = (a @ p).max() - a @ p
    v = gaps + gaps.mean() + count
    sides = np.ones((count, 2))
    for steps in range(MAX_STEPS + 1):
        certificate = 2 * (a @ p + 1 / p).max() / count
        if not certificate > TARGET or steps == MAX_STEPS:
            break
        mu = max(1.0, 0.1 * (p * v).mean())
        system = -a
        for i in range(count):
            system[i, i] = v[i] / p[i]
            sides[i, 0] = mu / p[i] - v[i]
        solved = np.linalg.solve(system, sides)
        d_nu = solved[:, 0].sum() / solved[:, 1].sum()
        dp = solved[:, 0] - d_nu * solved[:, 1]
        dv = d_nu - a @ dp
        # As far as a full step, or 95% of the way to where p or v would reach zero.
        step = 0.95 / max(0.95, -(dp / p).min(), -(dv / v).min())
        p, v = p + step * dp, v + step * dv
    return p, certificate
