"""What a study of settings claims, against voters whose truth is known."""

import html
import re

import numpy as np
import pytest
from scipy.special import expit

from benchmarks.voters.settings import EFFECTS, STOPPING, first_stop, growing, judged_report
from dbtorch import Study
from dbtorch.tuning.answers import SettingAnswers
from dbtorch.tuning.findings import Findings
from dbtorch.tuning.preference_model import PreferenceModel
from dbtorch.tuning.space import Space

LINE, NO_CONTEXT = Space.given({"x": (0.0, 1.0)}), np.zeros((1, 0))


def findings_of(tops, rater=None, question=None, seed=0):
    """From random duels, each judged by someone whose favourite value is in `tops` [n]."""
    rng, count = np.random.default_rng(seed), len(tops)
    pairs = rng.random((count, 2, 1))
    utilities = -20 * (pairs[:, :, 0] - tops[:, None]) ** 2
    outcome = 1.0 * (rng.random(count) < expit(utilities[:, 0] - utilities[:, 1]))
    clusters = (np.arange(count) if codes is None else codes for codes in (rater, question))
    answers = SettingAnswers(np.zeros((count, 0)), pairs, outcome, np.ones(count), *clusters)
    model = PreferenceModel.fit(LINE, [], answers)
    return Findings(model, answers.latest(model.since_change), NO_CONTEXT)


def test_only_the_setting_with_an_effect_matters():
    voters = EFFECTS["one setting of four matters"]
    reports = [
        judged_report(voters, study) for seed in range(3) for study in growing(voters, seed, [200])
    ]
    idle_matters, found, covered, _ = np.mean(reports, 0)
    assert (idle_matters, found) == (0, 1)
    assert covered > 0.95


def test_a_narrow_peak_is_found_before_the_study_stops():
    stop = first_stop(STOPPING["a narrow peak beside a hill"], 0, list(range(20, 421, 40)))
    assert stop.answers < 420
    assert not stop.is_false


@pytest.mark.parametrize("cluster", ["rater", "question"])
def test_clusters_widen_the_claims_only_if_they_disagree(cluster):
    codes = np.arange(300) % 4

    def width(tops, **clusters):
        curve = findings_of(tops, **clusters).effects["x"]
        return np.mean(curve.high - curve.low)

    tops, alike = np.array([0.2, 0.4, 0.6, 0.8])[codes], np.full(300, 0.5)
    assert width(tops, **{cluster: codes}) > 1.4 * width(tops)
    assert width(alike, **{cluster: codes}) < 1.15 * width(alike)


def test_a_change_is_followed_but_raters_who_take_turns_are_no_change():
    tops = np.repeat([0.8, 0.3], [200, 80])
    moved = findings_of(tops)
    assert moved.model.since_change == pytest.approx(80, abs=25)
    assert moved.best == pytest.approx([0.3], abs=0.1)
    in_turns = findings_of(tops, rater=1 * (tops > 0.5))
    assert in_turns.model.since_change is None
    assert in_turns.shortfall.bound > 0.1
    assert findings_of(np.full(280, 0.8)).model.since_change is None


def test_the_page_says_what_the_status_does(tmp_path):
    study = Study.create(tmp_path / "study.db", space={"x": (0.0, 1.0), "idle": ["a", "b"]})
    for count in (120, 1):  # the last answer is too few for a new fit
        duels = study.ask_many(count)
        study.tell_many(
            (one.id, max("AB", key=lambda side: -abs(one.candidates[side]["x"] - 0.3)))
            for one in duels
        )
    goal = study.status()["goal"]
    page = html.unescape(re.sub("(<[^>]*>)+", " ", study.report()))
    assert f"x {goal['best']['x']} yes" in page
    assert f"idle {goal['best']['idle']} not shown to" in page
    assert f"about {0.5 + goal['error']:.0%} of duels" in page
    assert study.best() == goal["best"]
