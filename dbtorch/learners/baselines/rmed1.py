"""Relative Minimum Empirical Divergence (Komiyama, Honda, Kashima and Nakagawa, 2015)."""

import math
from dataclasses import dataclass

import numpy as np

from dbtorch.config.options import NonNegative
from dbtorch.core.actions import Problem
from dbtorch.core.duels import Duels, Rounds
from dbtorch.learners.baselines.rival import each_duel, greedy
from dbtorch.learners.baselines.wins import WinCounter
from dbtorch.solvers.distributions import ChosenPairs


@dataclass
class RMED1(WinCounter):
    """Each arm that may still be the best meets, in turn, the arm most likely to beat it.

    The paper's f(K) is `slack` K^1.01.
    """

    slack: NonNegative = 0.3

    learned = ("wins", "round", "evidence", "unplayed", "due", "next_loop")

    def start(self, problem: Problem, horizon: int, seed: int) -> None:
        super().start(problem, horizon, seed)
        # N_ij KL(mu_ij, 1/2) where i is behind j. Row i sums to the paper's I_i.
        self.evidence = np.zeros((self.count, self.count))
        self.unplayed = np.triu(np.ones((self.count, self.count), bool), 1)
        self.due = np.ones(self.count, bool)  # L_R
        self.next_loop = np.zeros(self.count, bool)  # L_N

    def choose(self, rounds: Rounds, rng: np.random.Generator) -> ChosenPairs:
        """The rounds of a batch take the duels that are due in turn."""
        self.require_all_arms(rounds)
        opening = self.unplayed.any()
        queue = np.flatnonzero(self.unplayed if opening else self.due)
        turns = queue[np.arange(len(rounds)) % len(queue)]
        if opening:
            return ChosenPairs(turns // self.count, turns % self.count, self.count, exact=True)
        leader = int(self.evidence.sum(1).argmin())
        opponents = np.array([self._opponent(arm, leader) for arm in turns.tolist()], np.intp)
        return ChosenPairs(turns, opponents, self.count, exact=True)

    def _opponent(self, arm: int, leader: int) -> int:
        won, lost = self.wins[arm], self.wins[:, arm]
        if arm != leader and won[leader] <= lost[leader]:
            return leader
        rates = won / np.maximum(won + lost, 1)
        rates[arm] = np.inf
        hardest = int(rates.argmin())
        return hardest if rates[hardest] <= 0.5 else leader

    def learn(self, duels: Duels) -> None:
        for i, j, outcome in each_duel(duels):
            t, opening = self.round, self.unplayed.any()
            self.record(i, j, outcome)
            self.evidence[i, j] = _evidence(self.wins[i, j], self.wins[j, i])
            self.evidence[j, i] = _evidence(self.wins[j, i], self.wins[i, j])
            low, high = sorted((i, j))
            self.unplayed[low, high] = False
            if not opening:
                # Arms are taken in order, so this is the arm whose turn it was, on either side.
                self._end_turn(low if self.due[low] else high, t)

    def _end_turn(self, arm: int, t: int) -> None:
        self.due[arm] = False
        divergences = self.evidence.sum(1)
        allowed = divergences.min() + math.log(t) + self.slack * self.count**1.01
        self.next_loop |= (divergences <= allowed) & ~self.due
        if not self.due.any():
            self.due, self.next_loop = self.next_loop, self.due

    def recommend(self, rounds: Rounds) -> np.ndarray:
        return greedy(-(rounds.mask(self.count) @ self.evidence.T), rounds)


def _evidence(won: float, lost: float) -> float:
    if won >= lost:
        return 0.0
    return sum(part * math.log(2 * part / (won + lost)) for part in (won, lost) if part)
