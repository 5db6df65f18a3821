"""Clusters, controls and raters, against statsmodels, scipy and simulations with a known truth."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit
from scipy.stats import norm, studentized_range

from benchmarks.judges import simulated_log
from dbtorch import DbtorchError, DbtorchWarning, rank
from dbtorch.cli.main import main
from dbtorch.ranking.uncertainty import rank_ranges
from dbtorch.stats.likelihoods import unjudged

ELO = 400 / np.log(10)
UTILITIES = np.linspace(1, -1, 6)
CONTROLS = ["side", "chars_a:chars_b"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def regression(log, arms, covariates=(), **options):
    """Estimates and half-widths in rating points: the arms about their mean, then the effects."""
    sides = 1.0 * (log[["model_a"]].to_numpy() == arms) - (log[["model_b"]].to_numpy() == arms)
    outcome = log.winner.map({"model_a": 1, "model_b": 0}).fillna(0.5).to_numpy()
    design = np.column_stack([sides[:, 1:], *covariates])
    fitted = sm.GLM(outcome, design, sm.families.Binomial()).fit(**options)
    contrasts = np.eye(1 + design.shape[1])
    contrasts[: len(arms), : len(arms)] -= 1 / len(arms)
    contrasts = ELO * contrasts[:, 1:]
    deviations = np.sqrt(np.diag(contrasts @ fitted.cov_params() @ contrasts.T))
    return contrasts @ fitted.params, 1.96 * deviations


def figures(ranking):
    arms = np.array([one.arm for one in ranking.ratings], object)
    values = [one.rating - 1000 for one in ranking.ratings] + [e.points for e in ranking.effects]
    return arms, values, [(one.high - one.low) / 2 for one in ranking.ratings + ranking.effects]


def test_clustered_intervals_agree_with_statsmodels_on_mt_bench(real_data):
    log = pd.read_json(real_data / "battles" / "mt_bench_human.jsonl", lines=True)
    arms, values, margins = figures(rank(log, control="none"))
    expected = regression(log, arms, cov_type="cluster", cov_kwds={"groups": log.question_id})
    assert values == pytest.approx(expected[0], abs=0.2)
    assert margins == pytest.approx(expected[1], rel=0.04)


def test_two_way_clusters_agree_with_statsmodels(rng):
    parts = [simulated_log(rng, UTILITIES + rng.normal(size=6), 60) for _ in range(150)]
    by_rater = pd.concat(parts, keys=range(150)).reset_index(level=0)
    by_rater = by_rater.assign(rater=by_rater.level_0, prompt_id=rng.integers(150, size=9000))
    by_prompt = simulated_log(rng, UTILITIES, 9000, prompts=150, prompt_spread=1)
    log = pd.concat([by_rater, by_prompt.assign(rater=rng.integers(150, size=9000))])
    arms, _, margins = figures(rank(log, control="none"))
    groups = {"groups": log[["prompt_id", "rater"]].to_numpy()}
    expected = regression(log, arms, cov_type="cluster", cov_kwds=groups)[1]
    assert margins == pytest.approx(expected, rel=0.04)


def test_clustered_intervals_cover_with_few_prompts(rng):
    covered = []
    for _ in range(100):
        log = simulated_log(rng, np.zeros(4), 1000, prompts=12, prompt_spread=1)
        covered += [one.low < 1000 < one.high for one in rank(log, cluster="prompt_id").ratings]
    assert 0.92 <= np.mean(covered) <= 0.98


@pytest.mark.parametrize(
    ("cluster", "expected"),
    [
        (None, ["prompt_id", "Judge"]),
        ("day", ["day", "prompt_id", "Judge"]),
        ("none", []),
        ("none,day", ["day"]),
    ],
)
def test_repeated_prompts_and_raters_are_clusters_unless_turned_off(rng, cluster, expected):
    log = simulated_log(rng, UTILITIES, 500, prompts=20)
    rows = np.arange(500)
    # The same prompts again, turns, ids that never repeat and blanks are no further clusters.
    log = log.assign(prompt="text " + log.prompt_id.astype(str), turn=rows % 2, pair_id=rows)
    log = log.assign(user=None, Judge=np.where(rows % 3, "large", "small"), day=rows // 50)
    assert list(rank(log, cluster=cluster).clusters) == expected


def test_a_prompts_text_is_a_cluster_and_a_judges_verdicts_are_not(rng):
    log = simulated_log(rng, UTILITIES, 500, prompts=20, prompt_spread=1)
    texts = log.assign(question="Why " + log.prompt_id.astype(str), judge=log.winner)
    ranking = rank(texts.drop(columns="prompt_id"), judge="judge")
    assert (ranking.clusters, ranking.ratings) == ({"question": 20}, rank(log).ratings)


def test_a_column_may_be_called_none(rng):
    log = simulated_log(rng, UTILITIES, 500, prompts=20).assign(none=np.arange(500) % 7)
    assert rank(log, cluster="none").clusters == {"none": 7, "prompt_id": 20}
    assert rank(log, cluster="NONE").clusters == {}


@pytest.mark.parametrize(
    ("control", "expected"),
    [
        (None, CONTROLS[:1]),
        (CONTROLS[1], CONTROLS),
        ("none", []),
        (["none", CONTROLS[1]], CONTROLS[1:]),
    ],
)
def test_the_side_is_a_control_unless_turned_off(rng, control, expected):
    effects = rank(simulated_log(rng, UTILITIES, 200), control=control).effects
    assert [each.control for each in effects] == expected


def test_ranges_of_ranks_follow_tukeys_test_and_hold_together(rng):
    critical = studentized_range.ppf(0.95, 3, np.inf) / np.sqrt(2)
    z = np.array([critical + 0.01, 0, 0.01 - critical])
    assert rank_ranges(norm.cdf(z[:, None] - z)).tolist() == [[1, 1], [2, 3], [2, 3]]
    rankings = (rank(simulated_log(rng, np.zeros(8), 400)) for _ in range(200))
    split = [any(best > 1 for best, _ in ranking.rank_ranges) for ranking in rankings]
    assert 0.01 <= np.mean(split) <= 0.08


def test_the_chance_of_being_better_has_a_closed_form_for_two_arms():
    log = pd.DataFrame([("a", "b")] * 110 + [("b", "a")] * 90, columns=["winner", "loser"])
    chance = norm.cdf(np.log(110 / 90) / np.sqrt(1 / 110 + 1 / 90))
    expected = np.array([[0.5, chance], [1 - chance, 0.5]])
    assert rank(log).chance_better == pytest.approx(expected, abs=1e-3)


def test_controls_agree_with_a_logistic_regression_and_restore_the_best_arm(rng):
    log = simulated_log(rng, UTILITIES, 6000, side=0.4, length=2, wordiness=np.eye(6)[1])
    ranking = rank(log, control=CONTROLS)
    arms, values, margins = figures(ranking)
    lengths = (log.chars_a - log.chars_b) / (log.chars_a + log.chars_b)
    expected = regression(log, arms, [np.ones(len(log)), lengths])
    assert values == pytest.approx(expected[0], abs=0.5)
    assert margins == pytest.approx(expected[1], rel=0.01)
    assert values[-2:] == pytest.approx([0.4 * ELO, 2 * ELO], rel=0.15)
    plain = rank(log, control="none").ratings[0]
    assert (plain.arm, arms[0], list(ranking.von_neumann)) == ("m1", "m0", ["m0"])
    assert ranking.plain_ratings[1] == pytest.approx(plain.rating)


def test_texts_are_controlled_for_their_length_and_markdown(rng):
    log = simulated_log(rng, UTILITIES, 300)
    bullets = rng.integers(4, size=(2, 300))
    for side, counts in zip("ab", bullets, strict=True):
        lines = zip(log[f"chars_{side}"], counts, strict=True)
        log[f"said_{side}"] = ["w" * int(chars) + "\n- x" * count for chars, count in lines]
        log[f"chars_{side}"] += 4 * counts
        log[f"items_{side}"] = counts
    with pytest.warns(DbtorchWarning, match="headings.*bold.*never differ"):
        found = rank(log, control="said_a:said_b").effects
    expected = rank(log, control="chars_a:chars_b,items_a:items_b").effects
    assert [one.points for one in found] == pytest.approx([one.points for one in expected])


@pytest.mark.parametrize(("gap", "bias"), [(0, 1), (1.5, -2), (-0.3, 0.7)])
def test_reweighing_takes_a_bias_out_of_the_odds(gap, bias):
    for sign in (1, -1):
        chance = np.array([expit(sign * (gap + bias))])
        outcome, _ = unjudged(chance, np.array([bias]), np.array([sign]))
        assert outcome == pytest.approx(expit(gap))


@pytest.mark.parametrize(
    ("bad", "flags"),
    [
        ([], []),
        ([0, 0], ["careless"] * 2),
        ([-1, -1], ["reversed"] * 2),
        ([0, 0, 0, 0], ["careless"] * 4),
    ],
)
def test_bad_raters_are_flagged_and_the_scale_is_kept(rng, bad, flags):
    log = simulated_log(rng, UTILITIES, 9000, reliabilities=bad + [1] * (6 - len(bad)))
    ranking = rank(log, rater="rater")
    found = {int(one.rater): one.flag for one in ranking.raters if one.flag}
    assert found == dict(enumerate(flags))
    errors = np.array([[one.rating for one in ranking.ratings], ranking.plain_ratings])
    error, plain = np.sqrt(np.mean((errors - 1000 - ELO * UTILITIES) ** 2, 1))
    assert error < (plain / 2 if bad else 15)


def test_few_votes_or_equal_arms_flag_nobody(rng):
    log = simulated_log(rng, UTILITIES, 2000, reliabilities=[1, 1])
    log.loc[:1, ["model_a", "model_b", "winner", "rater"]] = ["m0", "m5", "model_b", 9]
    newcomer = rank(log, rater="rater").raters[0]
    assert (newcomer.rater, newcomer.flag) == ("9", None)
    assert newcomer.low < 0 < 1 < newcomer.high
    equal = simulated_log(rng, np.zeros(60), 3000, reliabilities=[1, 1, 1])
    assert not any(one.flag for one in rank(equal, rater="rater").raters)


def test_agreement_is_counted_by_hand():
    rows = [
        (1, "x", "y", "model_a", "ann", "model_a"),
        (1, "y", "x", "model_b", "bob", "model_b"),
        (1, "x", "y", "tie", "cy", "model_a"),
        (2, "x", "y", "model_a", "ann", "model_b"),
        (2, "x", "y", "model_b", "bob", "model_b"),
    ]
    log = pd.DataFrame(rows, columns=["prompt_id", "model_a", "model_b", "winner", "who", "llm"])
    ranking = rank(log, rater="who", judge="llm")
    assert [tuple(vars(one).values()) for one in ranking.agreement] == [
        ("raters", 1 / 4, 1 / 2, 4),
        ("llm", 3 / 5, 3 / 4, 5),
    ]
    rates = {one.rater: one.agreement for one in ranking.raters}
    assert rates == {"ann": 1 / 3, "bob": 1 / 3, "cy": 0}


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"cluster": "promt"}, "no column 'promt'"),
        ({"cluster": "rater"}, "one value"),
        ({"rater": "rater"}, "one rater"),
        ({"control": "chars_a"}, "COLUMN_A:COLUMN_B"),
        ({"control": "chars_a:chars_a"}, "never differ"),
        ({"control": "chars_a:debt"}, "row .*'debt' should be an amount"),
        ({"control": "side", "winner": "model_a", "loser": "model_b"}, "shown first"),
    ],
)
def test_bad_options_are_refused(rng, options, complaint):
    with pytest.raises(DbtorchError, match=complaint):
        rank(simulated_log(rng, UTILITIES, 100).assign(debt=-1), **options)


def test_the_command_reports_everything_and_keeps_names_as_text(rng, tmp_path, capsys):
    log = simulated_log(rng, UTILITIES, 4000, prompts=40, reliabilities=[1, 1, 1, -1], side=0.5)
    log = log.assign(rater="<b>" + log.rater.astype(str), topic=log.prompt_id % 3)
    log.to_csv(votes := tmp_path / "votes.csv", index=False)
    flags = "--cluster prompt_id --control side --control chars_a:chars_b --rater rater --by topic"
    main(["rank", str(votes), *flags.split(), "--out", str(tmp_path)])
    printed, page = capsys.readouterr().out, (tmp_path / "ranking.html").read_text()
    assert "<b>3 is reversed" in printed
    assert "&lt;b&gt;3" in page
    assert "<b>" not in page
    assert all("40 clusters" in text and "side: +" in text for text in (printed, page))
    saved = json.loads((tmp_path / "ranking.json").read_text())
    assert saved["groups"]["1"]["ratings"][0]["rating"] == pytest.approx(1000 + ELO, abs=50)
    assert saved["rank_ranges"][0][0] == 1
