import json

import choix
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from dbtorch import DbtorchError, DbtorchWarning, rank
from dbtorch.data.votes.log import Votes
from dbtorch.ranking.analysis import rank_fit
from dbtorch.ranking.covariates import Covariates
from dbtorch.ranking.fitting import fit
from dbtorch.ranking.patterns import first_advantage

ELO = 400 / np.log(10)


def rank_votes(votes):
    return rank_fit(fit(votes.compact(), Covariates()), Covariates())


def log_of(wins):
    """{(winner, loser): how often} as a log."""
    rows = [pair for pair, count in wins.items() for _ in range(count)]
    return pd.DataFrame(rows, columns=["winner", "loser"])


def simulate(rng, utilities, count, ties=0.0, bias=0.0):
    arms = len(utilities)
    first = rng.integers(arms, size=count)
    second = (first + rng.integers(1, arms, size=count)) % arms
    mean = expit(utilities[first] - utilities[second]) + bias
    tied = 2 * ties * np.minimum(mean, 1 - mean)
    noise = rng.random(count)
    outcome = np.select([noise < tied, noise < mean + tied / 2], [0.5, 1], 0)
    return Votes([str(arm) for arm in range(arms)], first, second, outcome)


def test_two_arms_have_a_closed_form():
    best, worst = rank(log_of({("a", "b"): 3000, ("b", "a"): 1000})).ratings
    assert (best.arm, best.rating + worst.rating) == ("a", pytest.approx(2000))
    assert best.rating - worst.rating == pytest.approx(ELO * np.log(3), rel=1e-3)
    gap_error = np.sqrt(1 / 3000 + 1 / 1000)
    assert best.high - best.rating == pytest.approx(1.96 * ELO * gap_error / 2, rel=1e-3)


def test_simulated_ratings_with_ties_agree_with_choix():
    votes = simulate(np.random.default_rng(0), np.linspace(-1, 1, 8), 5000, ties=0.3)
    sides = np.column_stack([votes.first, votes.second])
    # choix has no ties, so a win counts twice and a tie once each way.
    halves = (2 * votes.outcome).astype(int)
    pairs = np.vstack([sides.repeat(halves, 0), sides[:, ::-1].repeat(2 - halves, 0)])
    expected = 1000 + ELO * choix.ilsr_pairwise(8, pairs.tolist())
    found = {int(each.arm): each.rating for each in rank_votes(votes).ratings}
    np.testing.assert_allclose([found[arm] for arm in range(8)], expected, atol=0.1)


def test_the_arena_ratings_agree_with_choix(real_data):
    path = real_data / "battles" / "arena_human.json"
    ratings = rank(path, cluster="none", control="none").ratings
    place = {rating.arm: place for place, rating in enumerate(ratings)}
    # choix has no ties, so a win counts twice and a tie once each way.
    pairs = []
    for vote in map(json.loads, path.read_text().splitlines()):
        pair = place[vote["model_a"]], place[vote["model_b"]]
        sides = {"model_a": [pair] * 2, "model_b": [pair[::-1]] * 2}
        pairs += sides.get(vote["winner"], [pair, pair[::-1]])
    expected = 1000 + ELO * choix.ilsr_pairwise(len(place), pairs)
    np.testing.assert_allclose([rating.rating for rating in ratings], expected, atol=0.1)


@pytest.mark.parametrize("ties", [0, 0.6])
def test_intervals_cover_95_percent(ties):
    rng, utilities, covered = np.random.default_rng(0), np.linspace(-1, 1, 6), []
    for _ in range(200):
        for each in rank_votes(simulate(rng, utilities, 400, ties)).ratings:
            covered.append(each.low < 1000 + ELO * utilities[int(each.arm)] < each.high)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.02)


def test_a_cycle_and_its_mixed_winner():
    wins = {("a", "b"): 9000, ("b", "a"): 1000, ("b", "c"): 7000, ("c", "b"): 3000}
    wins |= {("c", "a"): 6000, ("a", "c"): 4000}
    ranking = rank(log_of(wins | {(arm, "d"): 90 for arm in "abc"} | {("d", "a"): 10}))
    assert ranking.von_neumann == pytest.approx({"a": 2 / 7, "b": 1 / 7, "c": 4 / 7}, abs=1e-3)
    (cycle,) = ranking.cycles
    assert (cycle.arms, cycle.win_rates) == (["a", "b", "c"], [0.9, 0.7, 0.6])
    assert ranking.first_advantage is None


def test_equal_arms_seldom_show_a_cycle():
    rng = np.random.default_rng(0)
    logs = (simulate(rng, np.zeros(25), 15_000) for _ in range(100))
    assert sum(bool(rank_votes(votes).cycles) for votes in logs) <= 5


def test_the_first_advantage_is_not_the_strength_of_the_arms_shown_first():
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        votes = simulate(rng, np.linspace(1, -1, 4), 3000, ties=0.3, bias=0.05)
        votes = votes.take((votes.first < votes.second) | (rng.random(3000) < 0.15))
        advantage = first_advantage(votes)
        assert votes.outcome.mean() > advantage.high
        covered.append(advantage.low < 0.55 < advantage.high)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.035)
    assert first_advantage(votes.take(votes.first < votes.second)) is None


@pytest.mark.parametrize(
    ("wins", "message"),
    [
        ({("a", "b"): 50, ("b", "c"): 2, ("c", "b"): 1}, "^'a' never lost"),
        ({("a", "b"): 2, ("b", "a"): 1, ("b", "c"): 9}, "^'c' never won"),
        (dict.fromkeys(["ab", "ba", "cd", "dc"], 3), r"2 groups of arms never met \('a', 'b'; 'c'"),
    ],
)
def test_ratings_that_the_votes_leave_open_are_finite(wins, message):
    with pytest.warns(DbtorchWarning, match=message):
        ranking = rank(log_of({tuple(pair): count for pair, count in wins.items()}))
    assert len(ranking.warnings) == 1
    assert all(-2000 < each.low < each.rating < each.high < 4000 for each in ranking.ratings)
    json.dumps(ranking.to_dict(), allow_nan=False)


def test_only_ties():
    ranking = rank(pd.DataFrame({"left": ["a"] * 9, "right": "b", "winner": "tie"}))
    assert [each.rating for each in ranking.ratings] == [1000, 1000]
    assert ranking.von_neumann == {"a": 0.5, "b": 0.5}


def test_each_category_is_ranked_alone():
    art = log_of({("a", "b"): 3, ("b", "a"): 1})
    law = log_of({("c", "a"): 3, ("a", "c"): 2})
    log = pd.concat([law.assign(topic="Law"), art.assign(topic=None), law.assign(topic="LAW ")])
    groups = rank(log, by="Topic").groups
    assert list(groups) == ["(blank)", "Law"]
    assert groups["(blank)"].to_dict() == rank(art).to_dict()
    assert [each.arm for each in groups["Law"].ratings] == ["c", "a"]
    with pytest.raises(DbtorchError, match="201 values"):
        rank(log_of({("a", "b"): 201}).assign(n=range(201)), by="n")
