"""The von Neumann winner of a ranking: the arms in it, and their shares."""

import numpy as np

from dbtorch.solvers.arms import equilibrium, solve

# A preference smaller than this is rounding error, and the pair is even.
_EVEN = 1e-9
# gamma / K^2. At this value an arm's share times its losing margin is under 1e-9, so one of the
# two is plainly zero. The learners' `equilibrium` stops earlier, and can leave that open.
_SHARPNESS = 1e10
_FIRST_SHORTLIST = 32


def von_neumann_winner(matrix: np.ndarray) -> np.ndarray:
    """A distribution [K] that no arm beats on average, given skew-symmetric preferences [K, K].

    Arms outside the mixture get exactly 0. If several arms are unbeaten, they share equally.
    """
    matrix = np.where(np.abs(matrix) < _EVEN, 0, matrix)
    worst_results = matrix.min(1)
    if worst_results.max() >= 0:
        return equilibrium(matrix[None])[0]
    matrix = matrix / np.abs(matrix).max()
    # A solve costs K^3, and mixtures are mostly small. So solve for a shortlist, and double it
    # for as long as an arm outside it beats the result.
    shortlist = np.zeros(len(matrix), bool)
    shortlist[np.argsort(-worst_results, kind="stable")[:_FIRST_SHORTLIST]] = True
    while True:
        size = int(shortlist.sum())
        pairs, _ = solve(matrix[None], _SHARPNESS * size**2, shortlist[None])
        shares = pairs[0].sum(1)
        gains, others = matrix @ shares, np.flatnonzero(~shortlist)
        if not (gains[others] > _EVEN).any():
            break
        shortlist[others[np.argsort(-gains[others], kind="stable")[:size]]] = True
    # The solver gives every arm a little. An arm that loses by more than its share isn't in.
    shares[shares < -gains] = 0
    return shares / shares.sum()
