"""A study's status in sentences, for the terminal and the results page."""

from collections.abc import Mapping
from typing import Any

from dbtorch.ranking import Rater
from dbtorch.ranking.wording import flagged

Facts = Mapping[str, Any]


def many(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def settings(values: Facts) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())


def counts(status: Facts) -> list[str]:
    answers, version = status["answers"], status["model_version"]
    lines = [f"{many(answers, 'answer')}, {status['pending']:,} pending, model version {version}."]
    if budget := status["goal"]["budget"]:
        spent = "spent" if answers >= budget else f"{answers / budget:.0%} spent"
        lines.append(f"The budget of {many(budget, 'answer')} is {spent}.")
    return lines


def advice(status: Facts, description: Facts) -> list[str]:
    """Whether to stop, and why."""
    goal = status["goal"]
    if not status["arms"]:
        best = [f"The best settings so far: {settings(goal['best'])}"] if goal.get("best") else []
        return [] if goal["error"] is None else [*best, _progress(goal)]
    lines = [_verdict(**status["stop"]) if goal["name"] == "serve" else _progress(goal)]
    if description["context"]:
        lines.append("Best means as one choice for all questions. `recommend` chooses for each.")
    return lines


def flagged_raters(status: Facts, description: Facts) -> list[str]:
    """A summary, and a line for each. Empty if nobody is flagged."""
    if not any(rater["flag"] for rater in status["raters"]):
        return []
    count, *named = flagged([Rater(**rater) for rater in status["raters"]])
    counted = "is discounted" if "rater" in description["control"] else "counts in full"
    return [f"Raters: {count}. A flagged rater {counted}.", *named]


def _verdict(verdict: str, leaders: list[str], margin: float) -> str:
    names = ", ".join(leaders[:5]) + (f" and {len(leaders) - 5} more" if leaders[5:] else "")
    return {
        "best": f"You can stop: {names} beats every other arm.",
        "equivalent": f"You can stop: {names} are equivalent, to within {margin:.1%} of win rate.",
        "open": f"Go on: the best could still be any of {names}.",
    }[verdict]


def _progress(goal: Facts) -> str:
    if (error := goal["error"]) is None:
        return "Go on: the model hasn't been fitted to every arm yet."
    order = ", ".join(goal["order"])
    if "best" in goal:
        state = f"the true best settings would win about {0.5 + error:.0%} of duels against these"
    elif goal["name"] == "ranking":
        state = f"about {error:.1%} of pairs are out of order in {order}"
    elif goal["name"] == "top":
        state = f"the best {goal['top']} are {order}, with a chance of {1 - error:.0%}"
    else:
        state = f"the model orders about {error:.1%} of pairs of candidates wrongly"
    return f"{'You can stop' if goal['reached'] else 'Go on'}: {state}."
