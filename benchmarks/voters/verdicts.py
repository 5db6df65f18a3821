"""What a study claims of named arms, with the status read after every batch."""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from dbtorch import Study
from dbtorch.ranking.analysis import rank_fit
from dbtorch.ranking.ratings import on_elo_scale
from dbtorch.stats.bradley_terry import fit_utilities
from dbtorch.study.analysis.status import analyse
from dbtorch.study.study import engine_of

from .crowds import (
    ByNumbers,
    ByTopic,
    Pairwise,
    Panel,
    Repeats,
    Rng,
    Tastes,
    Voters,
    gaps,
    leading,
    looks,
    study_of,
    vote,
    win_rates,
)

Rows = Iterator[list[str]]
Maker = Callable[[Rng], Voters]
MARGIN = 0.05
CYCLE = win_rates(3, {(0, 1): 0.9, (1, 2): 0.7, (2, 0): 0.65})
# The first arm beats all, and the second beats the rest by far more.
UPSET = win_rates(5, {(0, 1): 0.56} | {(i, j): (0.6, 0.95)[i] for i in (0, 1) for j in (2, 3, 4)})
SPECIALISTS = np.column_stack([np.full(3, 1.5), 2.5 * np.eye(3)])
REVERSED = {"shares": (0.6, 0.1, 0.1, 0.1, 0.1), "reliability": (-1, 1, 1, 1, 1)}


def crosswise(contexts: np.ndarray) -> np.ndarray:
    """The first arm is best in two opposite quarters, and worst in the others."""
    return np.sign(contexts[:, :1] * contexts[:, 1:2]) * [1.5, 0, 0]


def curved(contexts: np.ndarray) -> np.ndarray:
    """The first two arms are equal overall, and a line fits neither."""
    return np.sign(contexts[:, :1]) * np.minimum(contexts[:, :1] ** 2, 3) * [2, 0, 0]


def linear(rng: Rng) -> Voters:
    weights = rng.normal(size=(3, 5))
    return ByNumbers(np.zeros(5), effect=lambda contexts: contexts @ weights)


# Each with the most answers that it gets.
MISFITS: dict[str, tuple[Maker, int]] = {
    "coin flips": (lambda _: Voters(np.zeros(2)), 2000),
    "coin flips, ten times as many": (lambda _: Voters(np.zeros(2)), 20_000),
    "Bradley-Terry voters, 8 arms": (lambda rng: Voters(leading(8, 0.5, rng)), 3000),
    "coin flips, 30 arms": (lambda _: Voters(np.zeros(30)), 3000),
    "two arms, each best in one of two topics": (lambda _: ByTopic(1.5 * np.eye(2)), 2000),
    "the same, with the topic in a text": (lambda _: ByTopic(1.5 * np.eye(2), in_text=True), 1000),
    "a generalist and three specialists": (lambda _: ByTopic(SPECIALISTS), 2500),
    "six topics, with their own utilities": (lambda rng: ByTopic(rng.normal(0, 0.7, (6, 4))), 2500),
    "utilities linear in three numbers": (linear, 2000),
    "utilities that no line fits": (lambda _: ByNumbers(np.array([0, 0, -1]), effect=curved), 2000),
    "an arm that is best in opposite quarters": (
        lambda _: ByNumbers(np.zeros(3), effect=crosswise, dim=2),
        2000,
    ),
    "equal arms, 20 prompts as contexts": (
        lambda rng: Repeats(np.zeros(2), effects=rng.normal(size=(20, 2))),
        1000,
    ),
    "equal arms, 20 prompts from a file": (
        lambda rng: Repeats(np.zeros(2), effects=rng.normal(size=(20, 2)), in_context=False),
        2000,
    ),
    "equal arms, 5 raters with their own tastes": (
        lambda rng: Tastes(np.zeros(2), effects=rng.normal(0, 0.5, (5, 2))),
        2000,
    ),
    "the same with 10, who vote in shifts": (
        lambda rng: Tastes(np.zeros(2), effects=rng.normal(0, 0.5, (10, 2)), shifts=20),
        2000,
    ),
    "a cycle of 90%, 70% and 65%": (lambda _: Pairwise(CYCLE), 1500),
    "the best arm isn't the best rated": (lambda _: Pairwise(UPSET), 4000),
    "a reversed rater of five casts 60%": (
        lambda _: Panel(np.array([1.0, 0, -1]), **REVERSED),  # type: ignore[arg-type]
        1500,
    ),
    'the same, with `control="rater"`': (
        lambda _: Panel(np.array([1.0, 0, -1]), {"control": "rater"}, **REVERSED),  # type: ignore[arg-type]
        1500,
    ),
    "the goal `ranking`, with the cycle": (lambda _: Pairwise(CYCLE, {"goal": "ranking"}), 1500),
    "the goal `top`, where the best isn't the best rated": (
        lambda _: Pairwise(
            win_rates(3, {(0, 1): 0.6, (0, 2): 0.6, (1, 2): 0.97}), {"goal": "top", "top": 1}
        ),
        2000,
    ),
}
FITS: dict[str, Maker] = {
    "2 arms, the best ahead by 0.4 log-odds": lambda rng: Voters(leading(2, 0.4, rng)),
    "8 arms, ahead by 0.5": lambda rng: Voters(leading(8, 0.5, rng)),
    "17 arms, ahead by 0.3": lambda rng: Voters(leading(17, 0.3, rng)),
    "8 arms, 5 raters": lambda rng: Voters(leading(8, 0.5, rng), raters=5),
    "8 arms, 20 prompts that don't matter": lambda rng: Repeats(
        leading(8, 0.5, rng), in_context=False
    ),
    "8 arms, numbers that don't matter": lambda rng: ByNumbers(leading(8, 0.5, rng)),
    "5 arms, topics that don't matter": lambda rng: ByTopic(np.tile(leading(5, 0.5, rng), (4, 1))),
    "two equal arms ahead of two others": lambda _: Voters(np.array([0, 0, -0.7, -1])),
}


