"""Double Thompson Sampling (Wu and Liu, 2016)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc

from dbtorch.config.options import Positive
from dbtorch.core import compiling
from dbtorch.core.actions import Problem
from dbtorch.core.duels import Duels, Rounds
from dbtorch.learners.baselines.rival import each_duel
from dbtorch.learners.baselines.wins import WinCounter, upper_bounds
from dbtorch.solvers.distributions import ChosenPairs


@dataclass
class DTS(WinCounter):
    """One posterior draw picks a Copeland winner, and a second picks its challenger."""

    alpha: Positive = 0.51

    learned = ("wins", "round", "ahead")

    def start(self, problem: Problem, horizon: int, seed: int) -> None:
        super().start(problem, horizon, seed)
        # P(theta_ij > 1/2) under the Beta posterior. The first draw only asks who is ahead in
        # each pair, so a coin with this chance replaces the slower Beta draw.
        self.ahead = np.full((self.count, self.count), 0.5)

    def choose(self, rounds: Rounds, rng: np.random.Generator) -> ChosenPairs:
        masks = rounds.mask(self.count)
        bounds = upper_bounds(self.wins, self.alpha, self.round)
        first = _champions(bounds, self.ahead, masks, rng.random((*masks.shape, self.count)))
        draws = rng.beta(self.wins.T[first] + 1, self.wins[first] + 1)
        draws[np.arange(len(first)), first] = 0.5
        # Arms that surely beat the first one are left out: that duel would teach nothing.
        uncertain = masks & (bounds[first] >= 0.5)
        return ChosenPairs(first, np.where(uncertain, draws, -1).argmax(1), self.count)

    def learn(self, duels: Duels) -> None:
        for i, j, outcome in each_duel(duels):
            self.record(i, j, outcome)
            self.ahead[j, i] = betainc(self.wins[i, j] + 1, self.wins[j, i] + 1, 0.5)
            self.ahead[i, j] = 1 - self.ahead[j, i]


@compiling.compiled()
def _champions(
    bounds: np.ndarray, ahead: np.ndarray, masks: np.ndarray, uniform: np.ndarray
) -> np.ndarray:
    """Each round's first arm, [B].

    `uniform` is [B, K, K]. Its lower triangle decides who is ahead, and its diagonal breaks ties.
    """
    size, count = masks.shape
    champions = np.empty(size, np.int64)
    for b in range(size):
        # Ranked by the optimistic Copeland score, then by the drawn one, then at random.
        ranks = np.full(count, -1.0)
        for i in np.flatnonzero(masks[b]):
            ranks[i] = uniform[b, i, i]
            for j in range(i):
                if masks[b, j]:
                    ranks[i] += count * (bounds[i, j] > 0.5)
                    ranks[j] += count * (bounds[j, i] > 0.5)
                    ranks[i if uniform[b, i, j] < ahead[i, j] else j] += 1
        champions[b] = ranks.argmax()
    return champions
