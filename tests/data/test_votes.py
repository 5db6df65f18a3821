import pandas as pd
import pytest

from dbtorch import DbtorchError, DbtorchWarning
from dbtorch.data.io.joining import join_by_id
from dbtorch.data.io.reading import read_table
from dbtorch.data.votes.log import VoteColumns, read_votes

pytestmark = pytest.mark.filterwarnings("error")
FIRST, SECOND = ["p", "q", "r"], ["q", "r", "p"]


def log(winners, first=FIRST, second=SECOND):
    return pd.DataFrame({"model_a": first, "model_b": second, "winner": winners})


def outcomes(frame, **columns):
    return read_votes(frame, VoteColumns(**columns))[0].outcome.tolist()


@pytest.mark.parametrize(
    "winners",
    [
        ["model_a", "model_b", "tie"],
        ["Model A", " MODEL-B ", "Tie (bothbad)"],
        ["A", "b.", "tie [unsure]"],
        ["left", "right", "draw"],
        ["first", "second", "both_bad"],
        ["p", "R", "Both bad"],
        ["p", "second", "tie"],
        [1, 2, "tie"],
        ["1.0", "2", "1,5"],
    ],
)
def test_ways_to_name_the_winner(winners):
    assert outcomes(log(winners)) == [1, 0, 0.5]


@pytest.mark.parametrize(
    "columns",
    [
        {
            "left": FIRST,
            "right": SECOND,
            "winner": ["left", "right", "tie"],
        },
        {"Second": SECOND, "First": FIRST, "Result": ["p", "r", "draw"]},
        {"home_team": FIRST, "away_team": SECOND, "winner": ["home", "away", "draw"]},
        {"home_team": FIRST, "away_team": SECOND, "home_score": [2, 0, 1], "away_score": 1},
        {"player1": FIRST, "player2": SECOND, "score2": 1, "score1": [2, 0, 1]},
        {"a": FIRST, "b": SECOND, "winner_model_a": [1, 0, 0], "winner_model_b": [0, 1, 0]},
    ],
)
def test_usual_columns(columns):
    votes, _ = read_votes(pd.DataFrame(columns))
    assert [votes.arms[arm] for arm in votes.first] == FIRST
    assert votes.outcome.tolist() == [1, 0, 0.5]
    assert votes.ordered


def test_winners_and_losers_have_no_order():
    frame = pd.DataFrame({"winner": FIRST, "loser": SECOND})
    assert not read_votes(frame)[0].ordered
    assert outcomes(frame) == [1, 1, 1]
    assert outcomes(frame.assign(tie=[False, True, False])) == [1, 0.5, 1]
    assert outcomes(frame.assign(winner_score=[2, 1, 3], loser_score=1)) == [1, 0.5, 1]


def test_any_column_can_be_named():
    frame = pd.DataFrame(
        {"u": FIRST, "v": SECOND, "w": ["ja", "nein", "?"], "s": [1, 3, 2], "t": 2}
    )
    sides = {"first": "U", "second": "v"}
    assert outcomes(frame, **sides, winner="w", outcomes=["ja", "nein", "?"]) == [1, 0, 0.5]
    assert outcomes(frame, **sides, first_score="s", second_score="t") == [0, 1, 0.5]
    assert outcomes(frame, **sides, first_score="s", second_score="t", lower_is_better=True)[0] == 1
    assert outcomes(frame, winner="u", loser="v") == [1, 1, 1]
    with pytest.raises(DbtorchError, match="name the two arms.*--first"):
        outcomes(frame)
    with pytest.raises(DbtorchError, match="says who won"):
        outcomes(frame, **sides)


def test_a_side_word_follows_its_column():
    frame = log(["model_a", "B", "tie"])
    assert outcomes(frame, first="model_b", second="model_a") == [0, 1, 0.5]


@pytest.mark.parametrize("winners", [[1, 0, 1], [True, False, True], ["1", "0", "tie"]])
def test_zero_and_one_are_ambiguous(winners):
    with pytest.raises(DbtorchError, match=r"row 1: .*either side.*env.outcomes=\["):
        outcomes(log(winners))


def test_outcomes_settle_zero_and_one():
    assert outcomes(log([1, 0, "tie"]), outcomes=["1", "0"]) == [1, 0, 0.5]
    assert outcomes(log([1, 0, 2]), outcomes=["0", "1", "2"]) == [0, 1, 0.5]
    with pytest.raises(DbtorchError, match="row 3: '2' .* isn't among the outcomes"):
        outcomes(log([1, 0, 2]), outcomes=["0", "1"])


def test_arms_that_are_named_like_sides():
    first, second = ["A", "B", "C"], ["B", "A", "A"]
    assert outcomes(log(["A", "A", "C"], first, second)) == [1, 0, 1]
    assert outcomes(log(["A", "A", "B"], first, second)) == [1, 1, 0]
    assert outcomes(log([0, 1, 3], [0, 2, 3], [1, 1, 0])) == [1, 0, 1]
    either = log(["A", "A", "A"], first, second)
    with pytest.raises(DbtorchError, match="row 2: 'A' .* may be an arm's name, or a side"):
        outcomes(either)
    assert outcomes(either, outcomes="names") == [1, 0, 0]
    assert outcomes(either, outcomes=["A", "B"]) == [1, 1, 1]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (log(["p", "p", "r"]), "row 2: 'p' in column 'winner' is neither"),
        (log("tie", ["p", "q", "Q"]), "row 3: 'Q' and 'q' may be one arm or two"),
        (log("tie", ["p", "q", None]), "row 3: the blank in column 'model_a'"),
        (log("draw", ["p", "draw", "r"]), "row 2: 'draw' .* may be an arm's name"),
        (log(None), "has only rows with no verdict"),
    ],
)
def test_a_faulty_vote_is_located(frame, message):
    with pytest.raises(DbtorchError, match=message):
        outcomes(frame)


def test_no_row_is_dropped_in_silence():
    with pytest.warns(DbtorchWarning, match=r"1 row with no verdict \(row 2\)"):
        assert outcomes(log(["a", None, "b"])) == [1, 0]
    with pytest.warns(DbtorchWarning, match=r"1 row with an arm against itself \(row 3\)"):
        votes, table = read_votes(log("a", ["p", "q", "z"], ["q", "p", "z"]))
    assert (votes.arms, len(table)) == (["p", "q"], 2)
    with pytest.warns(DbtorchWarning, match=r"2 rows with other arms \(row 2, 3\)"):
        assert read_votes(log("a"), arms=["P", "q"])[0].arms == ["p", "q"]


def test_joining_by_id():
    table = read_table(log("a").assign(question_id=["2", "1.0", "2"]))
    questions = pd.DataFrame({"Question ID": [1, 2], "topic": ["one", "two"]})
    assert join_by_id(table, questions, None).texts("topic").tolist() == ["two", "one", "two"]
    renamed = questions.rename(columns={"Question ID": "id"})
    assert join_by_id(table, renamed, ["question_id", "id"]).texts("topic").iloc[1] == "one"
    with pytest.raises(DbtorchError, match="--join-on"):
        join_by_id(table, renamed, None)
    with pytest.raises(DbtorchError, match="row 2: '1.0' .* isn't an id"):
        join_by_id(table, questions[1:], None)
    with pytest.raises(DbtorchError, match="row 3: '1' .* repeats an id"):
        join_by_id(table, questions.iloc[[0, 1, 0]], None)