def is_false(status: dict[str, Any], voters: Voters, truth: np.ndarray) -> bool:
    """Whether it makes a claim about the arms that their true win rates [K, K] belie."""
    found = status["overall"]
    leaders = [voters.arms.index(arm) for arm in found["leaders"]]
    first, others = leaders[0], np.arange(len(truth)) != leaders[0]
    order = [voters.arms.index(arm) for arm in status["goal"]["order"]]
    below = [
        (arm, other)
        for place, arm in enumerate(order)
        for other in range(len(truth))
        if other not in order[:place]
    ]
    if status["goal"]["reached"] and status["goal"]["name"] != "serve":
        return any(truth[pair] < 0.5 - MARGIN for pair in below)
    return bool(
        {
            "open": False,
            "best": truth[first, others].min() <= 0.5 + 1e-9,
            "equivalent": truth[first].min() < 0.5 - MARGIN
            or truth[first, leaders].max() > 0.5 + MARGIN,
            "cycle": truth[leaders, np.roll(leaders, -1)].min() <= 0.5,
            "depends": not voters.varies,
        }[found["verdict"]]
    )


def served_regret(study: Study, voters: Voters) -> float:
    """How far above 1/2 the best arm for each question wins against the recommendation."""
    contexts, _, logits = voters.questions(500, np.random.default_rng(1))
    plays = np.array([list(play.values()) for play in study.recommend_many(contexts)])
    return float(np.vecdot(expit(logits), plays[:, None]).max(1).mean() - 0.5)


def covered(study: Study, truth: np.ndarray) -> list[bool]:
    """Whether each interval of the report holds the true rating. Empty if no ratings are true."""
    utilities = fit_utilities(1e6 * truth, np.full(truth.shape, 1e6))
    if np.abs(expit(gaps(utilities)) - truth).max() > 0.02:
        return []
    standings = analyse(engine_of(study), MARGIN).evidence.overall
    ratings = dict(zip(standings.names, on_elo_scale(utilities), strict=True))
    found = rank_fit(standings.fit, standings.covariates).ratings
    return [each.low <= ratings[each.arm] <= each.high for each in found]


class Outcome(NamedTuple):
    was_wrong: bool  # at any look
    changed: bool  # was a change ever reported
    stopped_at: int | None
    last: dict[str, Any]
    covered: list[bool]


def outcome_of(make: Maker, most: int, seed: int) -> Outcome:
    voters = make(rng := np.random.default_rng([seed, 24]))
    truth, wrong, changed, stopped_at = voters.win_rates(), False, False, None
    with study_of(voters, seed) as study:
        for status in looks(study, voters, most, rng):
            wrong |= is_false(status, voters, truth)
            changed |= bool(status["changes"])
            if status["goal"]["reached"] and stopped_at is None:
                stopped_at = status["answers"]
                if "regret" in status["goal"]:
                    wrong |= served_regret(study, voters) > MARGIN
        return Outcome(wrong, changed, stopped_at, status, covered(study, truth))


