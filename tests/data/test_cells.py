"""Cells come as the file has them, and nested fields can be named."""

import json

import numpy as np
import pandas as pd
import pytest

import dbtorch
from dbtorch import DbtorchError
from dbtorch.data.io.reading import read_table
from dbtorch.data.io.writing import write_csv

pytestmark = pytest.mark.filterwarnings("error")

WRITERS = {
    "ours.csv": write_csv,
    "a.jsonl": lambda path, frame: frame.to_json(path, orient="records", lines=True),
    "a.parquet": lambda path, frame: frame.to_parquet(path),
}
PIECES = [*" \t\r\n\v\f\x01\x1a\x1c\x85\xa0\u2028\ufeff='-@+\",;|\\#é", "\r\n", "NA", "null", "1.0"]


@pytest.mark.parametrize("name", WRITERS)
def test_any_text_survives(tmp_path, name):
    rng = np.random.default_rng(0)
    texts = [*PIECES, *("".join(rng.choice(PIECES, rng.integers(6))) for _ in range(3000))]
    frame = pd.DataFrame({"one": texts, "id": "x", "other": texts[::-1], "last": texts})
    WRITERS[name](tmp_path / name, frame)
    assert read_table(tmp_path / name).frame.to_dict("list") == frame.to_dict("list")


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("p,q,r\nSky:, blue , grey\n", ["Sky:", " blue ", " grey"]),
        ("p, q, r\nSky:, blue, grey\n", ["Sky:", "blue", "grey"]),
        ('p,q,r\nSky:, "blue, pale",grey\n', ["Sky:", "blue, pale", "grey"]),
        ('p\tq\tr\n"Go" she said\t5" tall\t"a" "b"\n', ['"Go" she said', '5" tall', '"a" "b"']),
        ('p,q,r\n"Add:\n1,2,3",x,y\n', ["Add:\n1,2,3", "x", "y"]),
        ('p,q,r\nx,y,"Sort:\nash, elm, oak"\n', ["x", "y", "Sort:\nash, elm, oak"]),
    ],
)
def test_spaces_and_quotes_in_a_csv(tmp_path, text, row):
    (tmp_path / "a.csv").write_text(text)
    assert read_table(tmp_path / "a.csv").frame.to_numpy().tolist() == [row]


def test_nested_values_keep_their_types(tmp_path, monkeypatch):
    monkeypatch.setattr("dbtorch.data.io.formats._JSON_BATCH", 2)
    call = {"name": "add \N{PILE OF POO}", "with": {"a": 1, "b": [2.5, "3", None, True, 10**20]}}
    rows = [{"call": cell} for cell in (1.5, "a", 7, call, [1])]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "a.json").write_text(json.dumps({"chosen_count": 5, "rows": rows}))
    for name in ("a.jsonl", "a.json"):
        assert read_table(tmp_path / name).frame["call"].tolist() == ["1.5", "a", "7", call, [1]]


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_a_lone_pair_of_chats_is_one_row(tmp_path, name):
    chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    for row in ({"chosen": chat, "rejected": chat}, {"prompt": chat, "chosen": "a"}):
        (tmp_path / name).write_text(json.dumps(row))
        assert read_table(tmp_path / name).frame.to_dict("records") == [row]


@pytest.mark.parametrize("space", " \xa0\u2009\u202f")
def test_spaces_between_thousands(space):
    cells = ["2 400", "950", "−1 234 567,5", "1 234,567", "12 %"]
    table = read_table(pd.DataFrame({"x": [cell.replace(" ", space) for cell in cells]}))
    assert table.numeric_share("x") == 1
    assert table.numbers("x").tolist() == [2400, 950, -1234567.5, 1234.567, 0.12]
    assert read_table(pd.DataFrame({"x": ["1 2", "12 3456", "0 100"]})).numeric_share("x") == 0


@pytest.mark.parametrize(
    "cells", [["1,200.5", "15,000"], ["1.200,5", "15.000"], ["1'200.5", "15’000"]]
)
def test_other_marks_between_thousands(cells):
    table = read_table(
        pd.DataFrame({"x": cells, "mixed": [cells[0], "1,5" if "," in cells[1] else "?"]})
    )
    assert table.numbers("x").tolist() == [1200.5, 15000]
    with pytest.raises(DbtorchError, match="isn't a number"):
        table.numbers("mixed")


def test_one_column_below_a_title_or_inside_a_fence(tmp_path):
    (path := tmp_path / "a.csv").write_text("```csv\nprompt\nWhy?\n```\n")
    assert read_table(path).frame.to_dict() == {"prompt": {3: "Why?"}}
    path.write_text("For March\n\nprompt\nWhy?\n")
    with pytest.warns(dbtorch.DbtorchWarning, match="above the table"):
        assert read_table(path, ["prompt"]).frame.to_dict() == {"prompt": {4: "Why?"}}


def task(left, right, *picks):
    marks = [{"by": by, "marks": [{"note": "-"}, {"pick": pick}]} for by, pick in enumerate(picks)]
    return {"shown": {"left": left, "right": right, "v1.5": "yes"}, "reviews": marks}


TASKS = [task("ash", "elm", "left", "left", "right"), task("elm", "ash", "right")]


@pytest.fixture(params=["a.json", "a.parquet", "a.csv"])
def tasks(tmp_path, request):
    path, frame = tmp_path / request.param, pd.DataFrame(TASKS)
    if path.suffix == ".json":
        path.write_text(json.dumps(TASKS))
    elif path.suffix == ".csv":
        frame.map(json.dumps).to_csv(path, index=False)
    else:
        frame.to_parquet(path)
    return path


def test_a_field_is_named_with_dots_and_is_no_column(tasks):
    table = read_table(tasks)
    assert table.columns == ["shown", "reviews"]
    assert table.find(["left", "shown.middle"]) is None
    for name, cells in {
        "Shown.Left": ["ash", "elm"],
        "shown.v1.5": ["yes", "yes"],
        "reviews.0.marks.pick": ["left", "right"],
        "reviews[2].marks[1].pick": ["right", ""],
    }.items():
        assert table.texts(table.column(name)).tolist() == cells
    with pytest.raises(DbtorchError, match="'reviews.by' has 3 values. Name one by its place"):
        table.texts("reviews.by")


def test_each_review_of_a_task_is_a_vote(tasks):
    sides = {"first": "shown.left", "second": "shown.right"}
    ranking = dbtorch.rank(tasks, winner="reviews.marks.pick", **sides)
    assert ranking.votes == 4
    assert ranking.ratings[0].arm == "ash"


def test_a_slip_in_a_fields_name_gets_a_suggestion():
    with pytest.raises(DbtorchError, match="shown.right"):
        read_table(pd.DataFrame(TASKS)).column("shown.rihgt")


def test_a_nested_label_is_not_in_the_context():
    frame = pd.DataFrame({"size": [1, 2], "truth": [{"kind": "ash"}, {"kind": "elm"}]})
    env = dbtorch.make_env("labels", path=frame, label="truth.kind")
    assert (env.problem.actions.names, list(env.encoder.columns)) == (["ash", "elm"], ["size"])
