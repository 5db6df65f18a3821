import pandas as pd
import pytest

from dbtorch import DbtorchError, Study
from dbtorch.cli.main import main
from dbtorch.study.engines.model import ModelVersion


def test_a_renamed_arm_keeps_all_that_was_learned(study, play):
    play(study, 60)
    duel = study.ask(available=["a", "b"], metadata={"responses": {"a": "yes", "b": "no"}})
    before = study.chance_of_best()
    study.rename_arm("a", "Alpha")
    assert study.arms == ["Alpha", "b", "c"]
    assert list(study.chance_of_best().values()) == list(before.values())
    assert study.duel(duel.id).metadata == {"responses": {"Alpha": "yes", "b": "no"}}
    study.tell(duel.id, "a")
    assert study.answers()[duel.id] == (duel.first == "a")
    assert "a" not in set(study.export()[["first", "second"]].to_numpy().ravel())


def test_merged_arms_are_as_if_they_had_one_name(tmp_path):
    rows = [("gpt4", "b"), ("GPT-4", "b"), ("b", "c"), ("c", "GPT-4"), ("gpt4", "c")] * 8
    log = pd.DataFrame(rows, columns=["winner", "loser"]).assign(id=range(40))
    study, clean = (Study.create(tmp_path / name) for name in "12")
    study.import_votes(log[:30])
    study.recommend()
    study.rename_arm("gpt4", "GPT-4")
    assert (study.import_votes(log), study.arms) == (10, ["GPT-4", "b", "c"])
    clean.import_votes(log.replace("gpt4", "GPT-4"))
    assert study.predict().logits == pytest.approx(clean.predict().logits)


def test_a_merge_keeps_what_each_duel_had_on_offer(path, play):
    study = Study.create(path, ["a", "old", "b", "new"], auto_refit=False)
    study.tell_many((one.id, "b") for one in study.ask_many(20, available=["old", "b"]))
    study.tell_many((one.id, "a") for one in study.ask_many(20, available=["a", "b"]))
    between = study.ask(available=["old", "new"])
    study.refit()
    study.rename_arm("old", "new")
    study.tell(between.id, "old")
    assert study.answers()[between.id] == 0.5
    assert set(study.export().duel_available) == {'["b", "new"]', '["a", "b"]', '["new"]'}
    assert set(study.recommend()) == {"a", "b", "new"}
    study.refit()
    assert study.recommend()["a"] == 1


def test_a_sheet_that_went_out_before_comes_back(study, path, tmp_path):
    sheet = str(tmp_path / "sheet.csv")
    main(["study", "ask", str(path), "--count", "9", "--out", sheet])
    main(["study", "arms", str(path), "--rename", "a", "z"])
    pd.read_csv(sheet).eval("winner = first").to_csv(sheet, index=False)
    assert main(["study", "tell", str(path), sheet]) == 0
    assert (study.arms, list(study.answers().values())) == (["z", "b", "c"], [1] * 9)


def test_a_pair_drawn_during_a_rename_isnt_stored(study, monkeypatch):
    draw = ModelVersion.draw
    monkeypatch.setattr(
        ModelVersion, "draw", lambda *given: study.rename_arm("a", "z") or draw(*given)
    )
    with pytest.raises(DbtorchError, match="Ask again"):
        study.ask()
    assert study.pending() == []


def test_mistakes_in_a_rename(study):
    for old, new, complaint in [("x", "y", "'x'"), ("a", " ", "blank")]:
        with pytest.raises(DbtorchError, match=complaint):
            study.rename_arm(old, new)
    study.rename_arm("a", "A")
    assert study.arms == ["A", "b", "c"]
