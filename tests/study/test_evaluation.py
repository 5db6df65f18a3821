import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from benchmarks.voters.unseen import Voters, bent, vectors
from dbtorch import DbtorchError, DbtorchWarning, Study


def test_even_pairs_give_the_plain_win_rate_and_wilsons_interval(path):
    study = Study.create(path, ["a", "b"])
    study.tell_many((d.id, "ab"[row % 10 >= 7]) for row, d in enumerate(study.ask_many(100)))
    wilson = binomtest(70, 100).proportion_ci(method="wilson")
    for policy in ("a", {"a": 1, "b": 0}, lambda context: "a", study.recommend, study):
        estimate = study.evaluate(policy, against="b", doubly_robust=False)
        assert (estimate.win_rate, estimate.low, estimate.high) == pytest.approx((0.7, *wilson))
    assert study.evaluate({"a": 0.5, "b": 0.5}, "b", doubly_robust=False).win_rate == pytest.approx(
        0.6
    )
    assert study.evaluate("b", "b", doubly_robust=False).win_rate == 0.5


def test_raters_of_one_duel_count_as_one_duel(path):
    study = Study.create(path, ["a", "b"])
    duels = study.ask_many(20)
    study.tell_many((d.id, arm, rater) for d in duels for rater, arm in enumerate("aaab"))
    estimate = study.evaluate("a", "b")
    assert (estimate.win_rate, estimate.effective_duels) == pytest.approx((0.75, 20))


def test_weights_undo_the_choice_of_pairs(path):
    """a beats b on one topic in two, but they mostly meet on the topic where it loses."""
    study = Study.create(path, list("abcd"), learner="uniform")
    won = study.ask_many([{"topic": "x"}] * 900)
    lost = study.ask_many([{"topic": "y"}] * 900, available=["a", "b"])
    study.tell_many([(d.id, min(d.first, d.second)) for d in won] + [(d.id, "b") for d in lost])
    estimate = study.evaluate("a", "b")
    # Unweighted, a has won one in seven.
    assert 0.35 < estimate.low < 0.5 < estimate.high < 0.65


def test_the_interval_holds_where_the_linear_model_is_far_off():
    """Here the model is sure and wrong, so the study seldom plays the pairs that would show it."""
    for seed in (0, 1):
        voters = Voters(vectors(3, utility := bent(seed)), 1500)
        with voters.study(seed) as study:
            _, low, high, truth = voters.result(study, lambda x, u=utility: u(x).argmax())
        assert low < truth < high < low + 0.35


@pytest.mark.parametrize("shared", ["prompt", "rater"])
@pytest.mark.parametrize("doubly_robust", [True, False])
def test_votes_that_share_a_prompt_or_a_rater_count_as_few(path, shared, doubly_robust):
    """Seven prompts of ten, or raters, always go to a. That doesn't show that most would."""
    study = Study.create(path, ["a", "b"], learner="uniform")
    groups = np.arange(300) % 10
    prompts = [{"prompt": f"p{group}"} for group in groups] if shared == "prompt" else None
    duels = study.ask_many(300, metadata=prompts)
    study.tell_many(
        (duel.id, "ab"[int(group >= 7)], group if shared == "rater" else None)
        for duel, group in zip(duels, groups, strict=True)
    )
    estimate = study.evaluate("a", "b", doubly_robust=doubly_robust)
    assert estimate.low < binomtest(7, 10).proportion_ci(method="wilson").low + 0.03
    assert estimate.high > 0.85


def test_a_policy_that_seldom_differs_from_the_arm_is_near_a_half(path):
    study = Study.create(path, ["a", "b"])
    study.tell_many((duel.id, "a") for duel in study.ask_many([[x / 50] for x in range(50)]))
    estimate = study.evaluate(lambda context: "a" if context[0] < 0.1 else "b", against="b")
    assert (estimate.low, estimate.high) == pytest.approx((0.45, 0.55))


@pytest.mark.parametrize("window", [200, None])
def test_answers_outside_the_window_or_before_a_change_are_left_out(path, window):
    study, rng = Study.create(path, ["a", "b"], window=window), np.random.default_rng(0)
    for chance in (0.9, 0.1):
        study.tell_many((d.id, "a" if rng.random() < chance else "b") for d in study.ask_many(200))
    estimate = study.evaluate("a", "b")
    assert estimate.low < 0.1 < estimate.high < 0.25


def test_controls_apply(path):
    """The arms are equal, and a is mostly the longer, which the judge likes."""
    study, rng = Study.create(path, ["a", "b"], control="length"), np.random.default_rng(0)
    for duel in study.ask_many(400):
        longer = "a" if rng.random() < 0.85 else "b"
        winner = longer if rng.random() < 0.9 else "ab".replace(longer, "")
        study.tell(duel.id, winner, lengths=(30, 10) if duel.first == longer else (10, 30))
    estimate = study.evaluate("a", "b")
    assert 0.3 < estimate.low < 0.5 < estimate.high < 0.7


def test_only_questions_that_offered_the_arms_count(path):
    study = Study.create(path, ["a", "b"], learner="uniform")
    study.tell_many((duel.id, "a") for duel in study.ask_many(50))
    study.add_arms("c")
    study.tell_many((duel.id, "c") for duel in study.ask_many(30, available=["a", "c"]))
    with pytest.warns(DbtorchWarning, match="Left out 50 duels"):
        assert study.evaluate("c", against="a").win_rate == pytest.approx(1)


def test_candidates(path):
    study = Study.create(path, learner="uniform")
    duels = study.ask_many(candidates=[{"new": [1.0], "old": [0.0]}] * 20)
    study.tell_many((duel.id, "new") for duel in duels)
    estimate = study.evaluate(lambda _, offer: max(offer, key=offer.get), against="old")
    assert (estimate.win_rate, estimate.duels) == (1, 20)


def test_a_log_that_cannot_say_is_refused(study, play):
    study.import_votes(pd.DataFrame([["b", "c", "left"]] * 50, columns=["left", "right", "winner"]))
    with pytest.raises(DbtorchError, match="imported votes don't count"):
        study.evaluate("b", "c")
    play(study, 60)
    for policy, against, complaint in [
        ("b", "c", "can't support"),
        ("z", "c", "chose 'z'"),
        ("a", "z", "offered 'z'"),
        ({"a": 0.7}, "b", "sums to 1"),
        (lambda context: None, "b", "got None"),
    ]:
        with pytest.raises(DbtorchError, match=complaint):
            study.evaluate(policy, against)
