"""Logs with two readings are refused, and the option that the message spells out settles them."""

import io
import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest

import dbtorch
from dbtorch import DbtorchError, rank
from dbtorch.cli.rank import main
from dbtorch.data.votes.log import VoteColumns, read_votes

pytestmark = pytest.mark.filterwarnings("ignore::dbtorch.DbtorchWarning")


def table(*lines):
    return pd.read_csv(io.StringIO("\n".join(lines)), dtype=str, keep_default_na=False)


def log(*winners, arms=("model_a", "model_b"), column="winner", **more):
    return pd.DataFrame({arms[0]: "ash", arms[1]: "elm", column: winners, **more})


def outcomes(frame, **columns):
    return read_votes(frame, VoteColumns(**columns))[0].outcome.tolist()


@pytest.fixture
def pasted(tmp_path, capsys):
    """The ranking of a frame that is refused, with options that the refusal must spell out."""

    def run(frame, options, *given):
        frame.to_csv(path := tmp_path / "log.csv", index=False)
        with pytest.raises(DbtorchError, match=re.escape(options) + r"[ .]"):
            main([str(path), *given])
        main([str(path), *given, *shlex.split(options), "--json"])
        found = json.loads(capsys.readouterr().out)
        return found["ratings"][0]["arm"], found["votes"], found["ties"]

    return run


@pytest.mark.parametrize(
    "code",
    [
        *("0,1,2", "1,2,0", "1,2,3", "1,3,2", "1,-1,0", "-1,1,0", "0,1,-1", "1,0,0.5", "0,1,0.5"),
        *("3,0,1", "0,1", "1,0", "-1,1", "true,false", "no,yes", "1,5", "-3,3"),
    ],
)
@pytest.mark.parametrize("arms", [("model_a", "model_b"), ("first", "second")])
def test_a_code_of_numbers_is_asked_for(pasted, code, arms):
    first, *others = code.split(",")
    found = pasted(log(first, first, *others, arms=arms), f"--outcomes={code}")
    assert found == ("ash", 2 + len(others), len(others) - 1)


def test_shares_of_an_unknown_side_are_asked_for(pasted):
    assert pasted(log(0.2, 0.3, column="preference"), "--outcomes=0,1") == ("ash", 2, 0)
    assert pasted(log(0, 0, 1, 2, arms=("player1", "player2")), "--outcomes=0,1,2") == ("ash", 4, 1)


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (log(1, 2, "tie"), [1, 0, 0.5]),
        (log(1, 1, arms=("player1", "player2")), [1, 1]),
        (log(0, 1, "tie", arms=("model_0", "model_1")), [1, 0, 0.5]),
        (log("first", 0.8, "tie", arms=("first", "second")), [1, 0.8, 0.5]),
        (log(0.8, 0.1, arms=("first", "second")), [0.8, 0.1]),
        (log(0.5, "a"), [0.5, 1]),
        (log(0, 1, 2, 0, choice=["a", "b", "tie", "a"]), [1, 0, 0.5, 1]),
        (log(0, 1, 2, 0, score_a=[3, 1, 2, 9], score_b=2), [1, 0, 0.5, 1]),
    ],
)
def test_a_code_that_the_file_settles(frame, expected):
    assert outcomes(frame) == expected


@pytest.mark.parametrize(
    ("column", "values", "expected"),
    [
        ("a_wins", [1, 0, 0.5], [1, 0, 0.5]),
        ("Model B won", [True, False], [0, 1]),
        ("p_first", [0.75, 0], [0.75, 0]),
        ("prefers_right", ["yes", "no"], [0, 1]),
        ("b_better_than_a", [1, -1, 0], [0, 1, 0.5]),
    ],
)
def test_a_columns_name_settles_its_code(column, values, expected):
    assert outcomes(log(*values, column=column), winner=column) == expected


def test_a_number_follows_its_column():
    frame = log(1, 2, arms=("model_1", "model_2"))
    assert outcomes(frame, first="model_2", second="model_1") == [0, 1]


def test_numbered_arms_that_could_be_sides(pasted):
    frame = table("a,b,winner", "0,1,1", "1,0,1", "1,0,1")
    assert pasted(frame, "--outcomes=names")[0] == "1"
    with pytest.raises(DbtorchError, match="either side"):
        rank(table("a,b,winner", "1,0,0", "1,0,a"))
    slip = table("a,b,winner", *[f"{n},{n + 1},{n}" for n in range(20)], "3,4,9")
    with pytest.raises(DbtorchError, match="row 21: '9' .* is neither"):
        rank(slip)


