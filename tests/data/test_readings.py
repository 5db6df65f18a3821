"""Logs that could be read in several ways: the one that the file settles is taken."""

import io
import json

import choix
import numpy as np
import openpyxl
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest

import dbtorch
from dbtorch import DbtorchError, DbtorchWarning, rank
from dbtorch.data.io.reading import read_table
from dbtorch.data.votes.log import VoteColumns, read_votes

pytestmark = pytest.mark.filterwarnings("error")


def table(*lines):
    return pd.read_csv(io.StringIO("\n".join(lines)), dtype=str, keep_default_na=False)


def log(*winners, **more):
    return pd.DataFrame({"model_a": "ash", "model_b": "elm", "winner": winners, **more})


def outcomes(frame, **columns):
    return read_votes(frame, VoteColumns(**columns))[0].outcome.tolist()


def said(words):
    return pytest.warns(DbtorchWarning, match=words)


def test_punctuation_that_is_the_value_is_kept():
    frame = log("A>B", "[[B > A]]", "A=B", "a = b")
    assert outcomes(frame, outcomes=["A>B", "B>A", "A=B"]) == [1, 0, 0.5, 0.5]
    assert outcomes(log("A+", "A-", "A"), outcomes=["A+", "A-", "A"]) == [1, 0, 0.5]
    for verdict in ("A=B", "A>>B", "A<B"):
        with pytest.raises(DbtorchError, match="isn't among the outcomes"):
            outcomes(log("A>B", verdict), outcomes=["A>B", "B>A"])


def test_counts_of_wins_are_choixs_votes():
    rows = ("ash,elm,110,90,0", "ash,oak,100,80,20", "elm,oak,190,10,0", "oak,ash,0,0,0")
    frame = table("player_1,player_2,wins_1,wins_2,draws", *rows)
    with said("as counts of votes"), said("1 row with no verdict"):
        ranking = rank(frame)
    wins = {(0, 1): 110, (1, 0): 90, (0, 2): 110, (2, 0): 90, (1, 2): 190, (2, 1): 10}
    expected = choix.ilsr_pairwise(3, [pair for pair, n in wins.items() for _ in range(n)])
    found = {each.arm: each.rating for each in ranking.ratings}
    ratings = [found[arm] for arm in ("ash", "elm", "oak")]
    np.testing.assert_allclose(ratings, 1000 + 400 / np.log(10) * expected, atol=0.2)
    assert (ranking.votes, ranking.ties) == (600, 20)
    assert outcomes(frame, first_score="wins_1", second_score="wins_2") == [1, 1, 1, 0.5]


@pytest.mark.parametrize("column", ["n", "Count", "weight", "times"])
def test_a_weight_is_so_many_rows(column):
    counts = [90, 10, 5]
    frame = log("a", "b", "tie", **{column: counts})
    expected = rank(frame.loc[frame.index.repeat(counts)], weight="none").to_dict()
    assert rank(frame, weight=column).to_dict() == expected
    if column != "times":
        with said(f"as often as '{column}' says"):
            assert rank(frame).to_dict() == expected


def test_what_is_no_weight(tmp_path):
    (tmp_path / "v.csv").write_text("a;b;winner;w\nash;elm;a;1.200\nash\0;elm;b;7\n")
    with pytest.raises(DbtorchError, match="'1.200' .* ambiguous point"):
        rank(tmp_path / "v.csv", weight="w")
    assert rank(log("a", "b", "a", "a", n=[1, 2, 3, 4])).votes == 4
    assert rank(log("a", "b", "a", "b", n=[3, 3, 8, 8]), by="n").votes == 4
    with pytest.raises(DbtorchError, match="any of .* could weigh"):
        rank(log("a", "b", n=2, weight=3))
    with pytest.raises(DbtorchError, match="row 2: '-1' .* isn't a weight"):
        rank(log("a", "b", w=[1, -1]), weight="w")


def test_a_verdict_comes_before_scores():
    frame = table("model_a,model_b,score_a,score_b,preference", "ash,elm,6,7,a", "ash,elm,9,4,a")
    with said("disagree, in 1 of 2 rows"):
        assert outcomes(frame) == [1, 1]
    assert outcomes(frame, first_score="score_a", second_score="score_b") == [0, 1]
    with pytest.raises(DbtorchError, match="--first-score score_a --second-score score_b"):
        outcomes(frame.assign(preference="strong"))


