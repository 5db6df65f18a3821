import numpy as np
import pandas as pd
import pytest

from dbtorch import DbtorchError, DbtorchWarning, make_env

pytestmark = pytest.mark.filterwarnings("error")
WIDE = pd.DataFrame(
    {
        "prompt_id": [10, 11, 12, 13, 14],
        "topic": ["x", "y", "x", "y", "y"],
        "007": [1, 2, 3, 4, 5],
        "NA": [0.5, None, 9, 1, 1],
        "hybrid": [0, 0, 0, None, 0],
    }
)
LONG = WIDE.melt(["prompt_id", "topic"], var_name="Model", value_name="Score").dropna()


def drawn(env, count, batch=None):
    """Contexts, availability and scores side by side, for the first `count` rounds."""
    env.reset(np.random.default_rng(1))
    batch = batch or count
    draws = [env.draw(start, batch, None) for start in range(0, count, batch)]
    return np.vstack([np.c_[r.contexts, r.mask(t.values.shape[1]), t.values] for r, t in draws])


def test_a_wide_table():
    env = make_env("scores", path=WIDE, context="topic")
    assert env.problem.actions.names == ["007", "NA", "hybrid"]
    assert env.default_horizon == 5
    assert sorted(drawn(env, 5).tolist(), key=lambda row: row[5])[:2] == [
        [1, 0, 1, 1, 1, 1, 0.5, 0],
        [0, 1, 1, 0, 1, 2, 0, 0],
    ]


def test_other_layouts_give_the_same_rounds(tmp_path):
    expected = drawn(make_env("scores", path=WIDE, context="topic"), 10)
    WIDE.to_csv(tmp_path / "wide.csv", sep=";", decimal=",", na_rep="n/a")
    WIDE.to_excel(tmp_path / "wide.xlsx", index=False)
    for options in (
        {"path": tmp_path / "wide.csv"},
        {"path": tmp_path / "wide.xlsx"},
        {"path": LONG},
        {"path": LONG.assign(id=range(len(LONG)))},
        {
            "path": LONG.set_axis(["q", "topic", "m", "s"], axis=1),
            "id": "q",
            "arm": "m",
            "score": "s",
        },
        {"path": WIDE.drop(columns="topic"), "join": WIDE[["prompt_id", "topic"]].assign(n=1)},
    ):
        env = make_env("scores", context=["topic"], **options)
        np.testing.assert_array_equal(drawn(env, 10), expected)


@pytest.mark.parametrize("table", [WIDE, LONG])
def test_choosing_arms(table):
    env = make_env("scores", path=table, arms=["Hybrid", "007"])
    assert env.problem.actions.names == ["hybrid", "007"]
    assert env.encoder is None
    assert drawn(env, 5)[:, 2:].sum(0).tolist() == [0, 15]


def test_passes_are_reshuffled_whatever_the_batch():
    env = make_env("scores", path=pd.DataFrame({"a": range(20), "b": 0}))
    rows = drawn(env, 60)
    for batch in (1, 6, 20, 30):
        np.testing.assert_array_equal(drawn(env, 60, batch), rows)
    passes = rows[:, 2].reshape(3, 20)
    assert (np.sort(passes) == np.arange(20)).all()
    assert len(np.unique(passes, axis=0)) == 3
    assert env.draw(0, 3, None)[0].available is None


def test_held_out_rows_are_those_not_yet_played():
    frame = pd.DataFrame({"x": range(50), "a": np.arange(50.0), "b": 30})
    env = make_env("scores", path=frame, context="x")
    unplayed = drawn(env, 50)[env.evaluation_round :, 3]
    assert len(unplayed) == 10
    figures = env.evaluate(lambda rounds: np.tile([1.0, 0], (len(rounds), 1)))
    assert figures == pytest.approx(
        {"held_out_score": unplayed.mean(), "best_arm_score": 30, "best_arm_held_out_score": 30}
    )


def test_an_arm_gains_nothing_by_missing_the_hard_rows():
    frame = pd.DataFrame({"skips": [8, None], "steady": [9, 2], "weak": [1, 0]})
    best = {
        lower: make_env("scores", path=frame, lower_is_better=lower).evaluate(
            lambda r: r.uniform(3)
        )
        for lower in (False, True)
    }
    assert best[False]["best_arm_score"] == 5.5
    assert best[True]["best_arm_score"] == 0.5


def test_ranks():
    frame = pd.DataFrame({"rank_a": [1, 1], "rank_b": [2, 2]})
    with pytest.raises(DbtorchError, match="env.lower_is_better=true"):
        make_env("scores", path=frame)
    _, truth = make_env("scores", path=frame, lower_is_better=True).draw(0, 1, None)
    assert truth.outcomes([0], [0], [1], None) == [1]


def test_rows_that_are_left_out_are_reported():
    frame = pd.DataFrame(
        {"task": ["p", "q", "r", "Total"], "a": [1, None, 2, 3], "b": [1, None, 0, 1]}
    )
    with pytest.warns(DbtorchWarning) as caught:
        assert make_env("scores", path=frame).default_horizon == 2
    assert [str(each.message).partition("left out ")[2] for each in caught] == [
        "1 row of totals (row 4).",
        "1 row with no score (row 2).",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"path": WIDE.assign(z=[1, 2, "3x", 4, 5])}, "row 3: '3x' in column 'z' isn't a number"),
        ({"path": WIDE.assign(z=np.inf)}, "row 1: 'inf' .* isn't finite"),
        ({"path": WIDE.assign(Hybrid=1)}, "'Hybrid' and 'hybrid' may be one arm or two"),
        ({"path": WIDE, "context": "topik"}, "no column 'topik'. Did you mean 'topic'"),
        ({"path": WIDE, "arms": ["007"]}, "two or more arms"),
        ({"path": LONG, "arms": ["007", "hybird"]}, "no arm 'hybird'. Did you mean"),
        ({"path": pd.concat([LONG, LONG[:1]])}, "row 14: '007' .* has a second score"),
        ({"path": LONG.assign(cost=range(13)), "context": "cost"}, "row 6: .* one context"),
        ({"path": WIDE.rename(columns={"topic": "model"})}, "env.score=COLUMN"),
        ({"path": LONG[["Model", "Score"]]}, "env.id=COLUMN"),
    ],
)
def test_a_faulty_table(options, message):
    with pytest.raises(DbtorchError, match=message):
        make_env("scores", **options)


def test_the_routing_table(real_data):
    path = real_data / "scores" / "llmrouter_9models.parquet"
    env = make_env("routing", path=path, context=["category"])
    assert (env.problem.actions.count, env.problem.context_dim) == (9, 13)
    best = pd.read_parquet(path).iloc[:, 3:].mean().max()
    assert env.evaluate(lambda rounds: rounds.uniform(9))["best_arm_score"] == pytest.approx(best)