def test_outcomes_may_be_for_a_judge_alone():
    frame = log("a", "b", "a", model=[0.1, 0.9, 0.8])
    assert rank(frame, judge="model", outcomes=[0, 1]).agreement[0].rate == pytest.approx(2 / 3)
    frame = log(0, 1, 0, model=["a", "b", "a"])
    assert rank(frame, judge="model", outcomes=[0, 1]).agreement[0].rate == 1
    for judge in (None, "model"):
        with pytest.raises(DbtorchError, match="has neither of the outcomes"):
            rank(frame.assign(winner="a"), judge=judge, outcomes=[0, 1])


def single_votes(rows, arms, **more):
    rng = np.random.default_rng(0)
    first = rng.integers(arms, size=rows)
    second = (first + rng.integers(1, arms, size=rows)) % arms
    sides = {"model_a": [f"m{n}" for n in first], "model_b": [f"m{n}" for n in second]}
    return pd.DataFrame({**sides, "winner": rng.choice(["a", "b"], rows), **more})


@pytest.mark.parametrize("column", ["n", "Count", "weight", "freq", "votes"])
@pytest.mark.parametrize(
    "frame",
    [
        single_votes(60, 3),
        single_votes(60, 3, id=range(60)),
        single_votes(60, 3, topic=["sums", "verse", "law"] * 20),
        single_votes(20, 500, date=pd.date_range("2020", periods=20)),
    ],
)
def test_a_number_beside_single_votes_is_asked_about(pasted, frame, column):
    frame = frame.assign(**{column: np.arange(len(frame)) * 7 % 90 + 10})
    assert pasted(frame, "--weight none")[1] == len(frame)
    assert pasted(frame, f"--weight {column}")[1] == frame[column].sum()


@pytest.mark.parametrize("counts", [[70.5, 81.2], ["3", "many"]])
def test_what_is_no_whole_number_is_asked_about(pasted, counts):
    assert pasted(log("a", "b", weight=counts), "--weight none")[1] == 2


@pytest.mark.parametrize("within", [[], ["topic"]])
def test_a_tally_needs_no_option(within):
    votes = single_votes(300, 4, topic=["sums", "verse", "law"] * 100)
    tally = votes.value_counts(["model_a", "model_b", "winner", *within]).reset_index()
    assert rank(tally).votes == rank(tally.reset_index()).votes == 300
    assert rank(table("winner,loser,n", "ash,elm,5", "elm,ash,2")).votes == 7


def test_a_studys_export_needs_no_option(tmp_path):
    study = dbtorch.Study.create(tmp_path / "s.db", arms=["ash", "elm"], auto_refit=False)
    for duel in study.ask_many([{"weight": 70 + n % 2, "valid": n % 2} for n in range(6)]):
        study.tell(duel.id, 0.8)
    assert rank(study.export()).votes == 6
    study.tell(study.ask({"weight": 70, "valid": 1}).id, 0.25, weight=4)
    votes, _ = read_votes(study.export())
    assert (votes.outcome.tolist(), votes.weight.sum()) == ([0.8] * 6 + [0.25], 10)


@pytest.mark.parametrize(
    ("one", "other", "values"),
    [
        ("rank_a", "rank_b", (1, 4)),
        ("Left Place", "Right Place", (2, 3)),
        ("latency1", "latency2", (0.3, 0.9)),
        ("u", "v", (1, 2)),
    ],
)
def test_scores_that_may_run_downwards(pasted, one, other, values):
    frame = log("a", "a", column="note").assign(**{one: values[0], other: values[1]})
    given = ["--first-score", one, "--second-score", other]
    assert pasted(frame, "--lower-is-better", *given)[0] == "ash"
    assert pasted(frame, "--higher-is-better", *given)[0] == "elm"
    keys = {"path": frame, "first_score": one, "second_score": other}
    with pytest.raises(DbtorchError, match="env.higher_is_better=true"):
        dbtorch.make_env("battles", **keys)
    for key, sign in (("lower_is_better", 1), ("higher_is_better", -1)):
        matrices, _ = dbtorch.make_env("battles", **keys, **{key: True}).simulator
        assert np.sign(matrices[0, 0, 1]) == sign


