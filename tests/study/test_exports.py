"""An export, imported into a new study or into its own."""

import numpy as np
import pandas as pd
import pytest

from dbtorch import TIE, Study

ENDINGS = ["csv", "jsonl", "parquet"]


def answered(study, duels, seed=0):
    """By up to three raters each, with shares, ties and weights."""
    rng = np.random.default_rng(seed)
    study.tell_many(
        (duel.id, [duel.first, min(duel.first, duel.second), TIE, 0.3][rng.integers(4)], *told)
        for duel in duels
        for told in [("al", 1), ("bo", 2.5), (None, 1)][: rng.integers(1, 4)]
    )


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_new_study_gives_the_same_results(tmp_path, ending):
    settings = {"auto_refit": False, "distinct": False}
    study = Study.create(tmp_path / "1", ["a", "first", "tie"], **settings)
    contexts = [{"topic": topic, "size": size} for topic in "xy" for size in (1.5, -2, None)] * 20
    available = [["a", "first", "tie"], ["a", "tie"]] * 60
    answered(study, study.ask_many(contexts, None, available, [{"user": [7]}, None] * 60))
    log = study.export(file := tmp_path / f"log.{ending}")
    copy = Study.create(tmp_path / "2", **settings)
    assert copy.import_votes(file) == len(log) > log.id.nunique()
    pd.testing.assert_frame_equal(copy.export().drop(columns="id"), log.drop(columns="id"))
    assert (copy.export().id.factorize()[0] == log.id.factorize()[0]).all()
    for each in (study, copy):
        each.refit()
    assert copy.chance_of_best() == pytest.approx(study.chance_of_best(), abs=0.03)
    for part in ("logits", "logit_sd"):
        ours, theirs = (getattr(each.predict(contexts[0]), part) for each in (study, copy))
        np.testing.assert_allclose(ours, theirs, atol=1e-6)
    assert vars(copy.evaluate("a", "first")) == pytest.approx(vars(study.evaluate("a", "first")))
    assert copy.pending("cy") == []
    for one, other in [(study, study), (study, copy), (copy, study)]:
        assert one.import_votes(other.export()[::-1]).known == len(one) == len(log)


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("offer", [{1: "yes", 2: "no", 3: "42"}, {"p": [0.5, 1], "q": [2, 3]}])
def test_candidates_come_along(tmp_path, ending, offer):
    study, copy = (Study.create(tmp_path / name, text="hashed") for name in "12")
    answered(study, study.ask_many([[0.1, 2.0]] * 12, [offer] * 12))
    log = study.export(file := tmp_path / f"log.{ending}")
    copy.import_votes(file)
    pd.testing.assert_frame_equal(copy.export().drop(columns="id"), log.drop(columns="id"))
    assert study.import_votes(file).known == copy.import_votes(file).known == len(log)


def test_the_exports_of_two_studies_with_one_seed_add_up(tmp_path):
    merged = Study.create(tmp_path / "merged")
    for seed in range(2):
        study = Study.create(tmp_path / str(seed), ["a", "b"])
        study.tell_many((duel.id, "ab"[seed]) for duel in study.ask_many(5))
        assert merged.import_votes(study.export()) == 5


def test_an_edited_export_corrects_its_study(study):
    study.tell_many((duel.id, duel.first) for duel in study.ask_many(4))
    log = study.export().assign(winner=["first", "first", "second", "0.25"])
    assert study.import_votes(log).corrected == 2
    assert list(study.answers().values()) == [1, 1, 0, 0.25]


def test_arms_that_were_on_offer_beside_a_retired_one_are_kept(study):
    study.retire_arms("b")
    study.tell_many((duel.id, "a") for duel in study.ask_many(30))
    assert study.evaluate("a", "c").win_rate > 0.8
