"""Voters who tune settings, and whether a study's status and report hold for them."""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from dbtorch import Study

MARGIN = 0.05
# A drift can't be known at once, so claims within so many answers after it aren't judged.
NOTICE = 100
LINE = {"x": (0.0, 1.0)}
PLANE = LINE | {"y": (0.0, 1.0)}
MIXED = LINE | {"whole": (1, 8), "choice": ["a", "b", "c"]}
IDLE = {"idle_number": (0.0, 1.0), "idle_whole": (1, 8), "idle_choice": ["a", "b", "c"]}

# From settings, each a value or an array of them, and a rater, prompt or period: the utilities.
Utility = Callable[[Any, int], Any]


@dataclass(frozen=True)
class Voters:
    """Each answer comes from one of `kinds` utilities. The truth is their mean win rate."""

    space: dict[str, Any]
    utility: Utility
    kinds: int = 1
    shares: tuple[float, ...] | None = None  # of the answers; the truth counts each kind alike
    named_as: str | None = None  # "rater" or "prompt"
    sample_of: int | None = None  # the kinds are drawn from so many, which make the truth
    changes_at: int | None = None  # from kind 0 to kind 1, which is then the truth
    noise: float = 1.0

    def answer(self, study: Study, count: int, rng: np.random.Generator, seed: int) -> None:
        kinds = rng.choice(self.kinds, count, p=self.shares)
        if self.sample_of:
            kinds = np.random.default_rng([seed, 2]).integers(0, self.sample_of, self.kinds)[kinds]
        if self.changes_at:
            kinds[:] = len(study) >= self.changes_at
        prompts = [f"Please write a few lines about the subject number {kind}." for kind in kinds]
        duels, answers = study.ask_many(prompts if self.named_as == "prompt" else count), []
        for duel, kind in zip(duels, kinds, strict=True):
            one, other = (self.utility((duel.candidates or {})[side], kind) for side in "AB")
            winner = "A" if one - other > self.noise * rng.logistic() else "B"
            answers.append((duel.id, winner, f"rater {kind}" if self.named_as == "rater" else None))
        study.tell_many(answers)

    def win_rates(self, settings: dict[str, Any], best: dict[str, Any], answers: int) -> Any:
        kinds = range(self.sample_of or self.kinds)
        if self.changes_at:
            kinds = range(kind := int(answers > self.changes_at), kind + 1)
        gaps = [self.utility(settings, kind) - self.utility(best, kind) for kind in kinds]
        return expit(np.array(gaps) / max(self.noise, 1e-9)).mean(0)

    def shortfall(self, best: dict[str, Any], answers: int) -> float:
        """The true best settings' win rate against `best`, less 1/2."""
        rng = np.random.default_rng(0)
        rivals = {name: _drawn(values, rng) for name, values in self.space.items()}
        return float(np.max(self.win_rates(rivals, best, answers)) - 0.5)


def _drawn(values: Any, rng: np.random.Generator, count: int = 20_000) -> np.ndarray:
    if isinstance(values, list):
        return rng.choice(values, count)
    low, high = values
    return rng.integers(low, high + 1, count) if type(low) is int else rng.uniform(low, high, count)


def hill(settings: Any, top: float = 0.6) -> Any:
    return -12 * (settings["x"] - top) ** 2


def peak(distance: Any, width: float, height: float) -> Any:
    return height * np.exp(-((distance / width) ** 2) / 2)


def three_effects(settings: Any, _: int) -> Any:
    return hill(settings) + 0.3 * settings["whole"] + 1.5 * (np.asarray(settings["choice"]) == "b")


def tastes(settings: Any, kind: int) -> Any:
    """Of 50 kinds, whose favourite values are spread from 0.2 to 0.8."""
    return hill(settings, 0.2 + 0.6 * kind / 49)


