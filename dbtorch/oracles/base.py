"""All that learners, policies and studies know of an oracle."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from scipy.special import expit

from dbtorch.core.actions import HeadName, Problem
from dbtorch.core.duels import Duels, Rounds
from dbtorch.oracles.heads import HEADS
from dbtorch.storage import State


class FitFailed(ArithmeticError):
    """A fit gave nothing usable, so the previous one should stay in use. It names the remedy."""


def doubted_sigmoid(logits: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means of the sigmoid and of its slope over normal logits, by MacKay's approximation."""
    flattening = 1 / np.sqrt(1 + np.pi / 8 * variances)
    chances = expit(flattening * logits)
    return chances, flattening * chances * (1 - chances)


class Oracle(ABC):
    """A regression model that is fitted to past duels, and predicts preferences in new rounds.

    A learner calls `start` once a run. At the end of each epoch it makes a deep copy, gives it a
    new `seed`, calls its `fit`, and then asks that copy to `predict` until the next epoch ends.
    It never calls `predict` or `state` before the first fit.

    Attributes:
        problem: The action set and the contexts' shape.
        head: What `predict` gives: `pairwise`, `utility`, `embedding` or `reward`.
        outputs: O, the width of a prediction. Under `reward`, the most candidates in a round.
        seed: For whatever is random in the current fit.
        is_fitted: Set by the learner, once a fit has succeeded.
        history: The last fit's curves for the log, as one dict of numbers for each pass.
    """

    is_fitted: bool = False
    history: Sequence[dict[str, float]] = ()
    # Internal. Any other oracle gets a weighted vote as so many repeats.
    takes_weights: ClassVar[bool] = False

    def _chances(self, logits: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Duels' win probabilities, and their slopes in the logits. Doubt flattens the sigmoid."""
        return doubted_sigmoid(logits, variances)

    def start(self, problem: Problem, head: HeadName, seed: int) -> None:
        """Get ready for a run, by setting `problem`, `head`, `seed` and `outputs`.

        Override it to refuse a problem or a head with a `DbtorchError`.

        Args:
            problem: The action set, and what a context looks like.
            head: What `predict` must give.
            seed: For whatever is random before the first fit.
        """
        self.problem, self.head, self.seed = problem, head, seed
        self.outputs = HEADS[head].outputs(problem.actions)

    @abstractmethod
    def fit(self, duels: Duels) -> None:
        """Fit the model. What the last fit learned is still in place, to start from.

        Args:
            duels: All the duels that the schedule keeps, and not only the new ones. Duels of an
                action with itself are left out.
        """

    @abstractmethod
    def predict(self, rounds: Rounds) -> np.ndarray:
        """The head's outputs in each of B `rounds`, on the logit scale: [B, O].

        - `pairwise`: the logit of i beating j for each i < j, in the order of `np.triu_indices`.
        - `utility`: a utility for each arm.
        - `embedding`: the vector phi, which scores an action x as <phi, x>.
        - `reward`: a reward for each of `rounds.candidates`, however many there are.
        """

    @abstractmethod
    def state(self) -> State:
        """All that was learned, as numpy arrays and JSON values."""

    @abstractmethod
    def restore(self, state: State) -> None:
        """Load what the method `state` returned. It is called after `start`."""

    def parameter_count(self) -> int:
        """The size of the function class. The default is that of a linear model."""
        inputs = self.problem.context_dim + 1
        return inputs * (self.problem.actions.dim if self.head == "reward" else self.outputs)

    def risk(self) -> float:
        """The fit's estimated error, which sets how much Double-Monster explores.

        It is the squared error of 2 P - 1, summed over the duels fitted on. For a well-specified
        model that is about the number of parameters, which is the default.
        """
        return self.parameter_count()

    def metrics(self) -> dict[str, float]:
        """Numbers about the last fit, for the log and the run's summary."""
        return {}


class Posterior(Oracle):
    """An oracle that also gives its uncertainty, as `thompson`, `optimistic` and `planner` need."""

    @abstractmethod
    def covariance(self, rounds: Rounds) -> np.ndarray:
        """The posterior covariance of `predict`'s outputs: [B, O, O]."""

    def variances(self, rounds: Rounds) -> np.ndarray:
        """The diagonal of `covariance`: [B, O]."""
        return self.covariance(rounds).diagonal(0, 1, 2)

    def draws(self, rounds: Rounds, count: int, width: float) -> np.ndarray:
        """Posterior draws of `predict`'s outputs, which stay the same until the next fit.

        The default is Gaussian, and pairs each draw with its mirror image about the mean.

        Args:
            rounds: B rounds.
            count: How many pairs of draws to give.
            width: Multiplies each draw's deviation from the mean.

        Returns:
            [B, 2 count, O], where draw s is played against draw `count` + s.
        """
        values, vectors = np.linalg.eigh(self.covariance(rounds))
        roots = vectors * np.sqrt(values.clip(0))[:, None] @ vectors.mT
        normal = np.random.default_rng(0).standard_normal((count, roots.shape[1]))
        return mirrored(self.predict(rounds), width * normal @ roots)


class LastLayer(Posterior):
    """Internal. A posterior whose outputs are W f, for F features f and normal weights W [O, F]."""

    @abstractmethod
    def layer_features(self, rounds: Rounds) -> np.ndarray:
        """[B, F]. Under `reward`, where O is 1, they are each candidate's: [B, K, F]."""

    @abstractmethod
    def layer_root(self) -> np.ndarray:
        """W's covariance is root root^T, in blocks: [1, O F, O F], [O, F, F] or [O F, 1, 1]."""

    @abstractmethod
    def pair_deviations(self, duels: Duels, count: int) -> np.ndarray:
        """Under `pairwise`, how far `count` posterior draws move each duel's logit: [n, count].

        `draws` would draw for the other pairs too, of which there are K^2 / 2.
        """

    @abstractmethod
    def outcome_noise(self) -> float:
        """The outcomes' variance, relative to that of coins with the same means."""


def mirrored(mean: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """The `mean` [B, O] plus each of the `deviations` [B, S, O], then minus each: [B, 2 S, O].

    Mirrored draws have the same marginals as independent ones, and disagree more often.
    """
    return mean[:, None] + np.concatenate([deviations, -deviations], 1)


class Committee(Posterior):
    """A posterior made of N fits to resampled duels: the Gaussian with their mean and spread."""

    @abstractmethod
    def opinions(self, rounds: Rounds) -> np.ndarray:
        """Each member's outputs: [B, N, O]."""

    def inflation(self, members: int) -> float:
        """What turns the members' summed squared deviations into a variance: a bootstrap's."""
        return 1 / (members - 1)

    def shared_doubt(self) -> np.ndarray:
        """A further variance for each output, [O] or [], for errors that all members make."""
        return np.zeros(())

    def predict(self, rounds: Rounds) -> np.ndarray:
        return self.opinions(rounds).mean(1)

    def covariance(self, rounds: Rounds) -> np.ndarray:
        mean, deviations = self._spread(rounds)
        return deviations.mT @ deviations + self.shared_doubt() * np.eye(mean.shape[1])

    def variances(self, rounds: Rounds) -> np.ndarray:
        return np.square(self._spread(rounds)[1]).sum(1) + self.shared_doubt()

    def draws(self, rounds: Rounds, count: int, width: float) -> np.ndarray:
        mean, deviations = self._spread(rounds)
        rng, (_, members, outputs) = np.random.default_rng(0), deviations.shape
        spread = rng.standard_normal((count, members)) @ deviations
        shared = rng.standard_normal((outputs, count)).T * np.sqrt(self.shared_doubt())
        return mirrored(mean, width * (spread + shared))

    def _spread(self, rounds: Rounds) -> tuple[np.ndarray, np.ndarray]:
        """The mean [B, O], and a square root [B, N, O] of the covariance."""
        opinions = self.opinions(rounds)
        mean = opinions.mean(1)
        return mean, (opinions - mean[:, None]) * np.sqrt(self.inflation(opinions.shape[1]))
