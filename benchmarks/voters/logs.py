"""Logs of votes that break the Bradley-Terry model, and what `rank` says of them."""

import argparse
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import dbtorch
from dbtorch.ranking import Ranking
from dbtorch.ranking.ratings import on_elo_scale
from dbtorch.stats.bradley_terry import differences, fit_utilities

Rows = Iterator[list[str]]
PLAIN: dict[str, Any] = {"cluster": "none", "control": "none"}
JUDGED: dict[str, Any] = {"rater": "rater"}
SPREAD = np.linspace(1, -1, 6)


@dataclass(frozen=True)
class Log:
    """Votes on arms that are named by their numbers, and the truth about them."""

    frame: pd.DataFrame
    rates: np.ndarray  # [K, K]: how often the row truly beats the column
    flags: Mapping[str, str] = field(default_factory=dict)  # the raters who are truly bad
    of_good: np.ndarray | None = None  # [K, K]: the rates without those, if `rates` has them

    def without_bad_raters(self) -> "Log":
        return self if self.of_good is None else replace(self, rates=self.of_good)

    @property
    def ratings(self) -> np.ndarray:
        """Those that endless votes on all pairs would give: [K]."""
        return on_elo_scale(fit_utilities(1e4 * self.rates, np.full(self.rates.shape, 1e4)))

    @property
    def best(self) -> str | None:
        """The arm that beats every other."""
        beaten = (self.rates > 0.5 + 1e-9).sum(1)
        return str(beaten.argmax()) if beaten.max() == len(beaten) - 1 else None


Voters = Callable[[np.random.Generator], Log]


def random_pairs(rng: np.random.Generator, arms: int, votes: int) -> np.ndarray:
    """[2, N]."""
    first = rng.integers(arms, size=votes)
    return np.stack([first, (first + rng.integers(1, arms, votes)) % arms])


def cast(
    rng: np.random.Generator, pairs: np.ndarray, logits: np.ndarray, **columns: Any
) -> pd.DataFrame:
    """A vote on each of `pairs` [2, N], whose first side has the log-odds `logits` [N]."""
    winner = np.where(rng.random(len(logits)) < expit(logits), "model_a", "model_b")
    first, second = pairs.astype(str)
    return pd.DataFrame({"model_a": first, "model_b": second, "winner": winner, **columns})


def averaged(utilities: np.ndarray, deviation: float) -> np.ndarray:
    """The win rates [K, K], if each of the `utilities` moves by `deviation` from vote to vote."""
    points, weights = np.polynomial.hermite_e.hermegauss(31)
    moved = differences(utilities)[..., None] + np.sqrt(2) * deviation * points
    return expit(moved) @ weights / weights.sum()


def clustered(
    rng: np.random.Generator,
    utilities: np.ndarray,
    votes: int = 3000,
    **columns: tuple[int | Sequence[float], float],
) -> Log:
    """Each column has a number of values, or their shares, and how far each moves each arm."""
    pairs = random_pairs(rng, len(utilities), votes)
    worth, codes = utilities[pairs], {}
    for name, (values, deviation) in columns.items():
        shares = np.full(values, 1 / values) if isinstance(values, int) else np.array(values)
        codes[name] = rng.choice(len(shares), votes, p=shares)
        worth += deviation * rng.normal(size=(len(shares), len(utilities)))[codes[name], pairs]
    deviation = float(np.linalg.norm([each for _, each in columns.values()]))
    return Log(cast(rng, pairs, worth[0] - worth[1], **codes), averaged(utilities, deviation))


def baseline_first(rng: np.random.Generator, lead: float = -0.3, votes: int = 3000) -> Log:
    """Arm 0 meets three others, and is shown first in 90% of rows, to a judge who likes that."""
    utilities = np.array([lead, 0, min(lead, 0) * 2, min(lead, 0) * 2])
    pairs = np.stack([np.zeros(votes, int), rng.integers(1, 4, votes)])
    pairs = np.where(rng.random(votes) < 0.9, pairs, pairs[::-1])
    logits = np.subtract(*utilities[pairs]) + 0.8
    return Log(cast(rng, pairs, logits), expit(differences(utilities)))