REPLIES = {
    "response_a": ["It is on the stove.", "Rain at noon, I fear."],
    "response_b": "No idea, sorry.",
}


@pytest.mark.parametrize(
    "columns",
    [
        {"model_1": "ash", "model_2": "elm", **REPLIES},
        {"model_1": "ash", "model_2": "elm", "response_a": "Yes", "response_b": "No"},
        {"model_x": "ash", "model_y": "elm", "winner": ["ash", "elm"]},
        {"left": "ash", "right": "elm", "model_x": 1, "model_y": 2},
        {"left": "ash", "right": "elm", "model_x": [1, 2], "model_y": 3, "winner": ["left", "b"]},
        {"a": 7, "b": 9, "name_a": "ash", "name_b": "elm"},
        {"a": "ash", "b": "elm", "label": ["sums", "verse"]},
        {"a": "ash", "b": "elm", "choice": ["ash", "elm"]},
    ],
)
def test_the_file_settles_a_choice_among_columns(columns):
    votes, _ = read_votes(pd.DataFrame({"winner": ["a", "b"], **columns}))
    assert (votes.arms, votes.outcome.tolist()) == (["ash", "elm"], [1, 0])


def test_a_judge_beside_the_winner_is_passed_over():
    with said(r"'winner' as the verdict, not \['gpt4_"):
        assert outcomes(log("a", "b", gpt4_winner="b")) == [1, 0]


def test_responses_are_not_arms():
    frame = pd.DataFrame(REPLIES).set_axis(["chosen", "rejected"], axis=1)
    with pytest.raises(DbtorchError, match="hold responses, and no column names the arms"):
        rank(frame)
    assert read_votes(frame.assign(chosen_model="ash", rejected_model="elm"))[0].arms[0] == "ash"


@pytest.mark.parametrize(
    ("winners", "code", "expected"),
    [
        ([1.02, 1.9, 2, 1.5], None, [0.98, 0.1, 0, 0.5]),
        ([0.8, 0, 1, "tie"], ["1", "0"], [0.8, 0, 1, 0.5]),
        ([-0.5, 1, 0, "b"], ["1", "-1"], [0.25, 1, 0.5, 0]),
    ],
)
def test_a_verdict_between_the_sides_is_a_share(winners, code, expected):
    assert outcomes(log(*winners), outcomes=code) == pytest.approx(expected)


def test_shares_under_listed_outcomes_and_their_rating():
    assert outcomes(log(1, 2, 3, 5), outcomes=["5", "1"]) == [0, 0.25, 0.5, 1]
    soft = rank(log(*[0.7] * 1000), outcomes=[1, 0]).ratings[0]
    hard = rank(log(*[1] * 700, *[0] * 300), outcomes=[1, 0]).ratings[0]
    assert soft.rating == pytest.approx(1000 + 200 * np.log10(7 / 3), abs=0.1)
    assert soft.high - soft.low < (hard.high - hard.low) / 2


def test_a_result_written_as_two_scores():
    assert outcomes(log("1-0", "0-1", "1/2-1/2", "½–½", "10 : 9")) == [1, 0, 0.5, 0.5, 1]
    frame = table("Team 1,HT,FT,Team 2", "ash,0-1,2-1,elm", "ash,0-0,0-3,elm")
    assert outcomes(frame) == [1, 0]
    assert outcomes(frame, lower_is_better=True) == [0, 1]


def test_a_failed_verdict_is_left_out_and_an_arm_is_not():
    with said(r"3 rows with no verdict \(row 2, 3, 4\)"):
        assert outcomes(log("a", "error", "NA", "*", "b")) == [1, 0]
    assert outcomes(log("None", "elm").assign(model_a="None")) == [1, 0]
    with pytest.raises(DbtorchError, match="no verdict at all, leave the cell blank"):
        outcomes(log("a", "garbled"))