def summary(found: Sequence[Outcome]) -> list[str]:
    wrong, changed, stops, last, covers = zip(*found, strict=True)
    verdicts = Counter(status["overall"]["verdict"] for status in last).most_common()
    held = [each for some in covers for each in some]
    return [
        *map(str, (sum(wrong), sum(changed), len(stops) - stops.count(None))),
        ", ".join(f"{verdict} {count}" for verdict, count in verdicts),
        f"{np.mean(held):.0%}" if held else "",
    ]


HEADINGS = ["a false claim", "a false change", "could stop", "last verdict", "intervals cover"]


def misfits(options: argparse.Namespace) -> Rows:
    yield ["voters", "answers", "studies", *HEADINGS]
    for name, (make, most) in MISFITS.items():
        seeds = range(options.seeds if most < 10_000 else -(-options.seeds // 4))
        found = [outcome_of(make, most, seed) for seed in seeds]
        yield [name, f"{most:,}", str(len(seeds)), *summary(found)]


def first_verdict(make: Maker, seed: int, most: int = 12_000) -> tuple[int, bool]:
    """The answers until the study's first verdict, and whether it is true."""
    voters = make(rng := np.random.default_rng([seed, 24]))
    with study_of(voters, seed) as study:
        for status in looks(study, voters, most, rng):
            if (stop := status["stop"])["verdict"] != "open":
                break
    claims = {"overall": stop, "goal": {"order": [], "reached": False}}
    is_true = stop["verdict"] != "open" and not is_false(claims, voters, voters.win_rates())
    return status["answers"], is_true


def fits(options: argparse.Namespace) -> Rows:
    yield ["Bradley-Terry voters", "median answers to a verdict", "true verdicts"]
    for name, make in FITS.items():
        answers, true = zip(
            *(first_verdict(make, seed) for seed in range(options.seeds)), strict=True
        )
        yield [name, f"{np.median(answers):,.0f}", str(sum(true))]


def degraded(make: Maker, fall: float, seed: int, most: int = 2000) -> tuple[int, int]:
    """The first arm loses `fall` log-odds after 2,000 answers.

    Returns how many more it takes until it isn't served, and until the status names it as changed.
    """
    voters = make(rng := np.random.default_rng([seed, 24]))
    served, named = 0, 0
    with study_of(voters, seed) as study:
        while len(study) < 2000:
            vote(study, voters, 100, rng)
        voters.utilities[..., 0] -= fall
        context = voters.questions(1, rng)[0][0]
        while len(study) < 2000 + most:
            vote(study, voters, 50, rng)
            is_served = study.recommend(context)["arm0"] > 0.5
            is_named = any("arm0" in change["arms"] for change in study.status()["changes"])
            served, named = len(study) - 2000 if is_served else served, named + 50 * (not is_named)
            if is_named and not is_served:
                break
    return served + 50, named + 50


DRIFTS: dict[str, tuple[Maker, float]] = {
    "5 arms; the best, ahead by 0.5, falls by 1": (lambda rng: Voters(leading(5, 0.5, rng)), 1),
    "the same, by 2": (lambda rng: Voters(leading(5, 0.5, rng)), 2),
    "2 arms, by 1": (lambda rng: Voters(leading(2, 0.5, rng)), 1),
    "17 arms, by 1": (lambda rng: Voters(leading(17, 0.5, rng)), 1),
    "5 arms and 5 raters, by 1": (lambda rng: Voters(leading(5, 0.5, rng), raters=5), 1),
    "5 arms and a context of numbers, by 1": (lambda rng: ByNumbers(leading(5, 0.5, rng)), 1),
}


def drift(options: argparse.Namespace) -> Rows:
    yield [
        "voters",
        "answers until it isn't served: median",
        "within 600",
        "until the status says so",
    ]
    for name, (make, fall) in DRIFTS.items():
        served, named = np.array([degraded(make, fall, seed) for seed in range(options.seeds)]).T
        yield [
            name,
            f"{np.median(served):.0f}",
            str(np.sum(served <= 600)),
            f"{np.median(named):.0f}",
        ]


TABLES = (misfits, fits, drift)
