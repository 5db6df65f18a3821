"""What a study claims of a log that it didn't ask for, and what it makes of its raters."""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from .crowds import TOPICS, ByTopic, Pairwise, Repeats, Rng, Voters, study_of
from .verdicts import CYCLE, HEADINGS, SPECIALISTS, Outcome, Rows, covered, is_false, summary

VOTES = 3000
Log = tuple[Voters, pd.DataFrame]


def log_of(
    voters: Voters,
    rng: Rng,
    pairs: Callable[[list[Any]], np.ndarray] | None = None,
    side: float = 0,
) -> pd.DataFrame:
    """`pairs` chooses the arms [N, 2] for the contexts, and `side` is added to each logit."""
    contexts, metadata, logits = voters.questions(VOTES, rng)
    sides = rng.random((VOTES, len(voters.arms))).argsort(1)[:, :2]
    first, second = (sides if pairs is None else pairs(contexts)).T
    won = rng.logistic(size=VOTES) < logits[np.arange(VOTES), first, second] + side
    columns = pd.DataFrame(
        [one or other or {} for one, other in zip(contexts, metadata, strict=True)]
    )
    names = np.array(voters.arms)
    winner = np.where(won, "model_a", "model_b")
    return columns.assign(model_a=names[first], model_b=names[second], winner=winner)


def cycle(rng: Rng) -> Log:
    return (voters := Pairwise(CYCLE)), log_of(voters, rng)


def baseline_first(rng: Rng) -> Log:
    """The second arm is 52 points better, and the judge gives the first side 139."""
    voters, swapped = Voters(np.array([0, 0.3])), rng.random((VOTES, 1)) < 0.1
    return voters, log_of(voters, rng, lambda _: np.where(swapped, [1, 0], [0, 1]), side=0.8)


def repeated_prompts(rng: Rng) -> Log:
    voters = Repeats(np.zeros(2), effects=rng.normal(size=(20, 2)), in_context=False)
    return voters, log_of(voters, rng)


def specialists_at_home(rng: Rng) -> Log:
    """Four votes in five set the generalist against the topic's specialist."""
    voters = ByTopic(SPECIALISTS, {"context": ["topic"]})

    def pairs(contexts: list[Any]) -> np.ndarray:
        own = np.array([1 + TOPICS.index(context["topic"]) for context in contexts])
        at_home = rng.permuted(np.column_stack([0 * own, own]), axis=1)
        return np.where(
            rng.random((VOTES, 1)) < 0.8, at_home, rng.random((VOTES, 4)).argsort(1)[:, :2]
        )

    return voters, log_of(voters, rng, pairs)


def sorted_by_winner(rng: Rng) -> Log:
    return (voters := Voters(np.array([0.5, 0, 0]))), log_of(voters, rng).sort_values("winner")


def winners_and_losers(rng: Rng) -> Log:
    log = log_of(voters := Voters(np.array([0.5, 0, 0])), rng)
    sides = np.where(
        (log.winner == "model_a").to_numpy()[:, None],
        log[["model_a", "model_b"]],
        log[["model_b", "model_a"]],
    )
    return voters, pd.DataFrame(sides, columns=["winner", "loser"])


LOGS = {
    "paper beats rock by 65%, in a cycle": cycle,
    "the baseline first in 90% of rows, to a judge who likes the first": baseline_first,
    "equal arms on 20 prompts": repeated_prompts,
    "a generalist that mostly meets specialists in their own topics": specialists_at_home,
    "Bradley-Terry votes, sorted by their verdict": sorted_by_winner,
    "the same, as winners and losers": winners_and_losers,
}


def imported(make: Callable[[Rng], Log], seed: int) -> Outcome:
    voters, log = make(np.random.default_rng([seed, 24]))
    with study_of(voters, seed) as study:
        study.import_votes(log)
        status, truth = study.status(), voters.win_rates()
        stopped_at = len(log) if status["goal"]["reached"] else None
        wrong = is_false(status, voters, truth)
        return Outcome(wrong, bool(status["changes"]), stopped_at, status, covered(study, truth))


def imports(options: argparse.Namespace) -> Rows:
    yield [f"a log of {VOTES:,} votes", *HEADINGS]
    for name, make in LOGS.items():
        yield [name, *summary([imported(make, seed) for seed in range(options.seeds)])]


def flags_and_rates(seed: int, in_text: bool, reliability: float) -> tuple[str | None, float]:
    """Four raters see two topics, and a fifth sees only the third, where the order is opposite.

    The last of the four has this `reliability`. Returns the fifth's flag, and the model's win rate
    in that topic for the arm that truly wins 88% there.
    """
    rng = np.random.default_rng([seed, 24])
    utilities = np.array([[1.0, 0, -1], [1, 0, -1], [-1, 0, 1]])
    voters = ByTopic(utilities, {"control": "rater"}, in_text=in_text)
    with study_of(voters, seed) as study:
        for _ in range(3):
            contexts, _, logits = voters.questions(400, rng)
            is_third = logits[:, 0, 2] < 0
            raters = np.where(is_third, 4, rng.integers(4, size=400))
            answers = []
            for duel, own, rater in zip(study.ask_many(contexts), logits, raters, strict=True):
                logit = own[voters.arms.index(duel.first), voters.arms.index(duel.second)]
                won = rng.random() < expit(logit * (reliability if rater == 3 else 1))
                answers.append((duel.id, duel.first if won else duel.second, f"r{rater}"))
            study.tell_many(answers)
        flags = {each["rater"]: each["flag"] for each in study.status()["raters"]}
        rate = study.predict(contexts[is_third.argmax()]).win_rates[2, 0]
    return flags["r4"] or (None if (flags["r3"] == "reversed") == (reliability < 0) else "r3"), rate


def lone_rater(options: argparse.Namespace) -> Rows:
    yield ["an honest rater who sees one topic", "a wrong flag", "that topic's votes turned round"]
    cases = {
        "the topic is a category": (False, 1),
        "the topic is in a text": (True, 1),
        "a category, and another rater is truly reversed": (False, -1),
    }
    for name, case in cases.items():
        flags, rates = zip(
            *(flags_and_rates(seed, *case) for seed in range(options.seeds)), strict=True
        )
        yield [name, str(len(flags) - flags.count(None)), str(sum(rate < 0.5 for rate in rates))]


TABLES = (imports, lone_rater)
