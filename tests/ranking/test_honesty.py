"""Voters who break the model, from the benchmark: `rank` is never sure and wrong about them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.voters import logs
from benchmarks.voters.logs import BIASES, CLUSTERS, JUDGED, PLAIN, RATERS, scores
from dbtorch import rank
from dbtorch.cli.rank import describe
from dbtorch.data.votes.log import read_votes
from dbtorch.ranking.covariates import Covariates
from dbtorch.ranking.fitting import fit
from dbtorch.report.rank_page import rank_page

ELO = 400 / np.log(10)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def flags(ranking):
    return {each.rater: each.flag for each in ranking.raters if each.flag}


@pytest.mark.parametrize("name", ["equal arms, 20 prompts", "2 raters who differ", "four columns"])
def test_intervals_allow_for_clusters_by_default(name):
    found = scores(CLUSTERS[name], 40)
    assert found.covered >= 0.9
    assert found.false <= 0.05
    assert scores(CLUSTERS[name], 5, **PLAIN).covered < 0.8


@pytest.mark.parametrize("name", ["Bradley-Terry, 2 raters", "Bradley-Terry, 5 raters"])
def test_few_raters_who_are_alike_widen_little(name):
    ratio = scores(CLUSTERS[name], 12).width / scores(CLUSTERS[name], 12, **PLAIN).width
    assert 1 <= ratio < 1.4


def test_cycles_and_the_first_sides_rate_allow_for_clusters(rng):
    """Each of 30 prompts has its own winner of each ordered pair, and is asked 100 times."""
    found = []
    for _ in range(15):
        pairs, prompt = logs.random_pairs(rng, 3, 3000), rng.integers(30, size=3000)
        logits = rng.choice([-9, 9], (30, 3, 3))[prompt, *pairs]
        frame = logs.cast(rng, pairs, logits, prompt_id=prompt)
        for each in (rank(frame), rank(frame, **PLAIN)):
            first = each.first_advantage
            found.append([bool(each.cycles), not first.low < 0.5 < first.high])
    clustered, plain = np.reshape(found, (15, 2, 2)).sum(0)
    assert (clustered <= [1, 2]).all()
    assert plain[1] >= 6


def test_the_side_is_taken_out_overall_and_in_a_category_that_cannot_tell_it(rng):
    frame = logs.baseline_first(rng, votes=12_000).frame
    frame["topic"] = np.where((frame.model_a == "0") & (frame.index < 6000), "fixed", "mixed")
    assert rank(frame, **PLAIN).best == "0"
    ranking = rank(frame, by="topic")
    for each in (ranking, *ranking.groups.values()):
        points = {one.arm: one.rating for one in each.ratings}
        assert points["1"] - points["0"] == pytest.approx(0.3 * ELO, abs=25)
        assert each.von_neumann == {"1": 1}


def test_a_side_fakes_no_cycle_and_a_cycle_no_side(rng):
    faked = BIASES["no cycle, but a side that looks like one"](rng).frame
    assert rank(faked, **PLAIN).cycles
    assert not rank(faked).cycles
    ranking = rank(BIASES["the same, each winner first in 90% of rows"](rng).frame)
    assert ranking.cycles[0].win_rates == pytest.approx([0.9, 0.7, 0.65], abs=0.06)
    assert ranking.effects[0].low < 0 < ranking.effects[0].high


def test_a_cycle_comes_first_and_its_mixture_is_recommended(rng):
    ranking = rank(logs.from_rates(rng, logs.CYCLE, 9000).frame)
    lines = list(describe(ranking))
    assert "cycle" in lines[2]
    assert lines[3].startswith("Recommended")
    assert not any("chance of being better" in line for line in lines)
    assert (ranking.best, ranking.rank_ranges) == (None, [[1, 3]] * 3)
    # Each arm's share is in proportion to the margin between the other two.
    expected = {"0": 0.4 / 1.5, "1": 0.3 / 1.5, "2": 0.8 / 1.5}
    assert ranking.von_neumann == pytest.approx(expected, abs=0.03)
    page = rank_page(ranking, "title")
    assert page.index("Recommended") < page.index("<table")


def test_a_top_rating_that_loses_head_to_head_is_no_winner(rng):
    ranking = rank(logs.from_rates(rng, logs.UPSET, 10_000).frame)
    (rival,) = ranking.challengers
    assert (ranking.ratings[0].arm, ranking.best, ranking.von_neumann) == ("1", None, {"0": 1})
    assert (rival.arm, rival.win_rate) == ("0", pytest.approx(0.56, abs=0.04))
    assert "Recommended, as no arm beats it on average: 0 alone" in "".join(describe(ranking))


def test_pairs_chosen_by_topic_leave_the_overall_ratings_right(rng):
    log = logs.generalist(rng, votes=20_000)
    assert rank(log.frame, **PLAIN).ratings[-1].arm == "0"
    ranking = rank(log.frame.rename(columns={"topic": "kind"}), by="kind")
    assert (ranking.best, ranking.von_neumann) == ("0", {"0": 1})
    assert ranking.ratings[0].rating == pytest.approx(log.ratings[0], abs=10)
    assert [group.best for group in ranking.groups.values()] == ["1", "2", "3"]
    unknown = rank(logs.generalist(rng, at_home=1).frame)
    assert unknown.rank_ranges == [[1, 4]] * 4


@pytest.mark.parametrize("options", [{}, JUDGED])
def test_most_raters_set_the_direction_and_no_verdict_is_sure(options):
    found = scores(RATERS["one reversed of five casts 60%"], 5, **options)
    assert (found.leads, found.false, found.named) == (1, 0, 0)
    for name in ("two against two", "two equal arms, the same"):
        assert scores(RATERS[name], 5, **options).false == 0


@pytest.mark.parametrize(
    "name",
    [
        "one reversed of five casts 60%",
        "two reversed of five cast 70%",
        "two against two",
        "one careless of five casts 60%",
        "60 prompts, each with one of 20 raters",
        "one alone in a topic",
        "the same, and one is reversed",
        "one alone on some prompts",
        "one on prompts that others see",
    ],
)
def test_exactly_the_bad_raters_are_flagged(name):
    assert scores(RATERS[name], 3, **JUDGED).flagged == 1


def test_a_verdict_survives_one_reversed_rater_of_ten(rng):
    log = RATERS["one reversed of ten"](rng, votes=6000)
    assert rank(log.frame, **JUDGED).best == "0"


def test_intervals_allow_for_bad_raters_who_voted_too_little_to_be_found():
    assert scores(RATERS["3,000 raters, 450 of them bad"], 5, **JUDGED).covered >= 0.9


def test_a_reversed_rater_is_found_in_fifty_topics_with_nothing_in_common(rng):
    pairs, topic = logs.random_pairs(rng, 6, 4000), rng.integers(50, size=4000)
    rater = np.where(topic == 0, 5, rng.integers(5, size=4000))
    logits = np.subtract(*rng.normal(size=(50, 6))[topic, pairs]) * np.where(rater == 0, -1, 1)
    votes, _ = read_votes(logs.cast(rng, pairs, logits))
    found = fit(votes, Covariates(rater=rater, raters=list("abcdef"), topic=topic))
    assert found.reliabilities.flags() == ["reversed"] + [None] * 5
    turned = np.where(rater == 0, 1 - votes.outcome, votes.outcome)
    np.testing.assert_array_equal(found.corrected()[0], turned)


def test_two_raters_who_disagree_alone_in_a_topic_are_not_flagged(rng):
    panels = (logs.panel(rng, each).frame for each in ([1] * 6, [1, -1]))
    frame = pd.concat(panels, keys=["a", "b"], names=["topic"]).reset_index(level=0)
    ranking = rank(frame.assign(rater=frame.topic + frame.rater.astype(str)), by="topic", **JUDGED)
    assert (flags(ranking), ranking.groups["b"].best) == ({}, None)


def test_arms_with_no_votes_or_few_change_nothing_about_raters(rng):
    frame = logs.panel(rng, [-1, 0, 1, 1, 1, 1], utilities=np.array([0.5, -0.5])).frame
    votes, _ = read_votes(frame)
    covariates = Covariates(rater=frame.rater.to_numpy(), raters=list("abcdef"))
    before, after = (
        fit(replace(votes, arms=votes.arms + idle), covariates) for idle in ([], list("xyz"))
    )
    assert before.reliabilities.flags()[:3] == ["reversed", "careless", None]
    np.testing.assert_allclose(after.reliabilities.mean, before.reliabilities.mean)
    np.testing.assert_allclose(after.corrected(), before.corrected())
    few = pd.DataFrame({"model_a": list("xxyyzz"), "model_b": "0", "winner": "tie", "rater": 3})
    ranking = rank(pd.concat([frame, few]), **JUDGED)
    assert flags(ranking) == {"0": "reversed", "1": "careless"}
    means = [each.reliability for each in sorted(ranking.raters, key=lambda each: each.rater)]
    assert means == pytest.approx(before.reliabilities.mean, abs=0.02)
