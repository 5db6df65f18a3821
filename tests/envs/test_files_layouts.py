"""Scores beside other numbers, and candidates in lists or in SVMlight's format."""

import json

import pandas as pd
import pytest

from dbtorch import DbtorchError, DbtorchWarning, make_env
from dbtorch.data.choices import read_choices
from dbtorch.data.io.reading import read_table

pytestmark = pytest.mark.filterwarnings("error")

RANKS = {"ashRank": [1, 1, 2], "elm_rank": [2, 3, 1], "OAK RANK": [3, 2, 3]}
SCORES = {"ash": [0.5, 0.9, 1], "elm": [0.1, 0.2, 0.4]}


def scores(columns, **options):
    return make_env("scores", path=pd.DataFrame(columns), **options)


@pytest.mark.parametrize(
    ("other", "arms"),
    [("srcIndex", RANKS), ("sentence", RANKS), ("line_no", SCORES), ("Segment Number", SCORES)],
)
def test_an_index_is_no_arm(other, arms):
    with pytest.warns(DbtorchWarning, match=rf"as the arms, and not \['{other}'\]"):
        env = scores({other: [40, 7, 315], **arms}, lower_is_better=True)
    assert env.problem.actions.names == list(arms)


@pytest.mark.parametrize(
    ("name", "values"), [("year", [2020, 1999, 2020]), ("llama_index", [1, 0, 1])]
)
def test_a_column_that_may_be_an_arm_needs_the_arms_listed(name, values):
    with pytest.raises(DbtorchError, match=f"is '{name}' an arm.*env.arms"):
        scores({name: values, **SCORES})
    assert scores({name: values, **SCORES}, arms=[name, "elm"]).problem.actions.names[0] == name


@pytest.mark.parametrize("names", [list(RANKS), ["ash", "elm", "oak"]])
def test_ranks_need_a_direction(names):
    with pytest.raises(DbtorchError, match=f"ranks, for .*{names[2]}.*lower_is_better=true"):
        scores(dict(zip(names, RANKS.values(), strict=True)))


def read(path, score=None, features=()):
    rows = read_choices(read_table(path), [], score, features, None)
    cells = zip(*(rows.candidates.texts(name) for name in rows.features), rows.scores, strict=True)
    candidates = list(cells)
    return [[candidates[place] for place in places if place >= 0] for places in rows.places]


QUESTIONS = [[("Up.", 1), ("Down.", 3), ("Left.", 2)], [("Up.", 2), ("In.", 1)]]
LAYOUTS = {
    "lists": lambda texts, ranks: {"responses": texts, "ranking": ranks},
    "names": lambda texts, ranks: {
        "outputs": dict(zip("abc", texts, strict=False)),
        "scores": dict(zip("abc", ranks, strict=False)),
    },
    "records": lambda texts, ranks: {
        "answers": [{"text": text, "rank": rank} for text, rank in zip(texts, ranks, strict=True)]
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("suffix", [".json", ".parquet", ".csv"])
def test_candidates_in_lists(tmp_path, layout, suffix):
    rows = [LAYOUTS[layout](*map(list, zip(*pairs, strict=True))) for pairs in QUESTIONS]
    frame, path = pd.DataFrame(rows), tmp_path / f"a{suffix}"
    frame = (frame.map(json.dumps) if suffix == ".csv" else frame).assign(prompt="Which way?")
    getattr(frame, f"to_{suffix[1:]}")(path, **{"index": False} if suffix == ".csv" else {})
    assert read(path) == QUESTIONS


def test_lists_inside_a_dict_and_a_score_deep_in_the_items():
    found = {"passages": [{"body": ["Up.", "In."], "hit": [0, 1]}] * 2}
    expected = [[("Up.", 0), ("In.", 1)]] * 2
    assert read(pd.DataFrame(found), "passages.hit", ["passages.body"]) == expected
    items = [{"response": text, "marks": {"help": mark}} for text, mark in expected[0]]
    frame = pd.DataFrame({"all": [items] * 2})
    with pytest.warns(DbtorchWarning, match=r"left out \['all.marks'\]"):
        assert read(frame, "all.marks.help") == expected
    with pytest.raises(DbtorchError, match="is the score"):
        read(frame, "all.marks.help", ["all.marks"])


def test_lists_that_cannot_be_read():
    frame = pd.DataFrame({"responses": [["Up.", "In."]] * 2, "ranks": [[1, 2], [1, 2, 3]]})
    with pytest.raises(DbtorchError, match="row 2: .* one entry for each of 'ranks'"):
        read(frame)
    with pytest.raises(DbtorchError, match="seems to hold ranks"):
        make_env("choices", path=frame[:1], text="hashed")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_svmlight(tmp_path, monkeypatch, end):
    monkeypatch.setattr("dbtorch.data.io.svmlight._LINES", 1 + len(end))
    lines = ["# by day", "1 qid:7 1:0.5 30:2 # doc, one", "0 qid:7 30:1e1", "-1\tqid:8\t1:3"]
    (path := tmp_path / "train.dat").write_text(end.join([*lines, "2 qid:8 1:4"]), newline="")
    assert read(path) == [[("0.5", "2", 1), ("0", "10", 0)], [("3", "0", -1), ("4", "0", 2)]]
    for last, complaint in (("2 1:4", "only some lines"), ("2 qid:8 1:x", "a line isn't in it")):
        path.write_text(end.join([*lines, last]), newline="")
        with pytest.raises(DbtorchError, match=complaint):
            read(path)
