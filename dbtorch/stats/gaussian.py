"""Formulas for normal posteriors."""

import numpy as np
from scipy.special import expit


def expected_sigmoid(logits: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means of the sigmoid and of its slope over normal logits, by MacKay's approximation."""
    flattening = 1 / np.sqrt(1 + np.pi / 8 * variances)
    chances = expit(flattening * logits)
    return chances, flattening * chances * (1 - chances)


def mirrored(mean: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """The `mean` [B, O] plus each of the `deviations` [B, S, O], then minus each: [B, 2 S, O].

    Mirrored draws have the same marginals as independent ones, and disagree more often.
    """
    return mean[:, None] + np.concatenate([deviations, -deviations], 1)
