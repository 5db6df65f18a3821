"""What the duels have taught about settings, in each context."""

from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit

from dbtorch.stats.gaussian import gap_deviations
from dbtorch.storage import State
from dbtorch.tuning import search
from dbtorch.tuning.process import MaternKernel, Observations, Process, basis_rows
from dbtorch.tuning.space import Space

_CURVE_POINTS = 41
_DRAWS = 500


class SettingPairs(NamedTuple):
    """n duels."""

    contexts: np.ndarray  # [n, D]
    pairs: np.ndarray  # [n, 2, d]


class WinRateCurve(NamedTuple):
    """Win rates against the best settings, where one setting alone takes each of N `values`."""

    values: list[Any]
    low: np.ndarray  # [N], of the 95% interval
    win_rate: np.ndarray
    high: np.ndarray


@dataclass(frozen=True)
class ProcessInputs:
    """Puts a context beside a point, as the process's F features."""

    space: Space
    columns: np.ndarray  # [D]: which of the context's columns each of its numbers is from
    seen: np.ndarray  # [M, D]: a sample of contexts, with each number sorted on its own

    def _ranks(self, contexts: np.ndarray) -> np.ndarray:
        """[N, D]. A rank needs no unit, and one outlier can't squeeze the rest together."""
        ranks = np.zeros(contexts.shape)
        for place, (seen, values) in enumerate(zip(self.seen.T, contexts.T, strict=True)):
            ranks[:, place] = seen.searchsorted(values) + seen.searchsorted(values, "right")
        varying = np.bincount(self.columns, self.seen[0] < self.seen[-1]).clip(1)
        return ranks / (2 * len(self.seen) * np.sqrt(varying[self.columns]))

    @property
    def groups(self) -> np.ndarray:
        """[F]: each setting and each column has a length scale."""
        widths = [part.shape[1] for part in self.space.features(np.zeros((1, len(self.space))))]
        return np.append(np.repeat(range(len(widths)), widths), len(widths) + self.columns)

    def __call__(self, contexts: np.ndarray, points: np.ndarray) -> np.ndarray:
        """[N, D] or [1, D], and [N, d] -> [N, F]."""
        ranks = np.broadcast_to(self._ranks(contexts), (len(points), len(self.columns)))
        return np.hstack([*self.space.features(points), ranks])

    def sides(self, played: SettingPairs) -> np.ndarray:
        """[n, 2, F]."""
        return np.stack([self(played.contexts, played.pairs[:, side]) for side in (0, 1)], 1)


@dataclass(frozen=True)
class PreferenceModel:
    inputs: ProcessInputs
    process: Process
    points: np.ndarray  # [N, d]: some that were played, for searches to start from

    @classmethod
    def fit(
        cls, space: Space, widths: list[int], played: SettingPairs, outcome: Any, weight: Any
    ) -> Self:
        """`widths` says how many numbers each of the context's columns has."""
        sample = basis_rows(len(outcome))
        columns = np.repeat(np.arange(len(widths)), np.array(widths, int))
        inputs = ProcessInputs(space, columns, np.sort(played.contexts[sample], 0))
        process = Process.fit(Observations(inputs.sides(played), outcome, weight), inputs.groups)
        return cls(inputs, process, played.pairs[sample].reshape(-1, len(space)))

    def state(self) -> State:
        kernel, basis, weights, explained = asdict(self.process).values()
        return {
            "columns": self.inputs.columns,
            "contexts": self.inputs.seen,
            "amplitude": kernel["amplitude"],
            "lengths": kernel["lengths"],
            "basis": basis,
            "weights": weights,
            "explained": explained,
            "points": self.points,
        }

    @classmethod
    def from_state(cls, space: Space, state: State) -> Self:
        kernel = MaternKernel(state["amplitude"], state["lengths"])
        process = Process(kernel, state["basis"], state["weights"], state["explained"])
        return cls(
            ProcessInputs(space, state["columns"], state["contexts"]), process, state["points"]
        )

    def mean(self, contexts: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The utilities [N] of `points`, on average over `contexts` [C, D]."""
        return np.mean([self.process.mean(self.inputs(one[None], points)) for one in contexts], 0)

    def joint(self, contexts: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same [N], and their covariance [N, N]."""
        inputs = np.concatenate([self.inputs(one[None], points) for one in contexts])
        mean, covariance = self.process.joint(inputs)
        shape = len(contexts), len(points)
        return mean.reshape(shape).mean(0), covariance.reshape(shape * 2).mean((0, 2))

    def best(self, contexts: np.ndarray) -> np.ndarray:
        """[d], on average over `contexts` [C, D]."""
        return search.highest(self.inputs.space, partial(self.mean, contexts), self.points)

    def next_pair(
        self, context: np.ndarray, open: SettingPairs, rng: np.random.Generator
    ) -> np.ndarray:
        """[2, d]. The `open` duels will be answered too, so it asks what they leave uncertain."""
        process = self.process.expecting(self.inputs.sides(open))

        def posterior(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return process.joint(self.inputs(context[None], points))

        leaders = search.leading(partial(self.mean, context[None]), self.points)
        return search.next_pair(self.inputs.space, posterior, leaders, rng)

    def effects(self, contexts: np.ndarray, best: np.ndarray) -> dict[str, WinRateCurve]:
        found = {}
        for axis, (name, setting) in enumerate(self.inputs.space.settings.items()):
            places = np.unique(np.append(setting.grid(_CURVE_POINTS), best[axis]))
            points = np.tile(best, (len(places), 1))
            points[:, axis] = places
            mean, covariance = self.joint(contexts, points)
            at_best = places.searchsorted(best[axis])
            gaps, reach = mean - mean[at_best], 1.96 * gap_deviations(covariance)[at_best]
            values = [setting.value_at(place) for place in places.tolist()]
            found[name] = WinRateCurve(
                values, expit(gaps - reach), expit(gaps), expit(gaps + reach)
            )
        return found

    def left_to_gain(self, contexts: np.ndarray, best: np.ndarray) -> float:
        """The true best settings' expected win rate against `best` [d], less 1/2."""
        rng, space = np.random.default_rng(0), self.inputs.space
        around = search.near(space, best[None], search.WIDE_POOL, 0.2, rng)
        pool = np.concatenate([around, search.uniform(space, search.WIDE_POOL, rng)])
        draws = rng.multivariate_normal(
            *self.joint(contexts, pool), _DRAWS, check_valid="ignore", method="eigh"
        )
        return float(expit(draws.max(1) - draws[:, 0]).mean() - 0.5)
