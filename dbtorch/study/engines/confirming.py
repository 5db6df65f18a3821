"""Choosing the duels that turn what the ratings suggest into what a study may claim."""

import numpy as np

from dbtorch.study.engines.pairing import Confirmation
from dbtorch.study.evidence.evidence import Evidence
from dbtorch.study.evidence.head_to_head import reach
from dbtorch.study.evidence.standings import Standings
from dbtorch.study.evidence.verdicts import Order, are_close, leader_of
from dbtorch.study.goals import MARGIN, Goal

# Of all duels, by `distinct`. Where an arm may meet itself, each takes the place of one with no
# regret at all.
SHARES = {True: 0.6, False: 0.01}
# The search goes on undisturbed until the leader is so many standard errors ahead of each rival,
CLEAR_LEAD = 1.5
# or until the ratings would settle a claim with this share of their margin of error.
NEARLY = 0.7
_LATEST_ANSWERS, _USUAL_PRESENCE = 200, 0.8


def confirmation_for(evidence: Evidence, goal: Goal, distinct: bool) -> Confirmation:
    if evidence.active.sum() < 2 or not len(evidence.rows):
        return Confirmation()
    standings, share = evidence.overall, SHARES[distinct]
    if goal.name == "serve":
        leader = leader_of(standings)
        below = _unconfirmed_rivals(standings, leader)
        above, slack = np.full(len(below), leader), 0.0
        # Where other arms suit most contexts better, the overall leader's duels are costly.
        votes = evidence.counted.votes
        sides = np.stack([votes.first, votes.second])[:, -_LATEST_ANSWERS:]
        share *= min((sides == standings.arms[leader]).any(0).mean() / _USUAL_PRESENCE, 1) ** 2
    elif (order := Order(standings, goal.top, MARGIN)).is_rated(NEARLY):
        (above, below), slack = order.unconfirmed(), MARGIN
    else:
        return Confirmation()
    needs = _answers_needed(standings, slack)[above, below]
    if not (useful := needs > 0).any():
        return Confirmation()
    pairs = standings.arms[np.stack([above, below], 1)[useful]]
    return Confirmation(pairs, share * needs[useful] / needs.sum())


def _unconfirmed_rivals(standings: Standings, leader: int) -> np.ndarray:
    """None until each is clearly behind the leader, or all but equivalent to it."""
    is_behind = standings.leads[leader] > CLEAR_LEAD * standings.deviations[leader]
    is_close = are_close(standings, MARGIN, NEARLY)[leader]
    if not (is_behind | is_close).all():
        return np.zeros(0, int)
    return np.flatnonzero(is_behind & ~standings.wins[leader])


def _answers_needed(standings: Standings, slack: float) -> np.ndarray:
    """Roughly how many more each pair needs to show a lead above -`slack`: [A, A].

    It is 0 where the pair lacks prompts or raters, and not answers.
    """
    records = standings.records
    lead = np.maximum(standings.leads + slack, MARGIN / 2)
    deviations = lead / 3
    ratio = reach(deviations, 2 * standings.winning_level) / deviations
    needs = np.maximum((ratio / (2 * lead)) ** 2 - records.answers, 10 + records.answers / 5)
    is_plain = records.leads + slack > 1.5 * reach(
        np.sqrt(records.independent), 2 * standings.winning_level
    )
    is_stuck = records.is_saturated | (is_plain & (records.uncovered == 0))
    return needs * ~is_stuck
