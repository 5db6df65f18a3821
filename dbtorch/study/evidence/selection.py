"""Undoing the choice of pairs by context, so that a pair's record stands for all questions."""

from typing import NamedTuple

import numpy as np

from dbtorch.study.evidence.answers import Answers

# A block of time has at least so many answers, and this share of those before it.
SMALLEST_BLOCK, GROWTH = 40, 0.08
# What a weight loses by this cap counts as uncovered,
MOST_WEIGHT = 10
# as does any shortfall of the weights beyond so many standard errors.
BY_CHANCE = 1.5


class Selection(NamedTuple):
    factors: np.ndarray  # [N]: on each answer's weight
    uncovered: np.ndarray  # [K, K]: the share of questions that a pair's own duels say nothing of


def selection_of(answers: Answers, lifts: np.ndarray | float = 1) -> Selection:
    """Inverse probability weights, scaled so that a pair's sum to what its duels are worth.

    A pair is played far more often at some times than at others, which says nothing of the
    contexts. So each block of time has its own scale. `lifts` [N] is how many answers in its
    region each stands for, where some were left out.
    """
    count, weight = len(answers.votes.arms), answers.votes.weight
    uncovered = np.zeros((count, count))
    if not len(answers) or not answers.has_contexts:
        return Selection(np.ones(len(answers)), uncovered)
    pairs, pair = answers.pairs()
    # Counting within regions has less noise. It is exact if they are the whole context, or if
    # the pairs ignored that.
    is_logged = ~np.isnan(answers.probability)
    is_logged &= answers.follows_contexts and not answers.regions_are_contexts
    probability = 2 * answers.probability
    if (counted := np.flatnonzero(~is_logged)).size:
        probability[counted] = _frequencies(answers.take(counted), pairs, pair[counted])
    block = np.zeros(len(answers), int)
    block[is_logged] = 1 + _blocks(answers.model_version[is_logged])

    def totals(values: np.ndarray | float) -> np.ndarray:
        return _table(block, pair, weight * values, pairs).clip(1e-100)

    # A block's scale mustn't depend on whether a rare context happened to be drawn in it. It is
    # the pair's mean probability, and less where that varies between contexts.
    offered, usual = _offered(answers, block, pairs), totals(probability) / totals(1)
    scale = np.minimum(totals(1) / offered.clip(1e-100), usual) ** 2 / usual
    factors = np.minimum(scale[block, pair] / probability, np.where(is_logged, MOST_WEIGHT, np.inf))
    # A pair that is seldom drawn is seen only in the blocks where it had luck.
    seen, expected = (
        np.sum(each, 0, where=scale * offered > 2) for each in (totals(factors), scale * offered)
    )
    shortfall = expected - seen - BY_CHANCE * np.sqrt(expected)
    uncovered[*pairs.T] = (shortfall / totals(factors).sum(0).clip(expected)).clip(0)
    factors = factors * np.where(is_logged, 1, lifts)
    worth = totals(factors).sum(0) / totals(factors**2).sum(0)
    return Selection(factors * worth[pair], uncovered + uncovered.T)


def _blocks(versions: np.ndarray) -> np.ndarray:
    """Runs of whole model versions: [N] -> [N] codes."""
    _, version, sizes = np.unique(versions, return_inverse=True, return_counts=True)
    codes, start = [0], 0
    for end in sizes.cumsum().tolist():
        is_full = end - start >= max(SMALLEST_BLOCK, GROWTH * start)
        codes.append(codes[-1] + is_full)
        start = end if is_full else start
    return np.array(codes)[version]


def _frequencies(answers: Answers, pairs: np.ndarray, pair: np.ndarray) -> np.ndarray:
    """How often each answer's `pair` [N] was played in its region: [N].

    It is shrunk towards the pair's overall frequency, as far as chance explains the difference.
    """
    played = _table(answers.region, pair, answers.votes.weight, pairs)
    offered = np.maximum(_offered(answers, answers.region, pairs), played)
    overall = played.sum(0) / offered.sum(0).clip(1e-300)
    expected, regions = overall * offered, np.count_nonzero(offered, axis=0)
    chi_square = np.sum((played - expected) ** 2 / (expected * (1 - overall)).clip(1e-9), 0)
    excess = (chi_square / np.maximum(regions - 1, 1) - 1).clip(1e-9)
    prior = offered.sum(0) / regions.clip(1) / excess
    return ((played + prior * overall) / (offered + prior).clip(1e-300))[answers.region, pair]


def _table(
    group: np.ndarray, pair: np.ndarray, values: np.ndarray, pairs: np.ndarray
) -> np.ndarray:
    """The sums of `values` [N] for each group and pair: [G, P]."""
    shape = group.max() + 1, len(pairs)
    return np.bincount(group * shape[1] + pair, values, shape[0] * shape[1]).reshape(shape)


def _offered(answers: Answers, group: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The weight of each group's answers that could have been on each of the `pairs`: [G, P]."""
    masks = answers.offers.astype(float)
    counts = _table(group, answers.offer, answers.votes.weight, masks)
    return np.stack([(masks.T @ (each[:, None] * masks))[*pairs.T] for each in counts])