def from_rates(
    rng: np.random.Generator,
    wins: Mapping[tuple[int, int], float],
    votes: int = 3000,
    listed_first: float = 0.5,
    side: float = 0,
) -> Log:
    """Pairs with these win rates, or else even, shown as listed in `listed_first` of rows."""
    arms = 1 + max(map(max, wins))
    rates, listed = np.full((arms, arms), 0.5), np.zeros((arms, arms), bool)
    for (one, other), rate in wins.items():
        rates[one, other], rates[other, one], listed[one, other] = rate, 1 - rate, True
    pairs = random_pairs(rng, arms, votes)
    as_listed = rng.random(votes) < listed_first
    pairs = np.where(listed[*pairs] == as_listed, pairs, pairs[::-1])
    return Log(cast(rng, pairs, logit(rates[*pairs]) + side), rates)


CYCLE = {(0, 1): 0.9, (1, 2): 0.7, (2, 0): 0.65}
EVEN_CYCLE = dict.fromkeys(CYCLE, 0.5)
# Arm 0 beats every other, but arm 1 has by far the top rating.
UPSET = {(0, 1): 0.56} | {(arm, weak): (0.6, 0.95)[arm] for arm in (0, 1) for weak in (2, 3, 4)}


def panel(
    rng: np.random.Generator,
    reliabilities: Sequence[float],
    shares: Sequence[float] | None = None,
    utilities: np.ndarray = SPREAD,
    votes: int = 3000,
) -> Log:
    """Raters who cast these `shares` of the votes. The truth is the average rater's."""
    pairs = random_pairs(rng, len(utilities), votes)
    rater = rng.choice(len(reliabilities), votes, p=shares)
    frame = cast(
        rng, pairs, np.take(reliabilities, rater) * np.subtract(*utilities[pairs]), rater=rater
    )
    names = {0: "careless", -1: "reversed"}
    flags = {str(place): names[int(each)] for place, each in enumerate(reliabilities) if each < 1}
    each = expit(np.multiply.outer(reliabilities, differences(utilities)))
    if sum(reliabilities) == 0:
        return Log(frame, each.mean(0))
    return Log(frame, each.mean(0), flags, expit(differences(utilities)))


def specialist(
    rng: np.random.Generator, column: str = "topic", company: float = 0, reversed_raters: int = 0
) -> Log:
    """Rater 5 sees only topic 1, in which the arms' order is the opposite.

    The others vote there in `company` of their rows. `column` has the topic, or one of its prompts.
    """
    pairs, rater = random_pairs(rng, len(SPREAD), 3000), rng.integers(6, size=3000)
    topic = (rater == 5) | (rng.random(3000) < company)
    signs = np.where(topic, -1, 1) * np.where(rater < reversed_raters, -1, 1)
    labels = 1 * topic if column == "topic" else 40 * topic + rng.integers(40, size=3000)
    frame = cast(rng, pairs, signs * np.subtract(*SPREAD[pairs]), rater=rater, **{column: labels})
    share, rates = (1 + 5 * company) / 6, expit(differences(SPREAD))
    flags = {str(each): "reversed" for each in range(reversed_raters)}
    of_good, lost = (1 - share) * rates + share * rates.T, reversed_raters * (1 - 2 * company) / 6
    return Log(frame, of_good - lost * (rates - rates.T), flags, of_good)


def generalist(
    rng: np.random.Generator, edge: float = 1, at_home: float = 0.8, votes: int = 10_000
) -> Log:
    """Arm 0 beats three specialists overall, but mostly meets each in that one's own topic."""
    utilities = edge * np.column_stack([np.zeros(3), 2 * np.eye(3) - 1])  # [topics, K]
    topic, pairs = rng.integers(3, size=votes), random_pairs(rng, 4, votes)
    chosen = np.stack([np.zeros(votes, int), topic + 1])
    chosen = np.where(rng.random(votes) < 0.5, chosen, chosen[::-1])
    pairs = np.where(rng.random(votes) < at_home, chosen, pairs)
    frame = cast(rng, pairs, np.subtract(*utilities[topic, pairs]), topic=topic)
    return Log(frame, np.mean([expit(differences(each)) for each in utilities], 0))


@dataclass(frozen=True)
class Scores:
    """Means over logs."""

    false: float  # an arm that doesn't beat every other is surely first
    named: float  # the arm that does is surely first
    leads: float  # the arm with the top true rating is rated above that with the lowest
    covered: float  # of the 95% intervals
    width: float  # of an interval, in points
    cycles: float  # a cycle is named
    flagged: float  # exactly the bad raters are flagged