def test_several_verdicts_are_averaged():
    frame = table("model_1,model_2,g1_winner,g2_winner", "ash,elm,model_1,model_2", "ash,elm,a,tie")
    assert outcomes(frame, winner="g1_winner,g2_winner") == [0.5, 0.75]
    assert outcomes(frame, winner=["g2_winner"]) == [0, 0.5]
    with pytest.raises(DbtorchError, match="--winner g1_winner,g2_winner"):
        outcomes(frame)


def test_a_stray_quote_swallows_no_row_in_silence(tmp_path):
    rows = ["prompt\ta\tb\twinner", '"open\tash\telm\ta', "plain\tash\telm\tb", "{}\tash\telm\tb"]
    (path := tmp_path / "v.tsv").write_text("\n".join(rows).format('a 5" disk'))
    with pytest.raises(DbtorchError, match="row 2: a quote opens here"):
        read_table(path)
    path.write_text("\n".join(rows).format('a disk of 5"'))
    with said("row 2: a quoted cell seems to hold whole rows"):
        read_table(path)


def test_a_hidden_sheet_is_not_chosen(tmp_path):
    book = openpyxl.Workbook()
    for sheet, rows in ((book.active, 1), (book.create_sheet("old"), 9)):
        for row in [("a", "b", "winner"), *[("ash", "elm", "a")] * rows]:
            sheet.append(row)
    book["old"].sheet_state = "hidden"
    book.save(tmp_path / "v.xlsx")
    with said(r"and not \['old'\]"):
        assert len(read_table(tmp_path / "v.xlsx")) == 1


def test_long_ids_stay_apart(tmp_path):
    ids = [10**18 + 1, 10**18 + 2, None]
    pyarrow.parquet.write_table(pyarrow.table({"id": ids, "x": [1, 2, 3]}), tmp_path / "v.parquet")
    assert read_table(tmp_path / "v.parquet").texts("id").tolist() == [*map(str, ids[:2]), ""]
    with said("long ids as floats"):
        read_table(pd.DataFrame({"id": ids, "x": 1})).texts("id")


def test_half_an_emoji(tmp_path):
    rows = [{"winner": "ash\ud83d", "loser": "elm"}, {"winner": "elm", "loser": "ash\ud83d"}]
    (tmp_path / "v.json").write_text(json.dumps(rows))
    for source in (tmp_path / "v.json", pd.DataFrame(rows, dtype=object)):
        assert read_votes(source)[0].arms == ["ash\N{REPLACEMENT CHARACTER}", "elm"]


def test_a_leaderboard_has_its_arms_in_rows():
    frame = table("model,sums,maps", "ash,71.5,55.5", "elm,64,50", "oak,58.5,61")
    with said("took each row as an arm"):
        env = dbtorch.make_env("scores", path=frame)
    assert env.problem.actions.names == ["ash", "elm", "oak"]
    assert env.scores.tolist() == [[71.5, 64, 58.5], [55.5, 50, 61]]


def test_scores_that_could_be_read_otherwise(tmp_path):
    (tmp_path / "orders.soc").write_text("# DATA TYPE: soc\n9: 2,1,3\n6: 2,3,1\n3: 3,2,1\n")
    with pytest.raises(DbtorchError, match="PrefLib"):
        dbtorch.make_env("scores", path=tmp_path / "orders.soc")
    with said("took its first row"):
        dbtorch.make_env("scores", path=table("0.5,0.7", "1,0"))
    rows = [f"{task},{arm},1,2" for task in "pq" for arm in ("ash", "elm")]
    with said(r"took 'score' as the score, not \['accuracy'\]"):
        dbtorch.make_env("scores", path=table("task,model,score,accuracy", *rows))


def test_the_simulator_follows_weights_and_shares():
    frame = log(1, 0, 0.25, topic=["sums", "sums", "verse"], w=[2700, 300, 1000])
    env = dbtorch.make_env("battles", path=frame, context="topic", weight="w", outcomes=["1", "0"])
    _, truth = env.draw(0, 20_000, np.random.default_rng(0))
    rates = (1 + truth.values[truth.index, 0, 1]) / 2
    assert np.mean(rates > 0.5) == pytest.approx(0.75, abs=0.01)
    assert np.unique(rates) == pytest.approx([0.25, 0.9], abs=0.005)
