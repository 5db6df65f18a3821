"""Prompts and responses leave a study as they entered it."""

import itertools
import json
import random

import pandas as pd
import pytest

from dbtorch import DbtorchError, DbtorchWarning, Study
from dbtorch.study.io.prompts import Prompts
from dbtorch.study.io.sheets import ask_into_sheet

# What a reader or a writer could take for something else.
PIECES = [
    *("", " ", "  ", "\n", "\r\n", "\r", "\t", "\N{NO-BREAK SPACE}", "\N{LINE SEPARATOR}"),
    *("An owl", "e\N{COMBINING ACUTE ACCENT}", "猫", "\N{OWL}", "\ufeff", "\\n", "user: "),
    *('"', '""', "'", ",", ";", "|", "=1+1", "'=1", "- item", "@", "#"),
    *("007", "1.10", "2.0", "1e3", "NaN", "null", "None", "N/A", "true", "tie", "first", "second"),
    *("[1, 2]", '["a", "b"]', "[]", "{}", '{"messages": []}', '[{"role": "user", "content": "x"}]'),
    *('"[{\\"role\\": \\"user\\", \\"content\\": \\"x\\"}]"', "{'role': 'user', 'content': 'x'}"),
]


def turn(role, content, **others):
    return {"role": role, "content": content, **others}


def text(rng):
    return "".join(rng.choices(PIECES, k=rng.choice([1, 1, 2, 4])))


def reply(rng):
    arguments = rng.choice([{"n": 2}, {"n": 2.5, "unit": None}, {}, '{"n": 2}', {"n": [text(rng)]}])
    calls = [{"type": "function", "function": {"name": "add", "arguments": arguments}}]
    return rng.choice(
        [
            [turn("assistant", text(rng))],
            [turn("assistant", text(rng), refusal=None)],
            [turn("assistant", [{"type": "text", "text": text(rng)}])],
            [{"role": "assistant", "tool_calls": calls}],
            [turn("assistant", None, tool_calls=calls), turn("tool", text(rng), name="add")],
        ]
    )


def request(rng):
    before = rng.choice([[], [turn("system", text(rng))], [turn("user", "Hi"), *reply(rng)]])
    return [*before, turn("user", text(rng))]


def random_pairs(rng, kind, count=25):
    """Rows of texts, of chats, or of either. Each has a prompt, and two sides that differ."""
    rows = {}
    while len(rows) < count:
        is_chat = kind == "chats" or (kind == "mixed" and rng.random() < 0.5)
        makers = (request, reply, reply) if is_chat else (text, text, text)
        prompt, chosen, rejected = row = [make(rng) for make in makers]
        # To the reader, a row of nothing but spaces is a blank line.
        if prompt and chosen != rejected and "".join(map(str, row)).strip():
            rows[json.dumps(as_chats(row))] = row
    return [dict(zip(["prompt", "chosen", "rejected"], row, strict=True)) for row in rows.values()]


def as_chats(row):
    roles = ["user", "assistant", "assistant"]
    return [
        [turn(role, one)] if isinstance(one, str) else one
        for role, one in zip(roles, row, strict=True)
    ]


@pytest.fixture
def new_study(tmp_path):
    numbers = itertools.count()

    def new_study(goal="reward_model", **options):
        return Study.create(tmp_path / f"{next(numbers)}.db", goal=goal, text="hashed", **options)

    return new_study


@pytest.fixture
def jsonl(tmp_path):
    numbers = itertools.count()

    def jsonl(*rows):
        path = tmp_path / f"in{next(numbers)}.jsonl"
        path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        return path

    return jsonl


def exported(study, form="trl"):
    return study.export(format=form).to_dict("records")