@pytest.mark.parametrize(
    ("column", "good", "bad"),
    [
        ("Valid", "TRUE", "FALSE"),
        ("is_valid_vote", "1", "0"),
        ("include", "yes", "no"),
        ("excluded", "False", "True"),
        ("Exclude?", "", "x"),
        ("exclusion_reason", "", "too fast"),
        ("AssignmentStatus", "Approved", "Rejected"),
        ("validity", "valid", "invalid"),
        ("annotations.was_cancelled", "False", "True"),
        ("attention check", "pass", "fail"),
    ],
)
def test_rows_marked_invalid_are_asked_about(pasted, column, good, bad):
    frame = log("a", "b", "b", **{column: [good, bad, bad]})
    keep, rest = (f"--where {shlex.quote(f'{column}={value}')}" for value in (good, bad))
    assert pasted(frame, keep) == ("ash", 1, 0)
    assert pasted(frame, f"{keep} {rest}") == ("elm", 3, 0)


@pytest.mark.parametrize(
    "more",
    [
        {"valid": True},
        {"skipped": [False, False, True]},
        {"valid_json": [True, False, True]},
        {"status": ["done", "reviewed", "done"]},
        {"state": ["NO", "CA", "N"]},
        {"rejected": ["A lime.", "", "A plum."]},
    ],
)
def test_what_marks_no_vote_as_invalid(more):
    assert outcomes(log("a", "b", None, **more)) == [1, 0]


@pytest.mark.parametrize(
    "header",
    [
        "candidate_chosen,candidate_not_chosen",
        "Selected,Not Selected",
        "preferred essay,non-preferred essay",
        "winning_photo,losing_photo",
        "winner_id,loser_id",
        "better,worse",
    ],
)
def test_other_words_for_winner_and_loser(header):
    frame = table(header, "ash,elm", "elm,oak")
    for columns in (frame.columns, frame.columns[::-1]):
        assert [each.arm for each in rank(frame[columns]).ratings] == ["ash", "elm", "oak"]


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (log("a", "a", arms=("model_x", "model_y")), "--first model_x --second model_y"),
        (log("a", "a", team_a=["p", "q"], team_b="r"), "--first model_a --second model_b"),
        (log("b", "b", label="a"), "--winner label"),
        (log("b", "b", column="result", human_winner="a"), "--winner human_winner"),
        (
            log(1, 1, column="score_a", score_b=4, points_a=3, points_b=0),
            "--first-score points_a --second-score points_b",
        ),
    ],
)
def test_columns_that_disagree_are_asked_about(pasted, frame, options):
    assert pasted(frame, options) == ("ash", 2, 0)


SCORES = {"first_score": "score_a", "second_score": "score_b"}


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (log("a"), {"lower_is_better": True}),
        (log("a"), {"first": "model_a", "second": "model_b", "loser": "model_b"}),
        (log("a", score_a=1, score_b=5), {"winner": "winner", **SCORES}),
        (log("a", score_a=1, score_b=5), {"outcomes": ["a", "b"], **SCORES}),
        (table("winner,loser", "ash,elm"), {"outcomes": ["1", "0"]}),
        (table("winner,loser", "ash,elm"), {"lower_is_better": True}),
        (table("chosen,rejected,label", "ash,elm,1"), {"winner": "label"}),
    ],
)
def test_an_option_with_no_effect_is_refused(frame, options):
    with pytest.raises(DbtorchError, match="(?i)leave (it )?out|not both|--loser with --winner"):
        rank(frame, **options)


def test_ranks_with_usual_names_need_only_their_direction(pasted):
    assert pasted(log(1, 1, column="rank_a", rank_b=2), "--lower-is-better") == ("ash", 2, 0)


def test_a_cancelled_annotation_is_asked_about():
    marks = [
        {"was_cancelled": side == "right", "pick": {"side": side}} for side in ("left", "right")
    ]
    task = {"data": {"model_a": "ash", "model_b": "elm"}, "notes": marks, "user": {"deleted": True}}
    frame = pd.DataFrame([task])
    with pytest.raises(DbtorchError, match="data.model_a, data.model_b"):
        outcomes(frame)
    names = {"first": "data.model_a", "second": "data.model_b", "winner": "notes.pick.side"}
    with pytest.raises(DbtorchError, match="--where notes.was_cancelled=False"):
        outcomes(frame, **names)
    assert outcomes(frame, **names, where="notes.was_cancelled=False") == [1]


def test_a_count_with_a_thousands_point_is_refused():
    with pytest.raises(DbtorchError, match="'2.000' .* ambiguous point"):
        rank(log("a", "b", count=["2.000", "750"]))


def test_an_arm_with_a_stray_full_stop_is_pointed_out():
    with pytest.warns(dbtorch.DbtorchWarning, match="'ash.' and 'ash' are two arms"):
        rank(table("winner,loser", "ash,elm", "elm,ash."))
