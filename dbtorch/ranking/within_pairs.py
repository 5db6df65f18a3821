"""The effects of controls as seen within pairs of arms, which no cycle among the arms can fake."""

import numpy as np
import pandas as pd

from dbtorch.ranking.cells import pair_codes
from dbtorch.ranking.design import Design
from dbtorch.stats.bradley_terry import UTILITY_SD
from dbtorch.stats.likelihoods import LOGISTIC

# A pair may stray from the ratings once it has this many votes. Fewer would inflate the effects.
_MIN_VOTES = 30
_STEPS, _MAX_STEP, _TOLERANCE = 30, 1.0, 1e-3


def effects_within_pairs(
    design: Design, coefficients: np.ndarray, outcome: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The effects [C] and their variances [C], if each pair that often met has a gap of its own.

    The search starts from `coefficients` [P]. `outcome` and `weights` are [N].
    """
    pair, turn = pair_codes(design.votes)
    often = np.bincount(pair, design.votes.weight)[pair] >= _MIN_VOTES
    rows = np.flatnonzero(often & (design.votes.first != design.votes.second))
    pair, turn, outcome, weights = (
        pd.factorize(pair[rows])[0],
        turn[rows],
        outcome[rows],
        weights[rows],
    )
    controls, gaps = design.covariates[:, rows], design.gaps(coefficients)[rows]
    effects, strays = coefficients[design.arms :], np.zeros(pair.max(initial=-1) + 1)
    prior = 1 / UTILITY_SD**2
    for _ in range(_STEPS):
        logits = gaps + turn * strays[pair] + effects @ controls
        slopes, curvatures = LOGISTIC.weighted(logits, outcome, weights)
        slope = np.bincount(pair, turn * slopes) + prior * strays
        curvature = np.bincount(pair, curvatures) + prior
        crossed = np.array([np.bincount(pair, turn * curvatures * each) for each in controls])
        # A Newton step, in which the pairs' own gaps are eliminated.
        hessian = controls * curvatures @ controls.T - crossed / curvature @ crossed.T
        covariance = np.linalg.inv(hessian + prior * np.eye(len(effects)))
        step = covariance @ (controls @ slopes + prior * effects - crossed @ (slope / curvature))
        moves = (slope - step @ crossed) / curvature
        longest = np.abs(np.append(step, moves)).max()
        length = _MAX_STEP / max(longest, _MAX_STEP)
        effects, strays = effects - length * step, strays - length * moves
        if longest < _TOLERANCE:
            break
    return effects, covariance.diagonal()
