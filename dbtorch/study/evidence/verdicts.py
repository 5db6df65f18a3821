"""What the standings allow a study to claim. Each claim stays valid however often it is checked."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import scipy  # whose packages load on first use

from dbtorch.study.evidence.evidence import Evidence
from dbtorch.study.evidence.head_to_head import reach
from dbtorch.study.evidence.standings import LEVEL, Standings

Name = Literal["open", "best", "equivalent", "cycle"]


class Verdict(NamedTuple):
    """`leaders` are the best arm, the equivalent ones, a cycle in its order, or while it is open,
    the likeliest arm and those that aren't yet known to lose to it.
    """

    name: Name
    leaders: np.ndarray


def leader_of(standings: Standings) -> int:
    """The best rated of the arms that none is known to beat, if the mixture has one."""
    shares = standings.mixture[standings.order]
    is_unbeaten = ~standings.beats[:, standings.order].any(0)
    return int(standings.order[np.argmax((shares > 0) * (1 + is_unbeaten))])


def verdict_of(standings: Standings, margin: float) -> Verdict:
    beats, order, leader = standings.beats, standings.order, leader_of(standings)
    others = order[order != leader]
    rivals = others[~standings.wins[leader, others]]
    if not len(standings.votes):
        return Verdict("open", order)
    if not rivals.size:
        return Verdict("best", np.array([leader]))
    unbeaten = order[~standings.wins[:, order].any(0)]
    if len(unbeaten) > 1 and are_close(standings, margin)[unbeaten[0], unbeaten].all():
        return Verdict("equivalent", unbeaten)
    is_far_behind = standings.leads[leader] > _reach(standings)[leader]
    if is_far_behind[unbeaten].all() and (cycle := _cycle_through(leader, beats)).size:
        return Verdict("cycle", cycle)
    return Verdict("open", np.append(leader, rivals))


def varies_by_context(evidence: Evidence) -> bool:
    """Whether it is known that the best arm differs between contexts."""
    return evidence.answers.has_contexts and (
        _loses_as_predicted(evidence) or _leaders_swap_places(evidence)
    )


def _loses_as_predicted(evidence: Evidence) -> bool:
    """Whether an unbeaten leader loses those of its duels that the model had said it would."""
    standings, answers = evidence.overall, evidence.counted
    leader, votes = leader_of(standings), answers.votes
    side = (votes.first == standings.arms[leader]) * 1 - (votes.second == standings.arms[leader])
    rows = (
        (side * (answers.prediction - 0.5) < 0)
        & evidence.active[votes.first]
        & evidence.active[votes.second]
    )
    if not rows.any() or standings.is_beaten[leader]:
        return False
    shares = votes.weight[rows] / votes.weight[rows].sum()
    loss = shares @ (side * (0.5 - votes.outcome))[rows]
    return bool(loss > reach(np.sqrt(shares @ shares) / 2, standings.level))


def _leaders_swap_places(evidence: Evidence) -> bool:
    """Whether two arms that each lead somewhere are known to beat each other, in other regions."""
    places = [evidence.overall, *evidence.by_region]
    beats = np.any([each.beats for each in places], 0)
    if not (both_ways := beats & beats.T).any():
        return False
    leaders = np.unique([leader_of(each) for each in places])
    return bool(both_ways[np.ix_(leaders, leaders)].any())


def needs_pairs(evidence: Evidence) -> bool:
    """Whether, even in one context, no order of the arms can say what to serve."""
    answers = evidence.answers
    if evidence.active.sum() < 3:
        return False
    if evidence.overall.top_is_beaten and not varies_by_context(evidence):
        return True
    has_topics = answers.has_contexts and answers.regions_are_contexts
    return has_topics and any(each.top_is_beaten for each in evidence.by_region)


def _reach(standings: Standings) -> np.ndarray:
    return reach(standings.deviations, 2 * standings.level)


def are_close(standings: Standings, margin: float, strictness: float = 1) -> np.ndarray:
    """Whether two arms' win rates against each other lie within `margin` of 1/2: [A, A] bool."""
    return np.abs(standings.leads) + strictness * _reach(standings) < margin


def _cycle_through(arm: int, beats: np.ndarray) -> np.ndarray:
    """The fewest arms, from `arm` on, that each beat the next and the last the first. Or none."""
    reached, before = scipy.sparse.csgraph.breadth_first_order(beats, arm)
    cycle = reached[beats[reached, arm]][:1].tolist()
    while cycle and cycle[0] != arm:
        cycle.insert(0, before[cycle[0]])
    return np.array(cycle, int)


@dataclass(frozen=True)
class Order:
    """The claim that no arm beats one above it by more than the `margin`.

    With a `top`, it is only that no arm outside the best so many beats one of them by more.
    """

    standings: Standings
    top: int | None
    margin: float

    @property
    def arms(self) -> np.ndarray:
        """The best first. The ratings give way to an arm that is known to beat all others."""
        order, leader = self.standings.order, leader_of(self.standings)
        if self.standings.mixture[leader] < 1:
            return order
        return np.append(leader, order[order != leader])

    @property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The arms above and below, in each pair that the claim is about."""
        above, below = np.triu_indices(len(arms := self.arms), 1)
        crossing = (above < self.top) & (below >= self.top) if self.top else slice(None)
        return arms[above[crossing]], arms[below[crossing]]

    @property
    def error(self) -> float:
        """The expected share of pairs out of order, or with a `top` the chance that it is wrong."""
        standings, (above, below) = self.standings, self.pairs
        if self.top == 1:
            return float(1 - standings.chances_of_best[self.arms[0]])
        if not self.top:
            scores = standings.leads[above, below] / standings.deviations[above, below].clip(1e-9)
            return float(scipy.special.ndtr(-scores).sum() / max(len(above), 1))
        if standings.beats[below, above].any():
            return 1.0
        inside, outside = np.split(standings.draws[:, self.arms], [self.top], axis=1)
        return float(np.mean(inside.min(1) < outside.max(1, initial=-np.inf)))

    def is_rated(self, strictness: float = 1) -> bool:
        """Whether the ratings say that the claim holds."""
        pairs = self.pairs
        level = min(LEVEL, 2 * LEVEL / max(len(pairs[0]), 1))
        margins = strictness * reach(self.standings.deviations[pairs], level)
        return bool((self.standings.leads[pairs] - margins > -self.margin).all())

    def unconfirmed(self) -> tuple[np.ndarray, np.ndarray]:
        """The `pairs` whose own duels don't yet bear it out."""
        above, below = self.pairs
        lacking = self.standings.records.least_leads(LEVEL)[above, below] <= -self.margin
        return above[lacking], below[lacking]

    @property
    def is_reached(self) -> bool:
        return self.is_rated() and not self.unconfirmed()[0].size
