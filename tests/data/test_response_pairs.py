"""Tables of votes between responses, in each of their layouts."""

import json

import pandas as pd
import pytest

from dbtorch import DbtorchError, DbtorchWarning
from dbtorch.data.io.reading import read_table
from dbtorch.data.text.prompts import whole_prompt
from dbtorch.data.votes.columns import VoteColumns
from dbtorch.data.votes.pairs import read_pairs
from dbtorch.data.votes.responses import holds_responses


def user(text):
    return {"role": "user", "content": text}


def bot(text):
    return {"role": "assistant", "content": text}


SYSTEM = {"role": "system", "content": "Be kind."}


def saved(folder, rows, form):
    path, frame = folder / f"pairs.{form.split()[0]}", pd.DataFrame(rows)
    if form == "jsonl":
        path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    elif form == "json":
        path.write_text(json.dumps(rows if rows[1:] else rows[0], indent=2))
    elif form == "parquet":
        frame.to_parquet(path)
    elif form == "csv":
        frame = frame.map(lambda cell: json.dumps(cell) if isinstance(cell, list | dict) else cell)
        frame.to_csv(path, index=False)
    else:
        frame.to_csv(path, index=False)
    return path


@pytest.fixture(params=["jsonl", "json", "parquet", "csv", "csv as Python prints it"])
def read(request, tmp_path):
    def read(*rows, **options):
        columns = VoteColumns(**options)
        table = read_table(saved(tmp_path, rows, request.param))
        read.pairs = pairs = read_pairs(table, columns)
        prompts = map(whole_prompt, pairs.prompts)
        return list(zip(prompts, pairs.first, pairs.second, pairs.outcome, strict=True))

    return read


def test_texts_keep_their_edges(read):
    rows = [("if x:\n", "  y\n", "y"), ("The sky is", " blue.", " 1.10")]
    named = [dict(zip(["Prompt", "Chosen", "Rejected"], row, strict=True)) for row in rows]
    assert read(*named) == [(*row, 1) for row in rows]
    assert not read.pairs.sides.ordered


def test_a_prompt_in_parts_loses_none(read):
    row = {"input": "7", "system_prompt": "Be kind.", "question": "Double it.", "id": "r1"}
    row |= {"history": [["Hi", "Hello"]], "chosen_response": "14", "rejected_response": "9"}
    prompt = [SYSTEM, user("Hi"), bot("Hello"), user("Double it.\n\n7")]
    assert read(row) == [(prompt, "14", "9", 1)]


def test_openais_format_keeps_tools_and_calls(read):
    tools = [{"type": "function", "function": {"name": "add", "parameters": {"maxItems": 2}}}]
    call = bot(None) | {"tool_calls": [{"function": {"name": "add", "arguments": "{}"}}]}
    request = {"messages": [SYSTEM, user("2 + 2")], "tools": tools, "parallel_tool_calls": False}
    row = {"input": request, "preferred_output": [call], "non_preferred_output": [bot("5")]}
    for rows in ([row], [row, row]):
        assert read(*rows) == [([SYSTEM, user("2 + 2")], [call], [bot("5")], 1)] * len(rows)
    assert read.pairs.settings[0] == {"tools": tools, "parallel_tool_calls": False}


@pytest.mark.parametrize(
    "others", [{}, {"prompt": "2 + 2"}, {"messages": [SYSTEM, user("2 + 2"), bot("4")]}]
)
def test_the_shared_turns_of_one_pair_are_its_prompt(read, others):
    opening = [SYSTEM, user("2 + 2")]
    row = {"chosen": [*opening, bot("4")], "rejected": [*opening, bot("5")]}
    assert read(others | row) == [(opening, [bot("4")], [bot("5")], 1)]


def test_sharegpts_turns_are_a_chat(read):
    sides = {"chosen": {"from": "gpt", "value": "4"}, "rejected": {"from": "gpt", "value": "5"}}
    row = {"conversations": [{"from": "human", "value": "2 + 2"}], **sides}
    assert read(row) == [([user("2 + 2")], [bot("4")], [bot("5")], 1)]


