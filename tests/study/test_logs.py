import pandas as pd
import pytest

import dbtorch
from dbtorch import DbtorchError, DbtorchWarning, Study


def votes(*rows, times=10):
    return pd.DataFrame(list(rows) * times, columns=["model_a", "model_b", "winner", "topic"])


LOG = votes(("a", "b", "model_a", "chat"), ("b", "a", "model_a", "code"), ("a", "b", "a", "chat"))


def test_a_study_starts_from_a_log(path):
    study = Study.create(path)
    assert study.import_votes(LOG, context="topic") == len(study) == 30
    assert (study.arms, study.pending()) == (["a", "b"], [])
    assert (study.recommend("chat")["a"], study.recommend("code")["b"]) == (1, 1)
    assert study.import_votes(LOG).known == len(study) == 30
    study.retract(study.export().id[0])
    assert len(study) == 29


def test_a_log_without_contexts_starts_a_study_with_them(study, play):
    study.import_votes(votes(("a", "b", "model_b", ""), ("c", "b", "model_b", "")))
    assert study.recommend()["b"] == 1
    study.ask([1.0, 2.0])
    assert study.recommend([0.0, 5.0])["b"] == 1
    play(study, [[1.0, 2.0]] * 20, lambda duel: "b")
    assert study.chance_of_best()["b"] > 0.95
    with pytest.warns(DbtorchWarning, match="have no context"):
        study.import_votes(LOG)


def test_other_arms_of_a_log_are_kept_as_retired(study):
    with pytest.warns(DbtorchWarning, match="'old'"):
        study.import_votes(votes(("A", "old", "model_b", ""), ("c", "old", "model_a", "")))
    assert study.recommend() == {"a": 0, "b": 0, "c": 1}


@pytest.mark.parametrize("name", ["log.csv", "log.jsonl"])
def test_an_export_starts_an_equal_study(tmp_path, play, name):
    study = Study.create(tmp_path / "1", ["=a", "b, é"], text="hashed")
    contexts = [
        {"id": "-x", "size": size, "prompt": '=SUM("a",\nb)', "place": [0.1, 1 / 3]}
        for size in (1.5, None, -2)
    ]
    duel = play(study, contexts)[0]
    study.tell(duel.id, dbtorch.TIE, rater="al")
    log = study.export(tmp_path / name)
    copy = Study.create(tmp_path / "2", text="hashed")
    copy.import_votes(tmp_path / name, context=list(contexts[0]))
    same = ["first", "second", "winner", "rater", "input_id", "size", "prompt", "place"]
    pd.testing.assert_frame_equal(copy.export()[same], log[same])
    assert dbtorch.rank(tmp_path / name).ties == 1


def test_an_export_replaces_nothing_unasked(study, path, tmp_path):
    (out := tmp_path / "log.csv").write_text("mine")
    for target, overwrite, complaint in [(out, False, "exists"), (path, True, "is an input")]:
        with pytest.raises(DbtorchError, match=complaint):
            study.export(target, overwrite=overwrite)
    assert out.read_text() == "mine"
    duel = study.ask()
    study.export(out, pending=True, overwrite=True)
    assert pd.read_csv(out).id.tolist() == [duel.id]


def test_the_arena_log(path, real_data):
    study = Study.create(path)
    assert study.import_votes(real_data / "battles" / "arena_human.json") > 20_000
    assert study.chance_of_best()["gpt-4"] > 0.99
    assert sum("gpt-4" in (duel.first, duel.second) for duel in study.ask_many(100)) > 80
