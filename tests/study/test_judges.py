"""Repeated answers, biased judges and bad raters in a study, and its rule for stopping."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from dbtorch import DbtorchError, Study
from dbtorch.cli.main import main
from dbtorch.study.evidence.head_to_head import reach


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def vote(duel, logit, rng):
    return duel.first if rng.random() < expit(logit) else duel.second


def gap(duel, utilities):
    return utilities[duel.first] - utilities[duel.second]


@pytest.mark.parametrize(("alike", "worth"), [(True, 1), (False, 5)])
def test_five_answers_to_a_duel_are_worth_what_they_add(path, rng, alike, worth):
    study = Study.create(path, ["a", "b"])
    for duel in study.ask_many(300):
        winners = [vote(duel, 0, rng)] * 5 if alike else [vote(duel, 0, rng) for _ in range(5)]
        study.tell_many((duel.id, winner, f"r{rater}") for rater, winner in enumerate(winners))
    assert study.predict().logit_sd[0, 1] == pytest.approx(2 / np.sqrt(300 * worth), rel=0.15)


@pytest.mark.parametrize(("control", "served"), [([], "long"), (["side", "length"], "good")])
def test_a_controlled_study_does_not_learn_the_judges_bias(path, rng, control, served):
    study, utilities = (
        Study.create(path, ["good", "long"], control=control),
        {"good": 0.5, "long": 0},
    )
    for _ in range(6):
        answers = []
        for duel in study.ask_many(300):
            a, b = (rng.lognormal(5 + (arm == "long"), 0.7) for arm in (duel.first, duel.second))
            winner = vote(duel, gap(duel, utilities) + 1 + 3 * (a - b) / (a + b), rng)
            answers.append((duel.id, winner, None, 1, (a, b)))
        study.tell_many(answers)
    study.refit()
    assert study.recommend()[served] == 1
    if control:
        assert study.predict().logits[0, 1] == pytest.approx(0.5, abs=0.25)
    assert study.export().first_length.iloc[-1] == a


def test_lengths_come_from_text_candidates_or_must_be_given(path, tmp_path):
    study = Study.create(path, control="length", text="hashed")
    duel = study.ask(candidates={1: "short", 2: "a longer one"})
    study.tell(duel.id, 1)
    assert sorted(study.export()[["first_length", "second_length"]].iloc[0]) == [5, 12]
    named = Study.create(tmp_path / "named.db", ["a", "b"], control="length")
    with pytest.raises(DbtorchError, match="controls for length"):
        named.tell(named.ask().id, "a")
    assert len(named) == 0


def test_a_sheets_texts_give_the_lengths_and_the_page_their_effect(path, tmp_path):
    prompts, sheet, page = (str(tmp_path / name) for name in ("p.csv", "s.csv", "r.html"))
    responses = {"a": ["w" * (1 + row % 7) for row in range(40)], "b": "www"}
    pd.DataFrame({"prompt": range(40)} | responses).to_csv(prompts, index=False)
    main(["study", "init", str(path), "--arms=a,b", "--context=none", "--control=side,length"])
    main(["study", "ask", str(path), prompts, "--out", sheet, "--hide-names"])
    filled = pd.read_csv(sheet).assign(winner=["first", "second"] * 20)
    filled.to_csv(sheet, index=False)
    main(["study", "tell", str(path), sheet])
    assert Study.open(path).export().first_length.tolist() == filled.first_text.str.len().tolist()
    main(["study", "report", str(path), "--out", page])
    assert "length: " in (tmp_path / "r.html").read_text()


def test_controls_that_cannot_work_are_refused(path, tmp_path):
    with pytest.raises(DbtorchError, match="needs a learner with an oracle"):
        Study.create(path, ["a", "b"], learner="dts", control="side")
    with pytest.raises(DbtorchError, match="control"):
        Study.create(path, ["a", "b"], control="mood")
    with pytest.raises(DbtorchError, match="doesn't record it"):
        Study.create(path, control="side").import_votes(
            pd.DataFrame({"winner": ["a"], "loser": "b"})
        )
    with pytest.raises(DbtorchError, match="named arms"):
        Study.create(tmp_path / "other.db", control="rater").ask(candidates={1: [0], 2: [1]})


@pytest.mark.parametrize(("control", "lead"), [([], 0.35), (["rater"], 2)])
def test_bad_raters_are_named_and_with_control_discounted(path, rng, capsys, control, lead):
    utilities, raters = {"a": 1, "b": 0, "c": -1}, [1, 1, 0, 0, -1]
    study = Study.create(path, list(utilities), control=control, floor=1)
    study.tell_many(
        (duel.id, vote(duel, raters[row % 5] * gap(duel, utilities), rng), f"r{row % 5}")
        for row, duel in enumerate(study.ask_many(3000))
    )
    flags = {one["rater"]: one["flag"] for one in study.status()["raters"]}
    assert flags == {"r0": None, "r1": None, "r2": "careless", "r3": "careless", "r4": "reversed"}
    assert study.predict().logits[0, 2] == pytest.approx(lead, abs=0.3)
    main(["study", "status", str(path)])
    assert "r4 is reversed" in capsys.readouterr().out


def test_a_random_walk_seldom_crosses_the_boundary(rng):
    counts = np.arange(1, 4001)
    means = rng.choice([-0.5, 0.5], (1000, 4000)).cumsum(1) / counts
    deviations = 0.5 / np.sqrt(counts)
    assert 0.02 < (np.abs(means) > reach(deviations, 0.05)).any(1).mean() < 0.06
    assert (np.abs(means) > 1.96 * deviations).any(1).mean() > 0.4


@pytest.mark.parametrize(
    ("utilities", "verdict", "leaders"),
    [
        ({"a": 0, "b": 1, "c": 0}, "best", {"b"}),
        ({"a": 1, "b": 1, "c": -1}, "equivalent", {"a", "b"}),
    ],
)
def test_status_says_when_to_stop(path, rng, capsys, utilities, verdict, leaders):
    study = Study.create(path, list(utilities))
    assert study.status()["stop"]["verdict"] == "open"
    for _ in range(6):
        duels = study.ask_many(200)
        study.tell_many((duel.id, vote(duel, gap(duel, utilities), rng)) for duel in duels)
    main(["study", "status", str(path), "--json", "--margin", "0.1"])
    stop = json.loads(capsys.readouterr().out)["stop"]
    assert (stop["verdict"], set(stop["leaders"])) == (verdict, leaders)
    study.add_arms("d")
    assert study.status(0.1)["stop"]["verdict"] == "open"
