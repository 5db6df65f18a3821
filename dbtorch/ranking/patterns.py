"""What one rating for each arm can't show: cycles, and a bias towards the side shown first."""

import numpy as np
from scipy.special import bdtrc

from dbtorch.data.votes.log import Votes
from dbtorch.data.votes.tallies import Tally, count_pairs
from dbtorch.ranking.results import FirstAdvantage
from dbtorch.stats.gaussian import Z_95

LEVEL = 0.05
MAX_CYCLES = 10


def notable_cycles(tally: Tally) -> list[list[int]]:
    """Triples in which each arm beats the next by more than chance explains, the surest first.

    Each edge must pass a one-sided sign test. The more triples there are, the stricter the test,
    so that arms which are all equal show a cycle with probability at most `LEVEL`.
    """
    wins = tally.wins.round().astype(int)
    p_values = bdtrc(wins - 1, wins + wins.T, 0.5)
    met = (tally.met > 0).astype(float)
    directed_triples = np.sum(met @ met * met) / 3
    beats = p_values <= min(LEVEL, (LEVEL / max(directed_triples, 1)) ** (1 / 3))
    found: list[tuple[float, list[int]]] = []
    for one in range(len(wins)):
        later = np.arange(len(wins)) > one
        below, above = np.flatnonzero(beats[one] & later), np.flatnonzero(beats[:, one] & later)
        rows, columns = np.nonzero(beats[np.ix_(below, above)])
        two, three = below[rows], above[columns]
        weakest = np.max([p_values[one, two], p_values[two, three], p_values[three, one]], 0)
        surest = np.argsort(weakest, kind="stable")[:MAX_CYCLES]
        found += [(weakest[each], [one, int(two[each]), int(three[each])]) for each in surest]
    return [cycle for _, cycle in sorted(found)[:MAX_CYCLES]]


def first_advantage(votes: Votes) -> FirstAdvantage | None:
    """The first side's win rate, averaged over both orders of a pair so that strength cancels."""
    shown = count_pairs(votes)
    both = (shown > 0) & (shown.T > 0)
    if not votes.ordered or not both.any():
        return None
    counts, opposite = shown[both], shown.T[both]
    rates = count_pairs(votes, votes.outcome)[both] / counts
    # A pair's two orders have the same weight: the inverse of the variance of their average.
    weights = counts * opposite / (counts + opposite)
    weights /= weights.sum()
    # Adding 1/4, the most that one vote can vary, makes up for estimating each order's mean.
    variances = (count_pairs(votes, votes.outcome**2)[both] + 0.25) / counts - rates**2
    rate, margin = weights @ rates, Z_95 * np.sqrt(weights**2 @ (variances / counts))
    low, high = np.clip([rate - margin, rate + margin], 0, 1).tolist()
    return FirstAdvantage(float(rate), low, high, int(both.sum()) // 2, round(counts.sum()))
