"""From votes and their covariates to a ranking."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from dbtorch.data.votes.log import Votes
from dbtorch.data.votes.tallies import Tally
from dbtorch.ranking import judging
from dbtorch.ranking.covariates import Covariates
from dbtorch.ranking.fitting import RankingFit, fit
from dbtorch.ranking.mixture import von_neumann_winner
from dbtorch.ranking.patterns import first_advantage, notable_cycles
from dbtorch.ranking.ratings import POINTS_PER_LOGIT, cautions, on_elo_scale
from dbtorch.ranking.results import Cycle, Effect, Ranking, Rating
from dbtorch.ranking.uncertainty import Uncertainty, rank_ranges
from dbtorch.stats.bradley_terry import differences

# Fewer effective clusters than this say little about how clusters differ.
FEW_CLUSTERS = 5
# An effect whose interval reaches further than this, in log-odds, rests on the prior.
UNKNOWN_EFFECT = 4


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
    for name, rows in (categories or {}).items():
        # A category has too few of a rater's votes to judge them anew.
        some, part = votes.take(rows).compact(), covariates.take(rows)
        if any(shown is None or arm in shown for arm in some.arms):
            groups[name] = rank_fit(fit(some, part, whole.reliabilities), part, shown)
    ranking = replace(rank_fit(whole, covariates, shown), groups=groups)
    if whole.reliabilities is None:
        return ranking
    return judging.with_raters(ranking, votes, covariates, whole.reliabilities, duels)


def rank_fit(
    found: RankingFit, covariates: Covariates, shown: Collection[str] | None = None
) -> Ranking:
    """The ranking that a fit gives. Its warnings are only listed, for the caller to issue."""
    votes = found.design.votes
    order = np.argsort(-found.utilities.round(9), kind="stable")
    if shown is not None:
        order = order[[votes.arms[arm] in shown for arm in order]]
    utilities, count = found.utilities[order], len(order)
    best_first, arms = np.ix_(order, order), [votes.arms[arm] for arm in order]
    tally = corrected = found.design.tally
    plain = []
    if covariates.controls or covariates.rater is not None:
        plain = on_elo_scale(found.design.plain_utilities[order]).tolist()
        outcome, factors = found.corrected()
        corrected = Tally.of(replace(votes, outcome=outcome, counts=votes.weight * factors))
    smoothed = corrected.win_rates(differences(found.utilities))[best_first]
    mixture = von_neumann_winner(smoothed - smoothed.T)
    tally = Tally(tally.wins[best_first], tally.ties[best_first])

    met = np.maximum(tally.met.round(), tally.met > 0).astype(int)
    observed = tally.points / np.where(met > 0, tally.met, np.nan)
    cycles = []
    for cycle in notable_cycles(tally):
        edges = cycle, np.roll(cycle, -1)
        names = [arms[arm] for arm in cycle]
        cycles.append(Cycle(names, observed[edges].tolist(), met[edges].tolist()))

    uncertainty = Uncertainty.of(found, list(covariates.clusters.values())).among(order)
    better = uncertainty.chances_better(utilities)
    margins = uncertainty.margins()
    points = np.append(on_elo_scale(utilities), POINTS_PER_LOGIT * found.effects)
    rows = points[:, None] + POINTS_PER_LOGIT * margins[:, None] * [0, -1, 1]
    effects = zip(covariates.controls, rows[count:].tolist(), strict=True)
    return Ranking(
        ratings=[Rating(arm, *row) for arm, row in zip(arms, rows[:count].tolist(), strict=True)],
        von_neumann={arms[arm]: float(mixture[arm]) for arm in np.flatnonzero(mixture)},
        cycles=cycles,
        first_advantage=first_advantage(votes),
        votes=max(round(votes.weight.sum()), min(len(votes), 1)),
        ties=round(found.design.tally.ties.sum() / 2),
        warnings=cautions(found.design.tally, votes.arms, order),
        win_rates=observed,
        pair_votes=met,
        rank_ranges=rank_ranges(better).tolist(),
        plain_ratings=plain,
        chance_better=better,
        clusters={name: len(np.unique(codes)) for name, codes in covariates.clusters.items()},
        effects=[Effect(name, *row) for name, row in effects],
        notes=_notes(uncertainty, list(covariates.controls)),
    )


def _notes(uncertainty: Uncertainty, controls: list[str]) -> list[str]:
    """Where the votes are too few to trust an effect or an interval."""
    margins = zip(controls, uncertainty.margins()[uncertainty.arms :], strict=True)
    notes = [
        f"These votes say little about the effect of {name}: it hardly varies within pairs of arms."
        for name, margin in margins
        if margin > UNKNOWN_EFFECT
    ]
    effective_clusters = uncertainty.degrees_of_freedom[: uncertainty.arms] + 1
    if few := int(np.sum(effective_clusters < FEW_CLUSTERS - 0.5)):
        notes.append(
            f"For {few} of the arms, most votes lie in fewer than {FEW_CLUSTERS} clusters, so "
            "their intervals are only rough."
        )
    return notes
