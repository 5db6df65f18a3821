"""Formulas for normal posteriors."""

import numpy as np
from scipy.special import expit, ndtr, ndtri

Z_95 = float(ndtri(0.975))


def probit_factor(variances: np.ndarray) -> np.ndarray:
    """MacKay's k: for a normal logit, the mean of sigmoid(logit) is about sigmoid(k * mean)."""
    return 1 / np.sqrt(1 + np.pi / 8 * np.maximum(variances, 0))


def expected_sigmoid(logits: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means of the sigmoid and of its slope over normal logits."""
    flattening = probit_factor(variances)
    chances = expit(flattening * logits)
    return chances, flattening * chances * (1 - chances)


def gap_deviations(covariance: np.ndarray) -> np.ndarray:
    """The standard deviation of each difference of two utilities: [N, N]."""
    variances = covariance.diagonal()
    return np.sqrt(np.maximum(variances[:, None] + variances - 2 * covariance, 0))


def expected_best(mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """EUBO: the expected higher utility of each two points, [N, N]."""
    gaps, deviations = mean[:, None] - mean, gap_deviations(covariance) + 1e-12
    z = gaps / deviations
    return mean + gaps * ndtr(z) + deviations * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)


def mirrored(mean: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """The `mean` [B, O] plus each of the `deviations` [B, S, O], then minus each: [B, 2 S, O].

    Mirrored draws have the same marginals as independent ones, and disagree more often.
    """
    return mean[:, None] + np.concatenate([deviations, -deviations], 1)
