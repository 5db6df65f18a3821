"""What raters are given."""

import base64
import re

import pandas as pd
import pytest

from dbtorch import DbtorchError, DbtorchWarning, Study
from dbtorch.cli.main import main
from dbtorch.study.io.prompts import Prompts


def turn(api, rater="ann", skipped=()):
    return api.post("/ballots/next", json={"rater": rater, "skipped": skipped}).json()


def vote(api, ballot, choice="left", rater="ann"):
    return api.post("/ballots/vote", json={"rater": rater, "ballot": ballot, "choice": choice})


def prompts_of(study, file, candidates=None, **columns):
    pd.DataFrame(columns).to_csv(file, index=False)
    return Prompts.read(file, study, None, candidates, 2)


def test_a_sheets_duels_are_served_to_every_rater_with_no_name_in_sight(
    study, path, tmp_path, client
):
    texts = {"alpaca": "one", "bison": "two", "camel": "three"}
    prompts_of(study, tmp_path / "p.csv", prompt=["why?", "how?"], **texts)
    main(["study", "ask", str(path), str(tmp_path / "p.csv"), "--out", str(tmp_path / "s.csv")])
    api, replies = client(), []
    for rater in ("ann", "bob"):
        for done, duel in enumerate(study.duels()):
            found = turn(api, rater)
            assert (found["done"], found["total"]) == (done, 2)
            shown = [duel.context["prompt"], texts[duel.first], texts[duel.second]]
            assert re.findall("<p>(.*)</p>", found["html"]) == shown
            assert duel.id not in found["ballot"]
            tries = [
                vote(api, found["ballot"], choice, rater) for choice in ("right", "right", "tie")
            ]
            assert [one.status_code for one in tries] == [200, 200, 409]
            replies += [str(found), *(one.text for one in tries)]
        assert turn(api, rater)["ballot"] is None
        assert list(study.answers(rater).values()) == [0, 0]
    assert not re.search("alpaca|bison|camel", "".join(replies))


def test_a_raters_own_duels_outlast_a_restart_and_a_sorted_file(path, tmp_path, client):
    study, file = (
        Study.create(path, text="hashed", context=[], control="length"),
        tmp_path / "p.csv",
    )
    api = client(prompts_of(study, file, ["x", "y"], x=["a", "bb"], y=["ccc", "dddd"]))
    vote(api, turn(api)["ballot"])
    waiting = turn(api)
    assert vote(api, waiting["ballot"], rater="bob").status_code == 404
    api = client(prompts_of(study, file, ["x", "y"], x=["bb", "a"], y=["dddd", "ccc"]))
    assert vote(api, waiting["ballot"]).status_code == 200
    assert turn(api) == {"ballot": None, "html": "", "done": 2, "skipped": 0, "total": 2}
    log = study.export()
    assert log.first_length.tolist() == log.first_text.str.len().tolist()
    assert len(study.duels()) == 2


def test_settings_are_drawn_up_to_the_count(path, client):
    study, api = Study.create(path, space={"tone": ["<dry>", "warm"]}), client(count=2)
    first = turn(api)
    assert "<dt>tone</dt><dd>&lt;dry&gt;</dd>" in first["html"]
    assert turn(api) == first
    vote(api, turn(api, skipped=[first["ballot"]])["ballot"])
    end = turn(api, skipped=[first["ballot"]])
    assert (end["ballot"], end["done"], end["skipped"], len(study.duels())) == (None, 1, 1, 2)


def test_images_come_only_from_inside_the_folder(study, tmp_path, client):
    (folder := tmp_path / "images").mkdir()
    (tmp_path / "private.png").write_bytes(b"private")
    (folder / "link.png").symlink_to(tmp_path / "private.png")
    for arm in study.arms:
        (folder / f"{arm}.png").write_bytes(arm.upper().encode())
    api = client(images=folder, count=1)
    html, (duel,) = turn(api)["html"], study.duels()
    shown = [base64.b64decode(data).decode() for data in re.findall('base64,(.*?)"', html)]
    assert shown == [duel.first.upper(), duel.second.upper()]
    assert duel.first not in html
    vote(api, turn(api)["ballot"])
    for name in ("../private.png", str(tmp_path / "private.png"), "link.png", "none.png"):
        study.ask(metadata={"responses": dict.fromkeys(study.arms, name)})
        with pytest.warns(DbtorchWarning, match="isn't an image"):
            found = turn(api)
        assert "base64" not in found["html"]
        assert name not in found["html"]
        vote(api, found["ballot"])
    with pytest.raises(DbtorchError, match="none.png"):
        client(prompts_of(study, tmp_path / "p.csv", picture=["none.png"]), images=folder)


def test_with_nothing_to_show_the_owner_is_told(study, tmp_path, client):
    study.ask("why?")
    with pytest.warns(DbtorchWarning, match="--show-names"):
        assert turn(client())["total"] == 0
    with pytest.raises(DbtorchError, match="no column of responses"):
        client(prompts_of(study, tmp_path / "p.csv", prompt=["how?"]))
    with pytest.raises(DbtorchError, match="no context"):
        client(count=5, show_names=True)