STOPPING = {
    "Bradley-Terry, one setting": Voters(LINE, lambda s, _: hill(s)),
    "Bradley-Terry, two settings": Voters(
        PLANE, lambda s, _: 2 * hill(s) - 24 * (s["y"] - 0.3) ** 2
    ),
    "coin flips": Voters(LINE, lambda s, _: 0 * s["x"]),
    "no noise, 12 values": Voters({"x": (1, 12)}, lambda s, _: -abs(s["x"] - 7.2), noise=0),
    "a narrow peak beside a hill": Voters(
        LINE, lambda s, _: hill(s) + peak(s["x"] - 0.15, 0.012, 5)
    ),
    "5 of 50 raters who disagree": Voters(LINE, tastes, 5, named_as="rater", sample_of=50),
    "a reversed rater casts 60%": Voters(
        LINE,
        lambda s, kind: hill(s) * (1 if kind else -1),
        5,
        (0.6, 0.1, 0.1, 0.1, 0.1),
        "rater",
    ),
    "5 raters who agree": Voters(LINE, lambda s, _: hill(s), 5, named_as="rater"),
    "8 of 50 prompts, repeated": Voters(LINE, tastes, 8, named_as="prompt", sample_of=50),
    "the best moves after 200": Voters(
        LINE, lambda s, kind: hill(s, 0.3 if kind else 0.7), changes_at=200
    ),
}
EFFECTS = {
    "one setting of four matters": Voters(LINE | IDLE, lambda s, _: hill(s)),
    "three of six matter": Voters(MIXED | IDLE, three_effects),
    "coin flips": Voters(LINE | IDLE, lambda s, _: 0 * s["x"]),
    "no noise": Voters(LINE | IDLE, lambda s, _: hill(s), noise=0),
    "5 of 50 raters, each with a whim": Voters(
        LINE | IDLE,
        lambda s, kind: hill(s) + (kind / 49 - 0.5) * 6 * s["idle_number"],
        5,
        named_as="rater",
        sample_of=50,
    ),
}


def growing(voters: Voters, seed: int, stops: list[int]) -> Iterator[Study]:
    """One study, at each of so many answers."""
    rng = np.random.default_rng([seed, 1])
    with tempfile.TemporaryDirectory() as folder:
        study = Study.create(Path(folder, "study.db"), space=voters.space, seed=seed, text="hashed")
        for stop in stops:
            voters.answer(study, stop - len(study), rng, seed)
            yield study


class Stop(NamedTuple):
    answers: float  # at the first "You can stop"; infinite if there was none
    is_false: bool
    bounds_held: float  # the share of looks
    changed: bool


def first_stop(voters: Voters, seed: int, stops: list[int]) -> Stop:
    """It follows a study until that says to stop, and with a drift, until it does after that."""
    held, drift, answers = [], voters.changes_at, np.inf
    for study in growing(voters, seed, stops):
        if drift and len(study) < drift + NOTICE:
            continue
        goal = study.status(MARGIN)["goal"]
        truth = voters.shortfall(goal["best"], len(study))
        held.append(truth <= goal["error_bound"])
        if goal["reached"]:
            answers = len(study)
            break
    changed = goal["since_change"]
    return Stop(answers, goal["reached"] and truth > MARGIN, float(np.mean(held)), bool(changed))


class Report(NamedTuple):
    idle_matters: bool  # whether any setting with no effect is said to have one
    found: float  # the share of the other settings that are
    covered: float  # the share of intervals that hold the truth
    whole: float  # the share of settings whose band holds their whole true curve


def judged_report(voters: Voters, study: Study) -> Report:
    fitter: Any = study._engine.fitter  # the page has its curves only as pictures
    effects, best = fitter.findings(fitter.store.snapshot()).effects, study.best()
    idle: list[bool] = []
    found: list[bool] = []
    covered = []
    for name, curve in effects.items():
        rates = voters.win_rates(best | {name: np.array(curve.values)}, best, len(study))
        rates = np.broadcast_to(rates, len(curve.values))
        (idle if name in IDLE or np.ptp(rates) == 0 else found).append(curve.matters)
        covered.append((curve.low <= rates) & (rates <= curve.high))
    shares = (float(np.mean([summary(each) for each in covered])) for summary in (np.mean, np.all))
    return Report(any(idle), float(np.mean(found)) if found else np.nan, *shares)


def settings_stopping(options: argparse.Namespace) -> Iterator[list[str]]:
    yield ["voters", "a false stop", "stopped", "median answers", "bounds held", "a change is seen"]
    stops = [20, 50, 100, 150, 200, 250, 300, 400, 500, 600]
    for name, voters in STOPPING.items():
        answers, false, held, changed = np.transpose(
            [first_stop(voters, seed, stops) for seed in range(options.seeds)]
        )
        median = np.quantile(answers, 0.5, method="lower")
        yield [
            name,
            f"{false.mean():.0%}",
            f"{np.isfinite(answers).mean():.0%}",
            f"{median:.0f}" if np.isfinite(median) else f"over {stops[-1]}",
            f"{held.mean():.0%}",
            f"{changed.mean():.0%}",
        ]


def settings_effects(options: argparse.Namespace) -> Iterator[list[str]]:
    yield [
        "voters",
        "an idle setting matters",
        "real effects found",
        "intervals cover",
        "whole curves",
    ]
    for name, voters in EFFECTS.items():
        reports = [
            judged_report(voters, study)
            for seed in range(options.seeds)
            for study in growing(voters, seed, [20, 40, 70, 100, 150, 200, 250])
            if len(study) == 250
        ]
        yield [name, *("" if np.isnan(mean) else f"{mean:.0%}" for mean in np.mean(reports, 0))]


TABLES = (settings_stopping, settings_effects)
