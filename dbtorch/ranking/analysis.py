"""From votes and their covariates to a ranking."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from dbtorch.data.votes.log import Votes
from dbtorch.ranking import judging
from dbtorch.ranking.covariates import SIDE, Covariates, can_tell_side
from dbtorch.ranking.design import Prior
from dbtorch.ranking.fitting import RankingFit, fit
from dbtorch.ranking.head_to_head import Records, challengers
from dbtorch.ranking.mixture import von_neumann_winner
from dbtorch.ranking.patterns import first_advantage, notable_cycles
from dbtorch.ranking.ratings import MEAN_RATING, POINTS_PER_LOGIT, cautions, listed, on_elo_scale
from dbtorch.ranking.results import Challenger, Cycle, Effect, Ranking, Rating
from dbtorch.ranking.uncertainty import Uncertainty, rank_ranges
from dbtorch.ranking.weighting import untried_shares
from dbtorch.stats.bradley_terry import differences
from dbtorch.stats.gaussian import Z_95

# An effect whose interval reaches further than this, in log-odds, rests on the prior.
UNKNOWN_EFFECT = 4
# How far the side's effect may differ between categories, in log-odds.
_SIDE_DEVIATION = 0.15
# Intervals allow for this many times the shrinkage that is expected from unflagged bad raters.
_ESCAPED_SLACK = 1.5
# A verdict is held back on a lesser sign of misfit than it takes to name a challenger.
_VERDICT_LEVEL = 0.25


def rank_votes(
    votes: Votes,
    covariates: Covariates,
    categories: Mapping[str, np.ndarray] | None = None,
    *,
    shown: Collection[str] | None = None,
    duels: np.ndarray | None = None,
) -> Ranking:
    """The ranking of N `votes`. Its warnings are only listed, for the caller to issue.

    Args:
        votes: Arms may have no votes.
        covariates: What to allow for.
        categories: Each category's rows, to be ranked alone as well.
        shown: The arms to rank, by default all. Votes on the others still inform the fit.
        duels: Codes [N] that votes on one prompt and pair share, for the raters' agreement.
    """
    whole, groups = fit(votes, covariates), {}
    ranking = rank_fit(whole, covariates, shown)
    for name, rows in (categories or {}).items():
        some, part = votes.take(rows).compact(), covariates.take(rows)
        if any(shown is None or arm in shown for arm in some.arms):
            # A category has too few of a rater's votes to judge them anew.
            priors = {} if can_tell_side(some) else _side_prior(ranking.effects)
            groups[name] = rank_fit(fit(some, part, whole.reliabilities, priors), part, shown)
    ranking = replace(ranking, groups=groups)
    if whole.reliabilities is None:
        return ranking
    return judging.with_raters(ranking, votes, covariates, whole.reliabilities, duels)


def _side_prior(effects: list[Effect]) -> dict[str, Prior]:
    """What the whole log's `effects` say of the side in a category that can't tell it."""
    return {
        each.control: (
            each.points / POINTS_PER_LOGIT,
            np.hypot((each.high - each.points) / Z_95 / POINTS_PER_LOGIT, _SIDE_DEVIATION),
        )
        for each in effects
        if each.control == SIDE
    }


def rank_fit(
    found: RankingFit, covariates: Covariates, shown: Collection[str] | None = None
) -> Ranking:
    """The ranking that a fit gives, of the arms `shown` or else of all."""
    votes, clusters = found.design.votes, list(covariates.clusters.values())
    order = np.argsort(-found.utilities.round(9), kind="stable")
    if shown is not None:
        order = order[[votes.arms[arm] in shown for arm in order]]
    utilities, arms = found.utilities[order], [votes.arms[arm] for arm in order]
    tally, best_first = found.design.tally, np.ix_(order, order)
    met = np.maximum(tally.met.round(), tally.met > 0).astype(int)[best_first]
    uncertainty = Uncertainty.of(found, clusters).among(order)
    records = Records.of(found, uncertainty).among(order)
    smoothed = records.tally.win_rates(differences(utilities))
    mixture = von_neumann_winner(smoothed - smoothed.T)
    rates, rivals = records.win_rates, challengers(records, utilities, uncertainty)
    cycles = [(cycle, (cycle, np.roll(cycle, -1))) for cycle in notable_cycles(records)]
    better, margins = uncertainty.chances_better(utilities), uncertainty.margins()
    rows = _intervals(found, covariates, utilities, margins).tolist()
    effects = zip(covariates.controls, rows[len(arms) :], strict=True)
    is_plain = not covariates.controls and covariates.rater is None and (found.influence == 1).all()
    plain = [] if is_plain else on_elo_scale(found.design.plain_utilities[order]).tolist()
    # Ratings can't order the top arm against one that it may not beat, or those in its cycles.
    unordered = {*rivals, *(arm for cycle, _ in cycles if 0 in cycle for arm in cycle)}
    if rank_ranges(better)[0, 1] == 1:
        unordered |= set(challengers(records, utilities, uncertainty, _VERDICT_LEVEL))
    return Ranking(
        ratings=[Rating(arm, *row) for arm, row in zip(arms, rows, strict=False)],
        von_neumann={arms[arm]: float(mixture[arm]) for arm in np.flatnonzero(mixture)},
        cycles=[
            Cycle([arms[arm] for arm in cycle], rates[edges].tolist(), met[edges].tolist())
            for cycle, edges in cycles
        ],
        first_advantage=first_advantage(votes, uncertainty.partitions),
        votes=max(round(votes.weight.sum()), min(len(votes), 1)),
        ties=round(tally.ties.sum() / 2),
        warnings=cautions(tally, votes.arms, order),
        win_rates=tally.points[best_first] / np.where(met > 0, tally.met[best_first], np.nan),
        pair_votes=met,
        rank_ranges=_rank_ranges(better, unordered).tolist(),
        plain_ratings=plain,
        chance_better=better,
        clusters={name: len(pd.unique(codes)) for name, codes in covariates.clusters.items()},
        effects=[Effect(name, *row) for name, row in effects],
        notes=_notes(found, covariates, order, margins[len(arms) :]),
        challengers=[
            Challenger(arms[arm], float(rates[arm, 0]), int(met[arm, 0])) for arm in rivals
        ],
    )


def _intervals(
    found: RankingFit, covariates: Covariates, utilities: np.ndarray, margins: np.ndarray
) -> np.ndarray:
    """Each of the `utilities` [S] and each effect in points, with its interval's ends: [S + C, 3].

    Bad raters who escape a flag draw them all towards 0, so the intervals reach further out.
    """
    values, stretch = np.append(utilities - utilities.mean(), found.effects), 0.0
    if found.reliabilities is not None and covariates.rater is not None:
        weights = found.design.votes.weight * np.abs(found.influence)
        say = np.bincount(covariates.rater, weights, len(covariates.raters))
        escaped = found.reliabilities.escaped(say)
        stretch = _ESCAPED_SLACK * escaped / max(1 - escaped, 0.5)
    low = values - margins + stretch * values.clip(max=0)
    high = values + margins + stretch * values.clip(min=0)
    points = POINTS_PER_LOGIT * np.column_stack([values, low, high])
    points[: len(utilities)] += MEAN_RATING
    return points


def _rank_ranges(better: np.ndarray, unordered: set[int]) -> np.ndarray:
    """As `rank_ranges`, if the first arm and those `unordered` may come in any order."""
    ranges = rank_ranges(better)
    if unordered:
        members = [*unordered | {0}]
        ranges[members, 0] = 1
        ranges[members, 1] = np.maximum(ranges[members, 1], len(members))
    return ranges


def _notes(
    found: RankingFit, covariates: Covariates, shown: np.ndarray, margins: np.ndarray
) -> list[str]:
    """Why some intervals are wide. `margins` [C] are those of the effects."""
    votes = found.design.votes
    notes = [
        f"These votes say little about the effect of {name}: it hardly varies within pairs of arms."
        for name, margin in zip(covariates.controls, margins, strict=True)
        if margin > UNKNOWN_EFFECT
    ]
    if found.reliabilities is not None and not found.reliabilities.agreed:
        notes.append(
            "Too few raters agree to be sure which of them are right, so no order is sure. Add "
            "raters, or leave out those whom you know to be wrong."
        )
    if covariates.equal_mix is not None:
        untried = untried_shares(votes, covariates.equal_mix)
        if len(kept := shown[untried[shown] > 0]):
            names = listed([votes.arms[arm] for arm in kept])
            notes.append(
                f"Some topics have no votes on {names}, which widens the overall intervals."
            )
    return notes
