"""The simplest learners: no learning, no exploring, and exploring at random."""

from dataclasses import dataclass

import numpy as np

from dbtorch.config.options import Fraction
from dbtorch.core.actions import ActionSet, Ball, Box
from dbtorch.core.duels import Duels, Rounds
from dbtorch.learners.base import Learner
from dbtorch.learners.oracle_learner import OracleLearner
from dbtorch.solvers.distributions import ExploringPoints, IndependentPairs, Pairs
from dbtorch.storage import State


def uniform_pairs(actions: ActionSet, rounds: Rounds) -> Pairs:
    """The distribution that draws both sides uniformly from what each round offers."""
    if isinstance(actions, Ball | Box):
        return ExploringPoints(actions, np.zeros((len(rounds), actions.dim)), rate=1.0)
    uniform = rounds.uniform(
        actions.count if rounds.candidates is None else rounds.candidates.shape[1]
    )
    return IndependentPairs(uniform, uniform)


@dataclass
class Uniform(Learner):
    """Draws both sides uniformly at random, and learns nothing."""

    def choose(self, rounds: Rounds, rng: np.random.Generator) -> Pairs:
        return uniform_pairs(self.problem.actions, rounds)

    def learn(self, duels: Duels) -> None:
        pass

    def recommend(self, rounds: Rounds) -> np.ndarray:
        return uniform_pairs(self.problem.actions, rounds).mean()

    def rounds_until_update(self) -> int:
        return self.horizon

    def state_dict(self) -> State:
        return {}

    def load_state_dict(self, state: State) -> None:
        pass


@dataclass
class Greedy(OracleLearner):
    """Plays uniformly until its first fit, and then the oracle's best action on both sides."""

    def exploration_rate(self) -> float:
        """The chance that a side is drawn uniformly, once the oracle is fitted."""
        return 0.0

    def choose(self, rounds: Rounds, rng: np.random.Generator) -> Pairs:
        actions, best = self.problem.actions, self.recommend(rounds)
        rate = self.exploration_rate() if self.oracle.is_fitted else 1.0
        if isinstance(actions, Ball | Box):
            return ExploringPoints(actions, best, rate)
        side = (1 - rate) * best + rate * rounds.uniform(best.shape[1])
        return IndependentPairs(side, side)


@dataclass
class EpsilonGreedy(Greedy):
    """Greedy, but each side is uniformly random with probability `epsilon`."""

    epsilon: Fraction = 0.1

    def exploration_rate(self) -> float:
        return self.epsilon