@pytest.mark.filterwarnings("ignore:.*(blank response|are the same)")
@pytest.mark.parametrize("kind", ["texts", "chats", "mixed"])
@pytest.mark.parametrize("seed", range(2))
def test_any_pair_survives_import_and_export(tmp_path, new_study, jsonl, kind, seed):
    rows = random_pairs(random.Random(f"{kind} {seed}"), kind)
    study = new_study()
    study.import_votes(jsonl(*rows))
    chats = [dict(zip(row, as_chats(row.values()), strict=True)) for row in rows]
    assert exported(study, "trl_conversational") == chats
    expected = {"trl_conversational": chats, "trl": rows if kind == "texts" else exported(study)}
    for suffix in ("jsonl", "parquet", "csv"):
        for form, wanted in expected.items():
            study.export(out := tmp_path / f"{form}.{suffix}", format=form)
            if suffix == "jsonl":
                assert list(map(json.loads, out.read_text().split("\n")[:-1])) == wanted
            (other := new_study()).import_votes(out)
            assert exported(other, form) == wanted, out.name
        study.export(out := tmp_path / f"log.{suffix}")
        (other := new_study(goal="serve")).import_votes(out)
        logged = other.export()[["prompt", "first_text", "second_text"]]
        assert logged.to_numpy().tolist() == [list(row.values()) for row in rows], out.name


@pytest.mark.parametrize("goal", ["serve", "reward_model"])
def test_two_responses_and_a_verdict_are_candidates(tmp_path, new_study, goal):
    (path := tmp_path / "judged.csv").write_text(
        "question,answer_1,answer_2,verdict,worker\n"
        "Who hoots?,An owl does.,A cat does.,1,ann\n"
        "Who purrs?,An owl does., A cat does.,2,bob\n"
        "Who eats?,An owl does.,A cat does.,tie,ann\n"
    )
    study = new_study(goal, control=["side"])
    assert (study.import_votes(path), study.arms) == (3, [])
    assert study.export().rater.tolist() == ["ann", "bob", "ann"]
    with pytest.warns(DbtorchWarning, match="Left out 1 of 3"):
        assert exported(study) == [
            {"prompt": "Who hoots?", "chosen": "An owl does.", "rejected": "A cat does."},
            {"prompt": "Who purrs?", "chosen": " A cat does.", "rejected": "An owl does."},
        ]


def test_short_values_are_arms_only_where_they_recur_or_are_known(new_study, jsonl):
    def votes(*pairs):
        rows = ({"prompt": f"q{n}", "chosen": a, "rejected": b} for n, (a, b) in enumerate(pairs))
        return jsonl(*rows)

    answers = votes(("8", "9"), ("Oslo", "Bergen"), ("owl", "cat"))
    assert ((study := new_study("serve")).import_votes(answers), study.arms) == (3, [])
    (study := new_study("serve")).import_votes(votes(("ash", "elm"), ("elm", "ash")))
    assert study.arms == ["ash", "elm"]
    assert study.import_votes(votes(("oak", "ash"))) == 1
    with pytest.raises(DbtorchError, match="has named arms"):
        study.import_votes(answers)
    with pytest.raises(DbtorchError, match="--goal reward_model"):
        new_study("serve").import_votes(votes(("oak", "ash")))


@pytest.mark.parametrize(
    "context", [None, [], ["prompt"], ["system", "instruction"], ["input"], ["topic"]]
)
def test_a_prompt_keeps_its_parts_whatever_the_studys_columns(new_study, jsonl, context):
    row = {"system": "Shout.", "instruction": "Double it.", "input": "7", "topic": "sums"}
    study = new_study(context=context)
    study.import_votes(jsonl(row | {"chosen": "14", "rejected": "9"}))
    (pair,) = exported(study, "trl_conversational")
    assert pair["prompt"] == [turn("system", "Shout."), turn("user", "Double it.\n\n7")]


