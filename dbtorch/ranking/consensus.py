"""Raters judged by what the other raters say on comparable votes.

A vote's margin is 1 for a win and -1 for a loss. The others' margins in the vote's topic are fitted
by a strength for each arm, and a rater's reliability is the slope of their margins on that fit.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy  # whose packages load on first use
from scipy.special import comb, fdtrc

from dbtorch.data.votes.log import Votes
from dbtorch.data.votes.tallies import rows_by_group
from dbtorch.ranking.cells import Cells, pair_codes, voted_arms
from dbtorch.ranking.covariates import Covariates
from dbtorch.ranking.reliability import Crowd, Reliabilities
from dbtorch.ranking.weighting import EqualSay
from dbtorch.stats.clusters import Partition, crossed, design_effects, partitions

# Raters are left out of the fit in this many folds, so that a crowd costs no more than a few.
_FOLDS = 10
_MAX_SWEEPS = 8
# The search ends once a smaller share of the raters changes its flag.
_SETTLED = 0.002
# Prompts are shared by design if the typical rater has company on this share of their votes.
_SHARED = 0.25
_LEVEL = 0.05
_TINY = 1e-300


def judge_raters(votes: Votes, covariates: Covariates, biases: np.ndarray) -> Reliabilities:
    """Each rater's reliability. `biases` [N] is what the controls add to each vote's logit."""
    assert covariates.rater is not None
    nothing = np.zeros(len(covariates.raters))
    unjudged = Reliabilities.given(nothing, nothing, Crowd())
    rows = np.flatnonzero(votes.first != votes.second)
    if not len(rows):
        return unjudged
    panel = _Panel(votes.take(rows), covariates.take(rows), biases[rows])
    found = panel.settled(unjudged.directions)
    # The mirror image of a solution is one too. Most raters must be on the side that is kept.
    if panel.majority(found) < 0:
        found = panel.settled(-found.directions)
    flagged, turned = np.count_nonzero(found.directions < 1), (found.directions < 0).any()
    if turned and panel.majority(found) <= 0:
        return replace(unjudged, agreed=False)
    if not flagged or panel.chance(unjudged.directions) < _LEVEL:
        return found
    # Among raters with nothing in common, some choice of them agrees by chance.
    choices = float(comb(len(covariates.raters), flagged))
    stands = turned or panel.chance(found.directions) < _LEVEL / choices
    return replace(found if stands else unjudged, agreed=False)


@dataclass(frozen=True)
class _Prediction:
    """What the other raters say of each of N votes."""

    margins: np.ndarray  # [N]
    variances: np.ndarray  # [N]: of the strength of each vote's arms, on average


class _Panel:
    """N votes between different arms, by R raters."""

    def __init__(self, votes: Votes, covariates: Covariates, biases: np.ndarray) -> None:
        assert covariates.rater is not None
        self.rater, self.count, self.counts = covariates.rater, len(covariates.raters), votes.weight
        self.margins, self.leans = 2 * votes.outcome - 1, np.tanh(biases / 2)
        # The floor keeps a log of ties from making every rater certain.
        self.noise = max(np.average(self.margins**2, weights=self.counts), 0.1)
        topic = covariates.topics(len(votes))
        self.say, self.prompt = (
            EqualSay(votes, self.rater, topic),
            self._if_shared(covariates.prompt),
        )
        self.clusters = [
            part for part in partitions(covariates.clusters.values()) if self._splits(part)
        ]
        self.arms = voted_arms(votes)
        # Votes on one pair in one topic are one edge between two cells.
        pair, self.turn = pair_codes(votes)
        self.edge, cells = crossed(topic, pair), self.say.topics
        ends = np.zeros((2, self.edge.max() + 1), np.intp)
        ends[:, self.edge] = np.where(
            self.turn > 0, [cells.first, cells.second], [cells.second, cells.first]
        )
        self.edges = replace(cells, first=ends[0], second=ends[1])
        self.folds = [rows for rows in rows_by_group(self._folds()[self.rater]) if len(rows)]

    def _by_rater(
        self, values: np.ndarray | float, rows: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        return np.bincount(self.rater[rows], self.counts[rows] * values, self.count)

    def _folds(self) -> np.ndarray:
        """Each rater's fold [R]. Those who voted most come first, and have folds of their own."""
        order = np.argsort(-(cast := self._by_rater(1)), kind="stable")
        room = np.minimum(cast[order], cast.sum() / _FOLDS)
        folds = np.zeros(self.count, np.intp)
        folds[order] = (
            np.arange(self.count)
            if self.count <= 2 * _FOLDS
            else (room.cumsum() - room / 2) // room.max().clip(room.sum() / _FOLDS)
        )
        return folds

    def _splits(self, part: Partition) -> bool:
        """Whether some rater's votes lie in several of the clusters."""
        return crossed(part.codes, self.rater).max() + 1 > np.count_nonzero(self._by_rater(1))

    def _if_shared(self, prompt: np.ndarray | None) -> tuple[np.ndarray, np.ndarray] | None:
        """Codes [N] for the prompts, and for each rater's votes on each, if raters share them."""
        if prompt is None:
            return None
        own = crossed(prompt, self.rater)
        company, cast = np.bincount(prompt)[prompt] > np.bincount(own)[own], self._by_rater(1)
        shared = np.median(self._by_rater(company)[cast > 0] / cast[cast > 0]) >= _SHARED
        return (prompt, own) if shared else None

    def majority(self, found: Reliabilities) -> int:
        """How many more raters are kept than turned round, among those who voted."""
        return int(found.directions @ (self._by_rater(1) > 0))

    def settled(self, directions: np.ndarray) -> Reliabilities:
        """Judge each fold of raters in turn, from these `directions` [R], until no flag changes."""
        crowd = Crowd()
        for _ in range(_MAX_SWEEPS):
            before, (predicted, directions) = directions, self._sweep(directions)
            evidence = self._evidence(predicted, directions)
            found = Reliabilities.given(*evidence, crowd := crowd.learned(*evidence))
            if np.mean((directions := found.directions) != before) < _SETTLED:
                break
        # A rater may stray as far as the good ones differ. Each who is cleared adds to that.
        for _ in range(_MAX_SWEEPS):
            before = directions
            if (before == 1).all() or not (tastes := self.say.likeness(*self._turned(before))):
                break
            widened = replace(predicted, variances=predicted.variances + self.noise * tastes)
            found = Reliabilities.given(*self._evidence(widened, before), crowd)
            if np.mean((directions := found.directions) != before) < _SETTLED:
                break
        return found

    def _turned(self, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each vote's margin as a good, unbiased rater's, and how often it counts: [N] each."""
        direction = directions[self.rater]
        return direction * self.margins - self.leans, self.counts * np.abs(direction)

    def _weights(self, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `_turned`, with an equal say for raters who differ."""
        margins, counts = self._turned(directions)
        say = self.say.weights(margins, counts)
        # Unequal weights carry less information than their sum.
        worth = counts @ say / max(counts @ say**2, _TINY)
        return margins, counts * say * worth

    def _sweep(self, directions: np.ndarray) -> tuple[_Prediction, np.ndarray]:
        """Predict each fold from the rest. One fold turns at a time, or two camps would swap."""
        margins, weights = self._weights(directions)
        # Where two camps cancel, only each rater's own votes show how far the arms differ.
        likeness = self.say.topics.likeness(margins, weights, self.arms) or self.say.cells.likeness(
            margins, weights, self.arms
        )
        predicted = _Prediction(self.leans.copy(), np.zeros(len(margins)))
        if not likeness:
            # Among equal arms, a rater who doesn't follow the others isn't careless.
            return predicted, directions
        ridge, directions = 1 / likeness, directions.copy()
        sizes, sums = (np.bincount(self.edge, weights * each) for each in (1, self.turn * margins))
        for rows in self.folds:
            edge, turn, cells = self.edge[rows], self.turn[rows], self.say.topics.take(rows)
            others = (sizes - np.bincount(edge, weights[rows], len(sizes))).clip(0)
            sums -= np.bincount(edge, weights[rows] * turn * margins[rows], len(sizes))
            strengths, precisions = _strengths(self.edges, others, sums, ridge)
            predicted.margins[rows] = (cells.gaps(strengths) + self.leans[rows]).clip(-1, 1)
            predicted.variances[rows] = (
                self.noise * (1 / precisions[cells.first] + 1 / precisions[cells.second]) / 2
            )
            # Only a clear case is turned at once. The sweep's end weighs all the evidence.
            signal = predicted.margins[rows] - self.leans[rows]
            slope = self._by_rater(signal * self.margins[rows], rows)
            clear = np.abs(slope) > 3 * np.sqrt(self.noise * self._by_rater(signal**2, rows))
            directions[clear] = np.sign(slope[clear])
            margins[rows] = directions[self.rater[rows]] * self.margins[rows] - self.leans[rows]
            sums += np.bincount(edge, weights[rows] * turn * margins[rows], len(sizes))
        return predicted, directions

    def _evidence(
        self, predicted: _Prediction, directions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The slope and precision [R] of each rater's log likelihood, for `Reliabilities.given`."""
        signal, leans, margins = predicted.margins, self.leans, self.margins
        # A rater may have more or less of a bias than the others, and be as good.
        own_bias = self._by_rater(signal * leans) / (self._by_rater(leans**2) + self.noise)
        contrast = signal - own_bias[self.rater] * leans
        scale = self._by_rater(contrast * signal).clip(_TINY)
        slopes = self._by_rater(contrast * margins) / scale
        residuals = margins - slopes.clip(-2, 2)[self.rater] * signal
        variances = self.noise * scale
        if self.clusters and ((slopes < 0.5) & (scale > 1e-9)).any():
            scores, held = self.counts * contrast * residuals, self.counts * contrast**2
            independent = np.average(residuals**2, weights=self.counts) * self._by_rater(
                contrast**2
            )
            variances *= design_effects(
                self.rater, self.count, scores, held, independent, self.clusters
            )[0]
        # An error in the others' strengths is common to all of a rater's votes on that arm.
        cells = self.say.cells
        common = cells.totals(self.counts * contrast * np.sqrt(predicted.variances), -1) ** 2
        owner = np.zeros(len(cells), np.intp)
        owner[cells.first] = owner[cells.second] = self.rater
        variances += np.bincount(owner, common, self.count)
        precision = scale**2 / variances.clip(_TINY)
        if self.prompt is not None:
            return self._on_own_prompts(slopes, precision, signal - leans, directions)
        return slopes * precision, precision

    def _on_own_prompts(
        self,
        slopes: np.ndarray,
        precision: np.ndarray,
        signal: np.ndarray,
        directions: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The evidence, if a rater need follow `signal` [N] only as others do on their prompts."""
        assert self.prompt is not None
        (prompt, own), direction = self.prompt, directions[self.rater]
        weights = self.counts * np.abs(direction) * signal
        share = 1 / np.bincount(own)[own]

        def by_others(values: np.ndarray) -> np.ndarray:
            others = np.bincount(prompt, values)[prompt] - np.bincount(own, values)[own]
            return np.bincount(self.rater, share * others, self.count)

        company = by_others(weights * signal).clip(0)
        usual = by_others(weights * (direction * self.margins - self.leans)) / (company + 1e-9)
        precision = precision * company / (company + self.noise * precision + _TINY)
        return usual * slopes * precision, usual**2 * precision

    def chance(self, directions: np.ndarray) -> float:
        """How often raters with nothing in common would agree as well, in these `directions` [R].

        This is an F test of each arm's margin in each topic against the raters' differences in it.
        """
        margins, weights = self._weights(directions)
        cells, parent = self.say.cells, self.say.cells.within(self.say.topics)
        sums, sizes = cells.totals(weights * margins, -1), cells.totals(weights).clip(_TINY)
        shares, totals = sizes / np.bincount(parent, sizes)[parent], np.bincount(parent, sums)
        raters = 1 / np.bincount(parent, shares**2)
        within = np.bincount(parent, (sums - shares * totals[parent]) ** 2 / (1 - shares).clip(0.1))
        if not (several := raters > 1.1).any():
            return 1
        size = np.bincount(parent, sizes)[several]
        ratio = np.sum(totals[several] ** 2 / size) / (np.sum(within[several] / size) + 1e-9)
        distinct = 1 - 1 / self.arms
        freedom = distinct * several.sum(), distinct * np.sum(raters[several] - 1)
        return float(fdtrc(*freedom, ratio))


def _strengths(
    edges: Cells, sizes: np.ndarray, sums: np.ndarray, ridge: float
) -> tuple[np.ndarray, np.ndarray]:
    """Ridge regression of margins on cells' strengths [C], with the precision [C] of each.

    Each of E `edges` has `sizes` [E] votes, whose margins have the `sums` [E].
    """
    linalg, precisions = scipy.sparse.linalg, edges.totals(sizes) + ridge
    shape = (len(edges), len(edges))
    system = linalg.LinearOperator(
        shape, lambda x: edges.totals(sizes * edges.gaps(x), -1) + ridge * x, dtype=float
    )
    scaling = linalg.LinearOperator(shape, lambda x: x / precisions, dtype=float)
    return linalg.cg(system, edges.totals(sums, -1), rtol=1e-3, M=scaling)[0], precisions
