"""Rankings of votes that come from no table, as a study's do."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from dbtorch.data.votes.log import Votes
from dbtorch.ranking.analysis import rank_votes
from dbtorch.ranking.covariates import SIDE, Covariates, can_tell_side
from dbtorch.report.rank_page import rank_page

ELO = 400 / np.log(10)


def votes_on(utilities, count, seed=0):
    rng, arms = np.random.default_rng(seed), len(utilities)
    first = rng.integers(arms, size=count)
    second = (first + rng.integers(1, max(arms, 2), size=count)) % arms
    won = rng.random(count) < expit(np.take(utilities, first) - np.take(utilities, second))
    return Votes(list("abcdefgh"[:arms]), first, second, 1.0 * won)


def everything(count):
    rows = np.arange(count)
    clusters = {"question": rows // 3, "rater": rows % 4}
    return Covariates(clusters, {SIDE: np.ones(count)}, rows % 4, list("wxyz"), rows % 5)


def test_votes_on_hidden_arms_inform_the_shown_ones():
    votes = votes_on([2, 0.5, 0], 9000)
    votes = votes.take((votes.first == 0) | (votes.second == 0))
    ranking = rank_votes(votes, Covariates(), {"half": np.arange(3000)}, shown=["b", "c"])
    for each in (ranking, ranking.groups["half"]):
        assert (each.von_neumann, each.rank_ranges) == ({"b": 1}, [[1, 1], [2, 2]])
        assert each.ratings[0].low < 1000 + ELO * 0.25 < each.ratings[0].high
        assert each.warnings == []


@pytest.mark.parametrize("count", [0, 1, 200])
@pytest.mark.parametrize(("arms", "idle"), [(1, 0), (3, 0), (3, 1)])
def test_one_arm_and_arms_with_no_votes_are_ranked(count, arms, idle):
    votes = votes_on(np.arange(arms), count)
    votes = replace(votes, arms=votes.arms + ["new"] * idle)
    ranking = rank_votes(votes, everything(count), {"all": np.arange(count)})
    assert (ranking.votes, len(ranking.ratings)) == (count, arms + idle)
    assert sum(ranking.von_neumann.values()) == pytest.approx(1)
    json.dumps(ranking.to_dict(), allow_nan=False)
    if count == 1:
        assert ">a note</p>" in rank_page(ranking, "title", ("a note",))


def test_the_side_is_told_only_from_pairs_in_both_orders():
    votes = votes_on([1, 0, -1], 200)
    assert can_tell_side(votes)
    assert can_tell_side(votes_on([0], 50))
    assert not can_tell_side(replace(votes, ordered=False))
    assert not can_tell_side(votes.take(votes.first < votes.second))
    assert not can_tell_side(replace(votes, outcome=np.maximum(votes.outcome, 0.5)))