TOOLS = [{"type": "function", "function": {"name": "add", "parameters": {"maxItems": 2}}}]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "csv"])
@pytest.mark.parametrize("form", ["log", "trl_conversational"])
def test_openais_format_comes_out_with_its_tools(tmp_path, new_study, jsonl, form, suffix):
    call = {"role": "assistant", "tool_calls": [{"function": {"arguments": {"x": 2}}}]}
    prompt, wrong = [turn("system", "Be kind."), turn("user", "2 + 2")], [turn("assistant", "5")]
    sides = {"preferred_output": [call], "non_preferred_output": wrong}
    study, other = new_study("serve"), new_study("serve")
    assert study.import_votes(jsonl({"input": {"messages": prompt, "tools": TOOLS}, **sides})) == 1
    study.export(out := tmp_path / f"out.{suffix}", format=form)
    other.import_votes(out)
    expected = {"prompt": prompt, "chosen": [call], "rejected": wrong, "tools": TOOLS}
    assert exported(other, "trl_conversational") == [expected]


@pytest.mark.parametrize(
    ("extra", "options"), [({}, {"id": "all"}), ({"id": "r1"}, {}), ({"key": "r1"}, {"id": "key"})]
)
def test_each_pair_of_a_row_counts_once(new_study, jsonl, extra, options):
    study, row = new_study(), {"prompt": "2 + 2", "chosen": "4", "rejected": ["5", "5 "]} | extra
    assert study.import_votes(jsonl(row), **options) == 2
    assert study.import_votes(jsonl(row | {"rejected": ["5", "5 ", "6"]}), **options) == 1
    assert [pair["rejected"] for pair in exported(study)] == ["5", "5 ", "6"]


def test_chats_are_known_again_in_another_format(tmp_path, new_study, jsonl):
    study = new_study()
    study.import_votes(jsonl(*random_pairs(random.Random(0), "chats")))
    for suffix in ("csv", "parquet"):
        study.export(out := tmp_path / f"out.{suffix}", format="trl_conversational")
        counts = study.import_votes(out)
        assert (counts, counts.known) == (0, 25)


def test_vectors_are_candidates_too(tmp_path, new_study, jsonl):
    rows = [{"chosen": [1.0, n], "rejected": [0.5, n]} for n in (2.0, 3.0)]
    pd.DataFrame(rows).to_csv(csv := tmp_path / "vectors.csv", index=False)
    for source in (jsonl(*rows), csv):
        (study := new_study()).import_votes(source)
        assert study.export().first_text.tolist() == [[1, 2], [1, 3]]


def test_a_logs_contexts_stay_whole(new_study, jsonl):
    prompts = ["Hi there", "Hi there\n", " Hi  there", [turn("user", "Hi there", name="ann")]]
    vote = {"model_a": "ash", "model_b": "elm", "winner": "ash"}
    for some in (prompts, prompts[:3]):
        study = new_study("serve")
        study.import_votes(jsonl(*(vote | {"prompt": one} for one in some)), context="prompt")
        assert study.export().prompt.tolist() == some


def test_a_file_of_prompts_stays_whole_through_a_sheet(tmp_path, new_study, jsonl):
    study, sheet = new_study(), tmp_path / "sheet.jsonl"
    sides = {"x": " 4\n", "y": [turn("assistant", "5 ")]}
    path = jsonl({"system": "Shout. ", "prompt": "2 + 2 =\n", "tools": TOOLS, **sides})
    prompts = Prompts.read(path, study, None, ["x", "y"], 2)
    (duel,) = ask_into_sheet(study, prompts, None, sheet, hide_names=False)
    row = json.loads(sheet.read_text())
    assert (row["prompt"], row["first_text"]) == ("2 + 2 =\n", sides[duel.first])
    study.tell(duel.id, "x")
    assert exported(study, "trl_conversational") == [
        {
            "prompt": [turn("system", "Shout. "), turn("user", "2 + 2 =\n")],
            "chosen": [turn("assistant", " 4\n")],
            "rejected": sides["y"],
            "tools": TOOLS,
        }
    ]
