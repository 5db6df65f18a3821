"""Interleaved Filter and Beat the Mean against plain transcriptions of their pseudocode."""

import math

import numpy as np
import pytest

from dbtorch import DbtorchError, run
from dbtorch.envs.contextual import LinearUtilities
from dbtorch.envs.fixed import FixedMatrix

T = 20_000


def plain_interleaved_filter(count, incumbent):
    """Yields pairs, is sent their outcomes, and returns the arm that it names."""
    rest, record = [arm for arm in range(count) if arm != incumbent], {}
    while rest:
        for arm in rest:
            record.setdefault(arm, []).append((yield incumbent, arm))
        rate = {arm: np.mean(record[arm]) for arm in rest}
        c = math.sqrt(math.log(T * count**2) / len(record[rest[0]]))
        rest = [arm for arm in rest if rate[arm] - c <= 0.5]
        if better := [arm for arm in rest if rate[arm] + c < 0.5]:
            incumbent, record = min(better, key=rate.get), {}
            rest = [arm for arm in rest if rate[arm] <= 0.5 and arm != incumbent]
    return incumbent


@pytest.mark.parametrize("shift", range(5))
def test_interleaved_filter_plays_the_pairs_of_its_pseudocode(table, ordered, shift):
    game = table("interleaved_filter", np.roll(ordered, shift, (0, 1)), T, width=1)
    plain, outcome, duels = plain_interleaved_filter(5, game.choose().first[0]), None, 0
    try:
        while expected := plain.send(outcome):
            assert "named_arm" not in game.learner.metrics()
            _, first, second, outcome = game.play()
            assert (first, second) == expected
            duels += 1
    except StopIteration as stop:
        named = stop.value
    assert named == (3 + shift) % 5
    assert game.play()[1:3] == (named, named)
    assert game.learner.metrics() == {"arms_left": 1, "named_arm": named, "duels_to_name": duels}


def test_beat_the_mean_follows_its_pseudocode(table, ordered):
    game, duels = table("beat_the_mean", ordered, T, width=0.5), 0
    records = {arm: [] for arm in range(5)}
    while len(records) > 1:
        fewest = min(map(len, records.values()))
        left = np.array([arm in records and len(records[arm]) == fewest for arm in range(5)])
        right = np.isin(range(5), list(records))
        given, first, second, outcome = game.play()
        np.testing.assert_allclose(given, np.outer(left / left.sum(), right / right.sum()))
        records[first].append((second, outcome))
        duels += 1
        if fewest := min(map(len, records.values())):
            rate = {arm: sum(won for _, won in own) / len(own) for arm, own in records.items()}
            c = 0.5 * math.sqrt(math.log(2 * T * 5) / fewest)
            if min(rate.values()) + c <= max(rate.values()) - c:
                del records[worst := min(rate, key=rate.get)]
                records = {arm: [d for d in own if d[0] != worst] for arm, own in records.items()}
    assert list(records) == [3]
    assert game.learner.metrics() == {"arms_left": 1, "named_arm": 3, "duels_to_name": duels}


@pytest.mark.parametrize("name", ["interleaved_filter", "beat_the_mean"])
def test_a_run_reports_the_arm_named_only_once_there_is_one(name, ordered):
    env = FixedMatrix(2 * ordered - 1)
    assert "named_arm" not in run(env, name, 10).metrics
    result = run(env, name, T)
    assert result.metrics["named_arm"] == 3
    assert result.policy.recommend()["3"] == 1
    after = result.curves["regret"][result.rounds >= result.metrics["duels_to_name"]]
    assert len(after) > 1
    np.testing.assert_allclose(after, after[0])


def test_interleaved_filter_reads_a_duel_from_either_side(table, ordered):
    game = table("interleaved_filter", ordered, T)
    incumbent = game.choose().first[0]
    others = np.tile(np.delete(np.arange(5), incumbent), 100)
    game.tell(others, np.full(400, incumbent), np.zeros(400))
    assert game.learner.metrics()["named_arm"] == incumbent


@pytest.mark.parametrize("name", ["interleaved_filter", "beat_the_mean", "rmed1"])
def test_a_fixed_schedule_refuses_missing_arms(name):
    with pytest.raises(DbtorchError, match="needs every arm in every round"):
        run(LinearUtilities(unavailable=0.5), name, 50)
