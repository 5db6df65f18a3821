"""A policy's win rate against one arm, estimated from the duels that happened to be played."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from dbtorch.core.duels import Rounds
from dbtorch.data.text.embedders import embedding_on
from dbtorch.errors import DbtorchError, suggest, warn
from dbtorch.stats.gaussian import Z_95
from dbtorch.study.engines.fitting import Fitter, taught
from dbtorch.study.questions import EncodedQuestions, Question
from dbtorch.study.store import queries
from dbtorch.study.store.rows import DecidedDuel
from dbtorch.study.store.store import Store

# With less than any of these, the interval would say next to nothing.
MIN_DUELS = 10
MIN_EFFECTIVE_DUELS = 5
MIN_COVERED_SHARE = 1 / 3
FOLDS = 2
# On the questions that the weights leave to the model, it may be off by this much in win rate.
MODEL_ERROR = 0.1


@dataclass(frozen=True)
class Estimate:
    """A policy's win rate against an arm, in which a tie counts half.

    Attributes:
        win_rate: The estimate, whose 95% interval runs from `low` to `high`.
        duels: How many were between the policy's choice and the arm.
        effective_duels: What those are worth, given their unequal weights.
    """

    win_rate: float
    low: float
    high: float
    duels: int
    effective_duels: float


def evaluate(fitter: Fitter, policy: Any, against: str, doubly_robust: bool) -> Estimate:
    if isinstance(policy, type):
        raise DbtorchError(f"The policy is the class {policy.__name__}. Give an instance of it.")
    log = everything = _read(fitter.store)
    known = dict.fromkeys(str(name) for duel in log for name in duel.question.available)
    if against not in known:
        raise DbtorchError(f"No answered duel offered {against!r}. {suggest(against, known)}")
    log = _offering(log, {against})
    plays = [_play(policy, duel.question) for duel in log]
    # Whole stretches of the log go, and not just the questions where the policy wanted a missing
    # arm, since that would change the mix of contexts.
    lacking = {
        name
        for duel, play in zip(log, plays, strict=True)
        for name in play.keys() - map(str, duel.question.available)
    }
    for name in lacking - known.keys():
        raise DbtorchError(
            f"The policy chose {name!r}, which no answered duel offered. {suggest(name, known)}"
        )
    if lacking:
        log = _offering(log, lacking)
        plays = [_play(policy, duel.question) for duel in log]
    plain = _estimate(log, plays, against)
    if not doubly_robust or not plain.duels:
        return plain
    return _with_model(
        plain, log, plays, against, _predictions(fitter, everything, log, plays, against)
    )


def _read(store: Store) -> list[DecidedDuel]:
    rows = [duel for duel in queries.decided_duels(store) if duel.probability is not None]
    if not rows:
        raise DbtorchError(
            "There is nothing to evaluate on. Ask and answer some duels: imported votes don't "
            "count, since their probabilities aren't known."
        )
    return [duel._replace(first=str(duel.first), second=str(duel.second)) for duel in rows]


def _offering(log: list[DecidedDuel], names: set[str]) -> list[DecidedDuel]:
    kept = [duel for duel in log if names <= set(map(str, duel.question.available))]
    if not kept:
        raise DbtorchError(f"No answered duel offered all of {sorted(names)}. Ask some that do.")
    if len(kept) < len(log):
        warn(f"Left out {len(log) - len(kept):,} duels that didn't offer all of {sorted(names)}.")
    return kept


def _play(policy: Any, question: Question) -> dict[str, float]:
    """The arms that the policy may serve, with their probabilities."""
    if hasattr(policy, "recommend"):
        policy = policy.recommend(question.context, question.candidates, question.available)
    elif callable(policy):
        policy = policy(question.context, *([question.candidates] if question.candidates else []))
    if isinstance(policy, str | int | np.integer):
        return {str(policy): 1.0}
    shares = np.array([])
    if isinstance(policy, Mapping) and all(np.isscalar(share) for share in policy.values()):
        shares = np.array(list(policy.values()))
    if shares.dtype.kind not in "biuf" or not abs(shares.sum() - 1) < 1e-6 or shares.min() < 0:
        raise DbtorchError(
            f"A policy gives an arm, or {{arm: probability}} that sums to 1; got {policy!r:.80}."
        )
    return {str(name): float(share) for name, share in policy.items() if share > 0}


def _weights_and_wins(
    log: Sequence[DecidedDuel], plays: Sequence[dict[str, float]], against: str
) -> np.ndarray:
    """[2, N]. A duel has a weight only if it set a choice of the policy's against the arm."""
    found = np.zeros((2, len(log)))
    for row, (duel, play) in enumerate(zip(log, plays, strict=True)):
        if (duel.first == against) != (duel.second == against):
            rival = duel.second if duel.first == against else duel.first
            # The two orders of a pair are equally likely.
            won = duel.outcome if rival == duel.first else 1 - duel.outcome
            found[:, row] = play.get(rival, 0) / (2 * (duel.probability or math.inf)), won
    return found