def scores(voters: Voters, seeds: int, offset: int = 0, **options: Any) -> Scores:
    """What `rank` with these `options` says of a log for each seed."""
    found = []
    for seed in range(offset, offset + seeds):
        log = voters(np.random.default_rng(seed))
        log = log.without_bad_raters() if "rater" in options else log
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", dbtorch.DbtorchWarning)
            found.append(_scored(dbtorch.rank(log.frame, **options), log))
    return Scores(*np.mean(found, 0).tolist())


def _scored(ranking: Ranking, log: Log) -> list[Any]:
    top, sure = ranking.ratings[0].arm, ranking.rank_ranges[0] == [1, 1]
    low, high = np.transpose([(each.low, each.high) for each in ranking.ratings])
    truth = log.ratings[[int(each.arm) for each in ranking.ratings]]
    flags = {each.rater: each.flag for each in ranking.raters if each.flag}
    verdicts = [sure and top != log.best, sure and top == log.best, truth.argmax() < truth.argmin()]
    covered = np.mean((low < truth) & (truth < high))
    return [*verdicts, covered, np.mean(high - low), bool(ranking.cycles), flags == log.flags]


def _compared(cases: Mapping[str, Voters], seeds: int, **options: Any) -> Rows:
    """Each cell has the figure for votes taken as they are, then that for `options`."""
    yield ["voters", "false verdict", "right verdict", "intervals cover", "their width", "a cycle"]
    for name, voters in cases.items():
        both = [scores(voters, seeds, **each) for each in (PLAIN, options)]
        formats = {
            "false": ".0%",
            "named": ".0%",
            "covered": ".0%",
            "width": ".0f",
            "cycles": ".0%",
        }
        cells = [
            " / ".join(format(getattr(one, key), spec) for one in both)
            for key, spec in formats.items()
        ]
        yield [name, *cells]


