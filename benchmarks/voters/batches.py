"""Whether the goals `ranking` and `top` beat uniform pairs, however the duels are asked for."""

import argparse
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from dbtorch import Study

UNIFORM = {"floor": 1}


@dataclass(frozen=True)
class Campaign:
    """Bradley-Terry voters, with standard normal utilities."""

    arms: int
    batches: int
    size: int
    late: int = 0  # a batch is answered after so many more were asked
    topics: int = 0  # in each of which the utilities differ by half as much again
    available: int | None = None  # arms, drawn anew for each question
    added: int = 0  # of the arms, half way through
    top: int | None = None
    effort: float = 1.0  # the share of the seeds that it gets

    def run(self, seed: int, settings: dict[str, Any]) -> tuple[float, float]:
        """The error at the end, and the seconds that a duel took to ask."""
        rng, names = np.random.default_rng([seed, 1]), [str(arm) for arm in range(self.arms)]
        truth = rng.normal(size=self.arms)
        truth = truth + bool(self.topics) * rng.normal(size=(self.topics or 1, self.arms)) / 2
        contexts: list[Any] = [{"topic": f"t{topic}"} for topic in range(self.topics)]
        contexts = contexts or [None]
        waiting: deque[list[tuple[str, str]]] = deque()
        with tempfile.TemporaryDirectory() as folder:
            first = names[: self.arms - self.added]
            study, seconds = Study.create(Path(folder, "s.db"), first, seed=seed, **settings), 0.0
            for batch in range(self.batches):
                if self.added and batch == self.batches // 2:
                    study.add_arms(names[-self.added :])
                topics = rng.integers(len(contexts), size=self.size)
                offers: Any = self.available and [
                    rng.choice(names, self.available, False).tolist() for _ in topics
                ]
                start = time.process_time()
                duels = study.ask_many([contexts[topic] for topic in topics], available=offers)
                seconds += time.process_time() - start
                sides = np.array([[int(duel.first), int(duel.second)] for duel in duels])
                gaps = truth[topics, sides[:, 0]] - truth[topics, sides[:, 1]]
                wins = zip(duels, rng.random(self.size) < expit(gaps), strict=True)
                waiting.append([(one.id, one.first if won else one.second) for one, won in wins])
                if len(waiting) > self.late:
                    study.tell_many(waiting.popleft())
            study.tell_many(answer for answers in waiting for answer in answers)
            study.refit()
            found: Any = study.predict_many(contexts).utilities
        return self._error(found.mean(0), truth.mean(0)), seconds / (self.batches * self.size)

    def _error(self, found: np.ndarray, truth: np.ndarray) -> float:
        """The percent of pairs out of order, or how far the `top` arms' utility falls short."""
        if self.top:
            return float(np.mean(np.sort(truth)[-self.top :] - truth[found.argsort()[-self.top :]]))
        return 100 * float(np.mean((found[:, None] <= found)[truth[:, None] > truth]))

    def against_uniform(self, seeds: range) -> np.ndarray:
        """[seeds, 2, 2]: `run`'s two figures, for the goal and then for uniform pairs."""
        goal = {"goal": "top", "top": self.top} if self.top else {"goal": "ranking"}
        return np.array([[self.run(seed, each) for each in (goal, UNIFORM)] for seed in seeds])


CAMPAIGNS = {
    "100 arms, 4 batches of 1,000": Campaign(100, 4, 1000),
    "300 arms, 5 of 1,000": Campaign(300, 5, 1000, effort=0.2),
    "1,000 arms, 2 of 1,000": Campaign(1000, 2, 1000, effort=0.05),
    "8 arms, 8 of 50": Campaign(8, 8, 50, effort=2),
    "40 arms, 2 of 5,000": Campaign(40, 2, 5000, effort=0.3),
    "20 arms, 300 of 1, answered 100 late": Campaign(20, 300, 1, late=100),
    "40 arms, 4 of 400, in 4 topics": Campaign(40, 4, 400, topics=4),
    "40 arms, 4 of 400, 8 available": Campaign(40, 4, 400, available=8),
    "40 arms, 4 of 400, 10 added later": Campaign(40, 4, 400, added=10),
    "top 3 of 100, 3 of 1,000": Campaign(100, 3, 1000, top=3, effort=0.3),
    "top 30 of 300, 3 of 1,000": Campaign(300, 3, 1000, top=30, effort=0.1),
}


def batches(options: argparse.Namespace) -> Iterator[list[str]]:
    yield ["study", "seeds", "error", "with uniform pairs", "ratio", "time to ask, against uniform"]
    for name, campaign in CAMPAIGNS.items():
        seeds = range(max(1, round(campaign.effort * options.seeds)))
        errors, seconds = campaign.against_uniform(seeds).T
        (own, uniform), digits = errors.mean(1), 3 if campaign.top else 1
        ratio = f"{own / uniform:.2f}"
        if len(seeds) > 1:
            spread = np.std(errors[0] - own / uniform * errors[1], ddof=1) / uniform
            ratio += f" ± {spread / len(seeds) ** 0.5:.2f}"
        means = (f"{each:.{digits}f}" for each in (own, uniform))
        yield [name, str(len(seeds)), *means, ratio, f"{seconds[0].sum() / seconds[1].sum():.1f}"]


TABLES = (batches,)
