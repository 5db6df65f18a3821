"""A Gaussian process over utilities, with a normal posterior from duels.

The kernel is Matern 5/2, with a length scale for each group of features. Those and the amplitude
are chosen by Laplace's evidence. A duel's logit is u(first) - u(second).
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import scipy  # whose packages load on first use

from dbtorch.stats.gaussian import probit_factor
from dbtorch.stats.likelihoods import LOGISTIC
from dbtorch.stats.newton import logistic_mode

# Up to so many duels, the posterior is exact. Beyond, a sample of them spans it.
BASIS = 400
# Log-normal priors, as a median and a spread. A length scale's median grows with the root of the
# number of groups, as the distance between two points does.
AMPLITUDE, AMPLITUDE_SPREAD = 3.0, 1.0
LENGTH, LENGTH_SPREAD = 0.2, 0.6
REFINEMENTS = 3
_JITTER = 1e-7
_BLOCK = 4096


class Observations(NamedTuple):
    """n answered duels."""

    sides: np.ndarray  # [n, 2, F]
    outcome: np.ndarray  # [n]
    weight: np.ndarray  # [n]

    def take(self, rows: np.ndarray | slice) -> "Observations":
        return Observations(*(part[rows] for part in self))


class Grid(NamedTuple):
    """N points, each in C contexts. A point's features come first among the F."""

    points: np.ndarray  # [N, F1]
    contexts: np.ndarray  # [C, F - F1]

    @property
    def features(self) -> tuple[slice, slice]:
        return slice(self.points.shape[1]), slice(self.points.shape[1], None)


