"""The normal posterior that has the mean and spread of an ensemble's predictions."""

import numpy as np

from dbtorch.stats.gaussian import mirrored


class EnsemblePosterior:
    """Of B rounds' O outputs.

    Args:
        member_predictions: [B, N, O], from N fits to resampled duels.
        inflation: What turns the members' summed squared deviations into a variance.
        shared_variance: A further variance for each output, [O] or [], for errors that all the
            members make.
    """

    def __init__(
        self,
        member_predictions: np.ndarray,
        inflation: float,
        shared_variance: np.ndarray | float = 0.0,
    ) -> None:
        self.mean, self.shared_variance = member_predictions.mean(1), shared_variance
        self.root = (member_predictions - self.mean[:, None]) * np.sqrt(inflation)

    def covariance(self) -> np.ndarray:
        """[B, O, O]."""
        return self.root.mT @ self.root + self.shared_variance * np.eye(self.mean.shape[1])

    def variances(self) -> np.ndarray:
        """[B, O]."""
        return np.square(self.root).sum(1) + self.shared_variance

    def draws(self, count: int, width: float) -> np.ndarray:
        """[B, 2 count, O], from the same normal numbers in every round and at every call."""
        rng, (_, members, outputs) = np.random.default_rng(0), self.root.shape
        spread = rng.standard_normal((count, members)) @ self.root
        shared = rng.standard_normal((outputs, count)).T * np.sqrt(self.shared_variance)
        return mirrored(self.mean, width * (spread + shared))