EQUAL, AHEAD = np.zeros(6), 0.5 * np.eye(6)[0]
HEAVY = (0.6, 0.1, 0.1, 0.1, 0.1)
CLUSTERS: dict[str, Voters] = {
    "equal arms, 20 prompts": partial(clustered, utilities=EQUAL, prompt_id=(20, 0.7)),
    "the same, ten times the votes": partial(
        clustered, utilities=EQUAL, votes=30_000, prompt_id=(20, 0.7)
    ),
    "two equal arms, 20 prompts": partial(clustered, utilities=EQUAL[:2], prompt_id=(20, 0.7)),
    "300 prompts and 30 raters": partial(
        clustered, utilities=SPREAD, prompt_id=(300, 0.7), rater=(30, 0.4)
    ),
    "four columns": partial(
        clustered,
        utilities=EQUAL,
        question=(30, 0.4),
        task=(12, 0.3),
        user=(100, 0.4),
        judge=(3, 0.2),
    ),
    "2 raters who differ": partial(clustered, utilities=EQUAL, rater=(2, 0.5)),
    "3 raters who differ a little": partial(clustered, utilities=EQUAL, rater=(3, 0.15)),
    "5 who differ, one with 60% of the votes": partial(
        clustered, utilities=EQUAL, rater=(HEAVY, 0.5)
    ),
    "two equal arms, 2 raters who differ": partial(clustered, utilities=EQUAL[:2], rater=(2, 0.2)),
    "two equal arms, 5 raters who differ": partial(clustered, utilities=EQUAL[:2], rater=(5, 0.2)),
    "Bradley-Terry, 2 raters": partial(clustered, utilities=AHEAD, rater=(2, 0)),
    "Bradley-Terry, 5 raters": partial(clustered, utilities=AHEAD, rater=(5, 0)),
    "Bradley-Terry, two arms, 2 raters": partial(
        clustered, utilities=AHEAD[:2], votes=500, rater=(2, 0)
    ),
    "Bradley-Terry, 20 prompts": partial(clustered, utilities=AHEAD, prompt_id=(20, 0)),
}
BIASES: dict[str, Voters] = {
    "a worse baseline, first in 90% of rows": baseline_first,
    "an equal baseline, the same": partial(baseline_first, lead=0),
    "a cycle of 90%, 70% and 65%": partial(from_rates, wins=CYCLE),
    "the same, 300 votes": partial(from_rates, wins=CYCLE, votes=300),
    "the same, each winner first in 90% of rows": partial(from_rates, wins=CYCLE, listed_first=0.9),
    "no cycle, but a side that looks like one": partial(
        from_rates, wins=EVEN_CYCLE, listed_first=0.9, side=0.8
    ),
    "the top rating loses by 56%": partial(from_rates, wins=UPSET),
    "the same, 600 votes": partial(from_rates, wins=UPSET, votes=600),
    "the same, 120 votes": partial(from_rates, wins=UPSET, votes=120),
    "a generalist meets specialists in their topics": generalist,
    "the same, with slight specialists": partial(generalist, edge=0.2),
    "the same, only in their topics": partial(generalist, at_home=1),
}
RATERS: dict[str, Voters] = {
    "five good": partial(panel, reliabilities=[1] * 5, shares=HEAVY),
    "one reversed of five casts 60%": partial(panel, reliabilities=[-1, 1, 1, 1, 1], shares=HEAVY),
    "the same, two arms": partial(
        panel, reliabilities=[-1, 1, 1, 1, 1], shares=HEAVY, utilities=AHEAD[:2]
    ),
    "two reversed of five cast 70%": partial(
        panel, reliabilities=[-1, -1, 1, 1, 1], shares=(0.35, 0.35, 0.1, 0.1, 0.1)
    ),
    "two against two": partial(panel, reliabilities=[-1, -1, 1, 1]),
    "one careless of five casts 60%": partial(panel, reliabilities=[0, 1, 1, 1, 1], shares=HEAVY),
    "one reversed of ten": partial(panel, reliabilities=[-1] + [1] * 9),
    "one reversed casts 60%, and 200 good the rest": partial(
        panel, reliabilities=[-1] + [1] * 200, shares=[0.6] + [0.002] * 200
    ),
    "300 raters, 45 of them bad": partial(panel, reliabilities=[-1] * 15 + [0] * 30 + [1] * 255),
    "3,000 raters, 450 of them bad": partial(
        panel, reliabilities=[-1] * 150 + [0] * 300 + [1] * 2550, votes=10_000
    ),
    "300 good": partial(panel, reliabilities=[1] * 300),
    "equal arms, 5 raters with tastes": partial(clustered, utilities=EQUAL, rater=(5, 0.7)),
    "two equal arms, the same": partial(clustered, utilities=EQUAL[:2], rater=(5, 0.7)),
    "60 prompts, each with one of 20 raters": lambda rng: _own_prompts(
        clustered(rng, SPREAD, prompt_id=(60, 1))
    ),
    "one alone in a topic": specialist,
    "one in a topic that others see": partial(specialist, company=0.1),
    "the same, and one is reversed": partial(specialist, company=0.1, reversed_raters=1),
    "one alone on some prompts": partial(specialist, column="prompt_id"),
    "one on prompts that others see": partial(specialist, column="prompt_id", company=0.1),
    "the same prompts, and one is reversed": partial(
        specialist, column="prompt_id", company=0.1, reversed_raters=1
    ),
}


def _own_prompts(log: Log) -> Log:
    return Log(log.frame.assign(rater=log.frame.prompt_id % 20), log.rates)


def log_clusters(options: argparse.Namespace) -> Rows:
    yield from _compared(CLUSTERS, options.seeds)


def log_biases(options: argparse.Namespace) -> Rows:
    yield from _compared(BIASES, options.seeds)


def log_raters(options: argparse.Namespace) -> Rows:
    """Each cell has the figures for the votes as they are, by default, and with `rater`."""
    yield [
        "raters",
        "false verdict",
        "right verdict",
        "best above worst",
        "intervals cover",
        "right flags",
    ]
    for name, voters in RATERS.items():
        runs = [scores(voters, options.seeds, **each) for each in (PLAIN, {}, JUDGED)]
        keys = ("false", "named", "leads", "covered")
        cells = [" / ".join(f"{getattr(one, key):.0%}" for one in runs) for key in keys]
        if np.ptp(voters(np.random.default_rng(0)).ratings) < 1:
            cells[1:3] = "", ""
        yield [name, *cells, f"{runs[-1].flagged:.0%}"]


TABLES = (log_clusters, log_biases, log_raters)