@dataclass(frozen=True)
class MaternKernel:
    amplitude: float
    lengths: np.ndarray  # [F]

    @classmethod
    def of(cls, parameters: np.ndarray, groups: np.ndarray) -> Self:
        """From the logs of the amplitude and each group's length scale."""
        return cls(float(np.exp(parameters[0])), np.exp(parameters[1:])[groups])

    def _distances(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.sqrt(5) * scipy.spatial.distance.cdist(
            rows / self.lengths, columns / self.lengths
        )

    def __call__(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """[N, F] and [M, F] -> [N, M]."""
        return self._at(self._distances(rows, columns))

    def _at(self, r: np.ndarray) -> np.ndarray:
        return self.amplitude**2 * (1 + r + r * r / 3) * np.exp(-r)

    def _squares(self, rows: np.ndarray, columns: np.ndarray, features: slice) -> np.ndarray:
        """The part of the squared distances that some of the `features` make."""
        lengths = self.lengths[features]
        return 5 * scipy.spatial.distance.cdist(rows / lengths, columns / lengths, "sqeuclidean")

    def in_contexts(self, grid: Grid, sides: np.ndarray) -> np.ndarray:
        """`with_duels`, for each of a `grid`'s points in each of its contexts: [C, N, M]."""
        own, rest, ends = *grid.features, sides.reshape(2 * len(sides), -1)
        apart = self._squares(grid.points, ends[:, own], own)
        rows = (
            self._at(np.sqrt(apart + more))
            for more in self._squares(grid.contexts, ends[:, rest], rest)
        )
        return np.stack([each[:, ::2] - each[:, 1::2] for each in rows])

    def over_contexts(self, grid: Grid) -> np.ndarray:
        """The covariance [N, N] of the points' mean utilities over the contexts."""
        own, rest = grid.features
        apart = self._squares(grid.points, grid.points, own)
        others = self._squares(grid.contexts, grid.contexts, rest)
        total = np.zeros_like(apart)
        for more, count in zip(*np.unique(others, return_counts=True), strict=True):
            total += count * self._at(np.sqrt(apart + more))
        return total / others.size

    def with_duels(self, points: np.ndarray, sides: np.ndarray) -> np.ndarray:
        """The covariance of utilities [N, F] with the logits of duels [M, 2, F]: [N, M]."""
        return self(points, sides[:, 0]) - self(points, sides[:, 1])

    def between_duels(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """[N, 2, F] and [M, 2, F] -> [N, M]."""
        return self.with_duels(rows[:, 0], columns) - self.with_duels(rows[:, 1], columns)

    def length_gradient(self, sides: np.ndarray, adjoint: np.ndarray) -> np.ndarray:
        """Of sum(adjoint * between_duels(sides, sides)) in each log length.

        `adjoint` [n, n] is symmetric.
        """
        points = np.concatenate([sides[:, 0], sides[:, 1]])
        r, scaled = self._distances(points, points), points / self.lengths
        signed = np.block([[adjoint, -adjoint], [-adjoint, adjoint]]) * (1 + r) * np.exp(-r)
        squares = signed.sum(1) @ scaled**2 - np.sum(scaled * (signed @ scaled), 0)
        return 10 / 3 * self.amplitude**2 * squares


def basis_rows(count: int) -> np.ndarray:
    """Which of so many duels span the posterior."""
    return np.linspace(0, count - 1, min(count, BASIS)).round().astype(int)


def normal_draws(
    mean: np.ndarray, covariance: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """[count, N]. The covariance of points that are close together is singular."""
    return rng.multivariate_normal(mean, covariance, count, check_valid="ignore", method="eigh")


def _root(covariance: np.ndarray, amplitude: float) -> np.ndarray:
    """Cholesky's factor. A duel that was played twice would make the matrix singular."""
    return np.linalg.cholesky(covariance + _JITTER * amplitude**2 * np.eye(len(covariance)))


def whitened(
    kernel: MaternKernel, basis: np.ndarray, sides: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Coordinates for the span of the `basis` [M, 2, F], in which the prior is standard normal.

    Returns the map [M, M] to them from covariances with the basis, and the duels `sides` [n, M].
    """
    prior = _root(kernel.between_duels(basis, basis), kernel.amplitude)
    whiten = scipy.linalg.solve_triangular(prior, np.eye(len(basis)), lower=True)
    blocks = np.array_split(sides, 1 + len(sides) // _BLOCK)
    return whiten, np.concatenate([kernel.between_duels(some, basis) @ whiten.T for some in blocks])


def log_evidence(
    parameters: np.ndarray, groups: np.ndarray, duels: Observations, start: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Laplace's approximation of it, its gradient, and the mode, which can `start` the next call.

    The gradient is that of Rasmussen and Williams, section 5.5.1, with logits for latent values.
    """
    kernel = MaternKernel.of(parameters, groups)
    prior = kernel.between_duels(duels.sides, duels.sides)
    design = _root(prior, kernel.amplitude)
    weights, root, loss = logistic_mode(design, duels.outcome, duels.weight, start)
    logits = design @ weights
    slopes, curvatures = LOGISTIC.weighted(logits, duels.outcome, duels.weight)
    spread = scipy.linalg.solve_triangular(root, design.T, lower=True, check_finite=False)
    posterior = spread.T @ spread
    precision = np.diag(curvatures) - curvatures[:, None] * posterior * curvatures
    # The mode moves with the kernel, and the curvature with the mode.
    moved = posterior.diagonal() * curvatures * np.tanh(logits / 2) / 2
    moved -= precision @ (prior @ moved)
    adjoint = (np.outer(slopes - 2 * moved, slopes) - precision) / 2
    adjoint = (adjoint + adjoint.T) / 2
    lengths = np.bincount(groups, kernel.length_gradient(duels.sides, adjoint))
    gradient = np.append(2 * np.sum(adjoint * prior), lengths)
    return -loss - float(np.log(root.diagonal()).sum()), gradient, weights


def likeliest_parameters(
    groups: np.ndarray,
    duels: Observations,
    length: float = LENGTH,
    length_spread: float = LENGTH_SPREAD,
) -> np.ndarray:
    """The logs of the amplitude and the G length scales: [1 + G]."""
    count = groups.max() + 1
    centre = np.log([AMPLITUDE, *[length * np.sqrt(count)] * count])
    spread = np.array([AMPLITUDE_SPREAD, *[length_spread] * count])
    mode = np.zeros(len(duels.outcome))

    def loss(standard: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal mode
        value, gradient, mode = log_evidence(centre + spread * standard, groups, duels, mode)
        return standard @ standard / 2 - value, standard - spread * gradient

    options = {"maxfun": 20, "gtol": 0.2}
    bounds = [(-5, 5)] * len(centre)
    found = scipy.optimize.minimize(loss, 0 * centre, jac=True, bounds=bounds, options=options)
    return centre + spread * found.x


@dataclass(frozen=True)
class Process:
    """With k the covariance of a point with the M basis duels, its mean is k . `weights`."""

    kernel: MaternKernel
    basis: np.ndarray  # [M, 2, F]
    weights: np.ndarray  # [M]
    explained: np.ndarray  # [M, M]: k . `explained` k is the variance that the duels took away

    @classmethod
    def fit(cls, duels: Observations, groups: np.ndarray) -> Self:
        """`groups` [F] says which features share a length scale, by numbers from 0."""
        chosen = basis_rows(len(duels.outcome))
        parameters = likeliest_parameters(groups, duels.take(chosen))
        return cls.posterior(MaternKernel.of(parameters, groups), duels, chosen)

    @classmethod
    def posterior(cls, kernel: MaternKernel, duels: Observations, chosen: np.ndarray) -> Self:
        """Given all the `duels`, within the span of the `chosen` [M] ones."""
        basis, identity = duels.sides[chosen], np.eye(len(chosen))
        whiten, design = whitened(kernel, basis, duels.sides)
        weights, root, _ = logistic_mode(design, duels.outcome, duels.weight, np.zeros(len(chosen)))
        # Laplace's curvature vanishes at a clear win, which then seems to have taught nothing.
        # These steps average the likelihood over each logit's posterior, as a variational fit does.
        softening = np.ones(len(design))
        for _ in range(REFINEMENTS):
            variances = np.sum(scipy.linalg.solve_triangular(root, design.T, lower=True) ** 2, 0)
            softening = np.sqrt(softening * probit_factor(variances))
            softened = design * softening[:, None], duels.outcome, duels.weight / softening
            weights, root, _ = logistic_mode(*softened, weights)
        learned = identity - scipy.linalg.cho_solve((root, True), identity)
        return cls(kernel, basis, whiten.T @ weights, whiten.T @ learned @ whiten)

    def mean(self, points: np.ndarray) -> np.ndarray:
        """[N, F] -> [N]."""
        blocks = np.array_split(points, 1 + len(points) // _BLOCK)
        return np.hstack(
            [self.kernel.with_duels(some, self.basis) @ self.weights for some in blocks]
        )

    def joint(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean [N] and covariance [N, N] of the utilities."""
        cross = self.kernel.with_duels(points, self.basis)
        return cross @ self.weights, self.kernel(points, points) - cross @ self.explained @ cross.T

    def means(self, grid: Grid) -> np.ndarray:
        """[C, N]."""
        distinct, places = np.unique(grid.contexts, axis=0, return_inverse=True)
        cross = self.kernel.in_contexts(Grid(grid.points, distinct), self.basis)
        return (cross @ self.weights)[places]

    def averaged(self, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        """As `joint`, for the points' mean utilities over the contexts."""
        cross = self.kernel.in_contexts(grid, self.basis).mean(0)
        return cross @ self.weights, self.kernel.over_contexts(
            grid
        ) - cross @ self.explained @ cross.T

    def expecting(self, sides: np.ndarray) -> Self:
        """With the same mean, and the variance that is left once duels [m, 2, F] are answered."""
        if not len(sides):
            return self
        cross = self.kernel.between_duels(sides, self.basis)
        carried = np.hstack([-cross @ self.explained, np.eye(len(sides))])
        covariance = self.kernel.between_duels(sides, sides) - cross @ self.explained @ cross.T
        moderated = cross @ self.weights * probit_factor(covariance.diagonal())
        noise = 2 + 2 * np.cosh(moderated.clip(-20, 20))
        learned = carried.T @ np.linalg.solve(covariance + np.diag(noise), carried)
        explained = scipy.linalg.block_diag(self.explained, np.zeros_like(covariance)) + learned
        weights = np.append(self.weights, np.zeros(len(sides)))
        return type(self)(self.kernel, np.concatenate([self.basis, sides]), weights, explained)