@pytest.mark.parametrize("kind", [str, lambda text: [bot(text)]], ids=["texts", "chats"])
def test_each_of_several_rejected_is_a_pair(read, kind):
    rows = [("2 + 2", "4", "35"), ("1 + 1", "2", "0")]
    found = read(
        *({"prompt": p, "chosen": kind(c), "rejected": [*map(kind, r)]} for p, c, r in rows)
    )
    assert found == [(p, kind(c), kind(one), 1) for p, c, r in rows for one in r]
    assert read.pairs.rows.tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("one", "other", "verdicts", "options"),
    [
        ("response_a", "response_b", ["A", "B", "tie"], {}),
        ("Answer 1", "Answer 2", ["1", "2", "draw"], {}),
        ("left_text", "right_text", ["left", "right", "both bad"], {}),
        ("old", "new", ["old", "new", "tie"], {"first": "old", "second": "new"}),
        ("output_0", "output_1", ["0", "1", "2"], {"outcomes": ["0", "1", "2"]}),
    ],
)
def test_two_responses_and_a_verdict(read, one, other, verdicts, options):
    rows = [{"prompt": "Hm?", one: "Yes. ", other: "No.", "winner": each} for each in verdicts]
    assert read(*rows, **options) == [("Hm?", "Yes. ", "No.", share) for share in (1, 0, 0.5)]
    assert read.pairs.sides.ordered


def test_arenas_conversations_with_a_winner_by_side_or_by_name(read):
    one, other = ([user("Hi"), bot(text), user("More"), bot("Ok")] for text in ("Yo", "Hello"))
    row = {"model_a": "ash", "model_b": "elm", "conversation_a": one, "conversation_b": other}
    for winners in (["model_b", "model_a"], ["elm", "ash"]):
        found = read(*(row | {"winner": winner} for winner in winners))
        assert found == [([user("Hi")], one[1:], other[1:], share) for share in (0, 1)]


def test_equal_scores_beside_a_chosen_response_make_no_tie(read):
    row = {"chosen": "4", "rejected": "5", "score_chosen": 7, "score_rejected": 7}
    assert read(row) == [(None, "4", "5", 1)]


def test_rows_without_a_verdict_or_outside_where_are_left_out(read):
    row = {"response_a": "Yes.", "response_b": "No.", "winner": "b", "split": "train"}
    with pytest.warns(DbtorchWarning, match="1 row with no verdict"):
        found = read(row | {"winner": ""}, row, row | {"split": "test"}, where="split=train")
    assert found == [(None, "Yes.", "No.", 0)]


@pytest.mark.parametrize(
    ("row", "options", "complaint"),
    [
        ({"chosen": "4", "rejected": None}, {}, "should hold a response"),
        ({"chosen": "4", "rejected": []}, {}, "should hold a response"),
        ({"chosen": "4", "rejected": [{"text": "5"}]}, {}, "should hold a response"),
        ({"chosen": ["4", "four"], "rejected": "5"}, {}, "several responses"),
        ({"chosen": "4", "rejected": "5", "v": "a", "a": 1, "b": 2}, {"winner": "v"}, "no use"),
        ({"one": "4", "two": "5"}, {}, "--first and --second"),
        ({"text_a": "4", "text_b": "5", "answer_a": "6", "answer_b": "7"}, {}, "could be in"),
    ],
)
def test_what_is_no_pair_is_refused(tmp_path, row, options, complaint):
    columns = VoteColumns(**options)
    with pytest.raises(DbtorchError, match=complaint):
        read_pairs(read_table(saved(tmp_path, [row, row], "jsonl")), columns)


def table_of(sides, prompts=True, names=("chosen", "rejected"), **others):
    frame = pd.DataFrame([pair.split("|") for pair in sides], columns=names).assign(**others)
    frame = frame.assign(prompt=[f"q{row}" for row in frame.index]) if prompts else frame
    return read_table(frame)


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (table_of(["8|9", "Oslo|Bergen", "owl|cat"]), True),
        (table_of(["An owl.|A cat.", "A cat.|An owl."]), True),
        (table_of(["It is an owl|It is a cat"], prompts=False), True),
        (table_of(["An owl.|A cat."], names=("left", "right")), True),
        (table_of(["ash|elm", "elm|ash"], names=("candidate_a", "candidate_b")), False),
        (table_of(["ash|elm", "elm|oak", "oak|yew"]), False),
        (table_of(["ash|elm", "oak|yew"], prompts=False), False),
        (table_of(["ash-7b|elm-2.1", "oak-mini|org/yew", "fir3|box4"]), False),
        (table_of(["An owl.|A cat."], chosen_model="ash", rejected_model="elm"), False),
        (table_of(["An owl.|A cat."], names=("model_a", "model_b")), False),
    ],
)
def test_responses_are_told_from_names(table, expected):
    assert holds_responses(table, VoteColumns()) == expected


def test_what_could_be_responses_or_names_is_refused():
    with pytest.raises(DbtorchError, match="--goal reward_model"):
        holds_responses(table_of(["ash|elm"]), VoteColumns())
