"""Sparring EXP4.P (Dudík, Hofmann, Schapire, Slivkins and Zoghi, 2015)."""

import math
from dataclasses import dataclass

import numpy as np

from dbtorch.config.options import OpenFraction, Positive
from dbtorch.core.actions import Problem
from dbtorch.core.arrays import check_array
from dbtorch.core.contexts import Contexts, count, flatten
from dbtorch.core.duels import Duels, Rounds
from dbtorch.errors import DbtorchError
from dbtorch.learners.baselines.rival import Rival, among_available, each_duel, softmax
from dbtorch.oracles.heads import HEADS
from dbtorch.solvers.arms import equilibrium
from dbtorch.solvers.distributions import IndependentPairs


@dataclass
class SparringExp4P(Rival):
    """Two players of EXP4.P (Beygelzimer et al., 2011) spar over a finite class of policies.

    Each of the problem's hypotheses gives the policy that is best if it holds. With neither
    hypotheses nor a context, each arm is a policy. `rate_scale` multiplies the paper's p_min.
    """

    delta: OpenFraction = 0.1
    rate_scale: Positive = 4.0

    learned = ("log_weights", "summed_weights")

    def start(self, problem: Problem, horizon: int, seed: int) -> None:
        super().start(problem, horizon, seed)
        policies = self._count_policies()
        pulls = self.count * horizon
        floor = self.rate_scale * math.sqrt(math.log(max(policies, 2)) / pulls)
        self.floor = min(floor, 1 / (2 * self.count))  # p_min
        self.bonus = math.sqrt(math.log(policies / self.delta) / pulls)
        self.log_weights = np.zeros((2, policies))
        self.summed_weights = np.full(policies, 1 / policies)
        self.fixed_advice = None if problem.context_dim else self._consult(np.empty((1, 0)))

    def _count_policies(self) -> int:
        problem = self.problem
        if problem.hypotheses is None and not problem.context_dim:
            return self.count
        if not isinstance(problem.hypotheses, np.ndarray) or not len(problem.hypotheses):
            raise DbtorchError(
                "SparringExp4P needs a finite class, as an array in Problem.hypotheses, or no "
                "context. Try env=finite_class, or learner=minmaxdb."
            )
        outputs = HEADS[problem.head](problem.actions).outputs
        shape = (len(problem.hypotheses), outputs, problem.context_dim + 1)
        check_array(problem.hypotheses, shape, "the hypotheses")
        return len(problem.hypotheses)

    def _consult(self, contexts: Contexts) -> np.ndarray:
        """Each policy's distribution over the arms: [B, D] -> [B, N, K]."""
        maps = self.problem.hypotheses
        if maps is None:
            return np.eye(self.count)[None]
        outputs = np.einsum("nod,bd->bno", maps[..., :-1], flatten(contexts)) + maps[..., -1]
        if (head := HEADS[self.problem.head](self.problem.actions)).is_ordered:
            return 1.0 * (outputs.argmax(2)[..., None] == np.arange(self.count))
        games = len(outputs) * len(maps)
        matrices = head.matrices(outputs.reshape(games, maps.shape[1]))
        return equilibrium(matrices).reshape(len(outputs), len(maps), self.count)

    def _advice(self, contexts: Contexts) -> np.ndarray:
        if self.fixed_advice is None:
            return self._consult(contexts)
        return self.fixed_advice.repeat(count(contexts), 0)

    def _probabilities(self, weights: np.ndarray, advice: np.ndarray) -> np.ndarray:
        """Both players' distributions: [2, N] and [B, N, K] -> [B, 2, K]."""
        return (1 - self.count * self.floor) * weights @ advice + self.floor

    def choose(self, rounds: Rounds, rng: np.random.Generator) -> IndependentPairs:
        play = self._probabilities(softmax(self.log_weights), self._advice(rounds.contexts))
        return IndependentPairs(
            among_available(play[:, 0], rounds), among_available(play[:, 1], rounds)
        )

    def learn(self, duels: Duels) -> None:
        # The whole batch was chosen with the same weights, so they are updated once, at the end.
        weights, advice = softmax(self.log_weights), self._advice(duels.contexts)
        gains = np.full((len(duels), 2, self.count), self.bonus)
        for row, (first, second, outcome) in enumerate(each_duel(duels)):
            gains[row, 0, first] += outcome
            gains[row, 1, second] += 1 - outcome
        estimates = gains / self._probabilities(weights, advice) @ advice.mT
        self.log_weights += self.floor / 2 * estimates.sum(0)
        self.summed_weights += len(duels) * weights.sum(0)

    def recommend(self, rounds: Rounds) -> np.ndarray:
        """The policies mixed by their mean weight over the run, which nears an equilibrium."""
        mixture = self.summed_weights / self.summed_weights.sum() @ self._advice(rounds.contexts)
        # Where no policy's arm is available, the tiny constant makes the others equally likely.
        return among_available(mixture + 1e-15, rounds)