def _predictions(
    fitter: Fitter,
    everything: Sequence[DecidedDuel],
    log: Sequence[DecidedDuel],
    plays: Sequence[dict[str, float]],
    against: str,
) -> np.ndarray:
    """The win rates against the arm, of the policy and of the rival that was played: [2, N].

    Each comes from a linear model that never saw that duel.
    """
    snapshot = fitter.store.snapshot()
    assert snapshot.encoding is not None
    with embedding_on(fitter.device):
        ((_, rounds),) = EncodedQuestions(
            [duel.question for duel in everything], snapshot.encoding
        ).chunks(whole=True)
    encoding = snapshot.encoding.fitted(rounds.contexts, np.ones(len(rounds)))
    rounds = Rounds(encoding.spec.unflatten(encoding.inputs(rounds.contexts)), rounds.candidates)
    names = [list(map(str, duel.question.names)) for duel in everything]
    sides = np.array(
        [
            [own.index(d.first), own.index(d.second)]
            for own, d in zip(names, everything, strict=True)
        ]
    )
    duels = rounds.duels(sides[:, 0], sides[:, 1], np.array([duel.outcome for duel in everything]))
    folds, rates = np.arange(len(everything)) % FOLDS, [np.empty(0)] * len(everything)
    wanted = {id(duel) for duel in log}
    rows = np.flatnonzero([id(duel) in wanted for duel in everything])
    for fold in range(FOLDS):
        stand_in = fitter.stand_in(encoding, len(snapshot.arms))
        learner: Any = taught(stand_in, duels[np.flatnonzero(folds != fold)])
        unseen = rounds[some := rows[folds[rows] == fold]]
        for row, (scores,) in zip(
            some, learner.scores(learner.outputs(unseen)[:, None], unseen), strict=True
        ):
            rates[row] = expit(scores - scores[names[row].index(against)])
    found = []
    for row, duel, play in zip(rows, log, plays, strict=True):
        served = sum(share * rates[row][names[row].index(name)] for name, share in play.items())
        found.append([served, rates[row][sides[row, int(duel.first == against)]]])
    return np.transpose(found)


def _with_model(
    plain: Estimate,
    log: Sequence[DecidedDuel],
    plays: Sequence[dict[str, float]],
    against: str,
    predictions: np.ndarray,
) -> Estimate:
    """Doubly robust: the model's estimate, corrected by the weighted mean of its errors.

    Weights are capped at sqrt(N) times their mean (Ionides, 2008), which leaves a little more to
    the model and takes out most of the noise.
    """
    (weights, wins), (served, played) = _weights_and_wins(log, plays, against), predictions
    size, differs = len(log), 1 - np.mean([play.get(against, 0) for play in plays])
    weights = np.minimum(weights, differs * math.sqrt(size)) / size
    covered = weights.sum() / differs
    weights /= max(covered, 1)
    rate = float(np.clip(served.mean() + weights @ (wins - played), 0, 1).round(12))
    # A few duels can all go as predicted, so a coin's variance counts as much as the errors seen.
    noise = weights**2 @ ((wins - played) ** 2 + played * (1 - played)) / 2
    variance = served.var() / size + noise + (differs * max(1 - covered, 0) * MODEL_ERROR) ** 2
    margin = Z_95 * math.sqrt(variance)
    return Estimate(
        rate, max(rate - margin, 0), min(rate + margin, 1), plain.duels, plain.effective_duels
    )


def _estimate(
    log: Sequence[DecidedDuel], plays: Sequence[dict[str, float]], against: str
) -> Estimate:
    """Where the policy serves `against` itself, it wins half. The rest is importance sampling."""
    differs = 1 - float(np.mean([play.get(against, 0) for play in plays]))
    if differs < 1e-9:
        return Estimate(0.5, 0.5, 0.5, 0, 0)
    weights, wins = _weights_and_wins(log, plays, against)
    duels, total = int(np.count_nonzero(weights)), float(weights.sum())
    effective = total**2 / float(weights @ weights) if duels else 0.0
    # The weights should average `differs`. A shortfall stands for questions on which the study
    # hardly ever plays this pair, and on those the policy might win all or nothing.
    covered = min(1, total / (differs * len(log)))
    if duels < MIN_DUELS or effective < MIN_EFFECTIVE_DUELS or covered < MIN_COVERED_SHARE:
        raise DbtorchError(
            f"The log can't support this estimate: {duels:,} duels set the policy's choice against "
            f"{against!r}, are worth {effective:.1f} and stand for {covered:.0%} of the questions. "
            f"It takes {MIN_DUELS}, {MIN_EFFECTIVE_DUELS} and {MIN_COVERED_SHARE:.0%}. Ask more, "
            "with `available` narrowed to those two arms."
        )
    rate = float((weights * wins).sum()) / total
    low, high = _wilson(rate, effective)
    marks = rate, covered * low, 1 - covered * (1 - high)
    rate, low, high = (0.5 + differs * (mark - 0.5) for mark in marks)
    return Estimate(rate, low, high, duels, effective)


def _wilson(rate: float, count: float) -> tuple[float, float]:
    centre = rate * count + Z_95**2 / 2
    margin = Z_95 * math.sqrt(max(0, count * rate * (1 - rate)) + Z_95**2 / 4)
    return (centre - margin) / (count + Z_95**2), (centre + margin) / (count + Z_95**2)
