"""Duels for an order, in batches and with late answers."""

from collections import Counter

import numpy as np
import pytest

from benchmarks.voters.batches import Campaign
from dbtorch import TIE, Study
from dbtorch.learners.planner.orders import OrderDesign

ARMS = [f"arm{number:02}" for number in range(60)]


def begun(path, **settings):
    """A study in which the later name has won each of 200 duels."""
    study = Study.create(path, ARMS, **{"goal": "ranking"} | settings)
    study.tell_many((duel.id, max(duel.first, duel.second)) for duel in study.ask_many(200))
    return study


def pairs(duels):
    return [(duel.first, duel.second) for duel in duels]


def test_gains_are_the_fall_in_the_trace_by_matrix_inversion():
    rng, count = np.random.default_rng(0), 6
    root, utilities = rng.normal(size=(count, count)), rng.normal(size=(1, count))
    covariance, identity = root @ root.T / count + np.eye(count), np.eye(count)
    design = OrderDesign.of(utilities, covariance, np.ones(count, bool), None, 1.0)
    gaps = identity[:, None] - identity
    variances = np.einsum("ijk,kl,ijl->ij", gaps, covariance, gaps) + identity
    edges = np.exp(-((gaps @ utilities[0]) ** 2) / (2 * variances)) / variances

    def error(duels):
        added = sum(np.outer(gaps[pair], gaps[pair]) / design.noise[pair] for pair in duels)
        left = np.linalg.inv(np.linalg.inv(covariance) + added)
        return np.einsum("ij,ijk,kl,ijl", edges, gaps, left, gaps)

    asked = [(0, 1), (1, 0), (2, 1), (4, 5)]
    after = design.expecting(*np.transpose(asked[:3])).expecting(*np.transpose(asked[3:]))
    falls = np.array(
        [[error(asked) - error([*asked, (i, j)]) for j in range(count)] for i in range(count)]
    )
    found = after.stakes / (after.noise + after.variances)
    np.testing.assert_allclose(found / found.max(), falls / falls.max(), atol=1e-9)


@pytest.mark.parametrize(("settings", "least"), [({}, 300), ({"goal": "top", "top": 10}, 200)])
def test_a_batch_goes_to_many_pairs(path, settings, least):
    duels = begun(path, floor=1e-6, **settings).ask_many(600)
    assert len(set(map(frozenset, pairs(duels)))) > least
    assert np.mean([duel.first < duel.second for duel in duels]) == pytest.approx(0.5, abs=0.07)


def test_the_first_batch_gives_every_arm_its_turn(path):
    duels = Study.create(path, ARMS, goal="ranking", floor=1e-6).ask_many(150)
    assert set(Counter(np.ravel(pairs(duels))).values()) <= {4, 5, 6}


def test_duels_are_the_same_however_they_are_asked_for(tmp_path):
    whole, study = begun(tmp_path / "a.db").ask_many(60), begun(tmp_path / "b.db")
    parts = [study.ask() for _ in range(20)] + study.ask_many(20)
    parts += Study.open(tmp_path / "b.db").ask_many(20)
    assert pairs(parts) == pairs(whole)
    assert [one.probability for one in parts] == pytest.approx([one.probability for one in whole])


def test_duels_that_wait_count_for_the_next_model_too(path):
    study = Study.create(path, ARMS, goal="ranking", floor=1e-6)
    study.tell_many((duel.id, TIE) for duel in study.ask_many(60))
    study.ask_many(300, available=ARMS[:30])
    study.tell((last := study.ask()).id, TIE)
    study.refit()
    duels = study.ask_many(60)
    assert duels[0].model_version > last.model_version
    assert np.isin(pairs(duels), ARMS[30:]).mean() > 0.6


def test_a_new_arm_catches_up_before_the_model_knows_it(path):
    begun(path).refit()
    study = Study.open(path, auto_refit=False)
    study.add_arms("new")
    for _ in range(2):  # it plans in the background, first for the arms that it was opened with
        study.ask()
        study._fitter._aiming.join()
    # Uniform pairs would give it one duel in thirty.
    assert np.isin(pairs(study.ask_many(10)), "new").sum() >= 3


def test_only_available_arms_meet_and_they_meet_evenly(path):
    duels = begun(path, floor=1e-6).ask_many(200, available=ARMS[20:30])
    counts = Counter(np.ravel(pairs(duels)))
    assert set(counts) == set(ARMS[20:30])
    assert min(counts.values()) > 20


@pytest.mark.parametrize(
    ("campaign", "seeds"), [(Campaign(100, 3, 500), 2), (Campaign(100, 3, 400, top=3), 2)]
)
def test_the_order_is_better_than_by_uniform_pairs(campaign, seeds):
    own, uniform = campaign.against_uniform(range(seeds))[:, :, 0].mean(0)
    assert own < uniform
