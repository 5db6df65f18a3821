"""The statistics behind a study's claims, against closed forms and other libraries."""

import html
import json

import numpy as np
import pytest
from scipy.special import expit

from benchmarks.voters.crowds import ByNumbers, study_of, vote
from benchmarks.voters.verdicts import curved
from dbtorch import TIE, Study
from dbtorch.study.analysis import wording
from dbtorch.study.evidence.clusters import Clustering, variances_of_sums
from dbtorch.study.study import engine_of


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def evidence_of(study):
    fitter = engine_of(study).fitter
    return fitter.evidence(fitter.store.snapshot())


@pytest.mark.parametrize("correlation", [0, 0.1, 0.6])
def test_a_correlation_is_found_within_cells_of_other_means(rng, correlation):
    codes, cells = rng.zipf(1.5, 20_000) % 500, rng.integers(3, size=20_000)
    codes = np.where(rng.random(20_000) < 0.9, rng.integers(500, size=20_000), codes)
    shared = rng.normal(size=(500, 3))[codes, cells]
    values = (
        5 * cells + correlation**0.5 * shared + (1 - correlation) ** 0.5 * rng.normal(size=20_000)
    )
    found = Clustering.of(codes, values, np.ones(20_000), cells)
    assert found.correlation == pytest.approx(correlation, abs=0.04)


def test_variances_are_those_of_the_whole_covariance_matrix(rng):
    coefficients, estimate = rng.random(60), rng.integers(2, size=60)
    clusterings = [Clustering(rng.integers(5, size=60), 0.3), Clustering(np.arange(60) // 4, 0.1)]
    covariance = sum(c.correlation * (c.codes[:, None] == c.codes) for c in clusterings)
    np.fill_diagonal(covariance, 1)
    sums = coefficients * (estimate == np.arange(2)[:, None])
    found = variances_of_sums(coefficients, np.ones(60), estimate, clusterings)
    np.testing.assert_allclose(found.total, (sums @ covariance @ sums.T).diagonal())


def test_equal_clusters_that_dominate_have_their_usual_degrees_of_freedom():
    ones, clustering = np.ones(7000), Clustering(np.arange(7000) % 7, 0.9)
    found = variances_of_sums(ones, ones, np.zeros(7000, int), [clustering])
    assert found.degrees_of_freedom[0] == pytest.approx(6, abs=0.05)


def test_a_record_stands_for_all_contexts_wherever_the_pair_was_played(rng):
    """The first arm meets the third mostly where it is weak, so their plain record is far off."""
    voters = ByNumbers(np.array([0, 0.5, 0]), {"floor": 0.2}, effect=curved, dim=1)
    voters.effect = lambda contexts: curved(contexts) + contexts * [0, 0, -1]
    with study_of(voters, 0) as study:
        for _ in range(10):
            vote(study, voters, 500, rng)
        evidence = evidence_of(study)
    truth, records, votes = (
        voters.win_rates() - 0.5,
        evidence.overall.records,
        evidence.answers.votes,
    )
    errors = (records.leads - truth)[np.triu_indices(3, 1)]
    assert (np.abs(errors) < 2.5 * np.sqrt(records.variances[np.triu_indices(3, 1)])).all()
    pairs, pair = evidence.answers.pairs()
    plain = np.bincount(pair, evidence.answers.gains()) / np.bincount(pair) - truth[*pairs.T]
    assert np.abs(plain).max() > 2 * np.abs(errors).max()
    assert len(votes) == 5000


def test_an_orders_duels_count_in_full_whatever_their_probabilities(rng):
    """Each is all but certain given the duels before it, and none depends on its context."""
    voters = ByNumbers(rng.normal(size=20), {"goal": "ranking"})
    with study_of(voters, 0) as study:
        for _ in range(3):
            vote(study, voters, 300, rng)
        assert evidence_of(study).overall.votes.weight.sum() > 0.8 * 900


@pytest.mark.parametrize(
    ("context", "metadata", "prompts", "topics"),
    [
        (lambda n: f"Tell me about thing {n % 5}", lambda n: None, 5, 1),
        (lambda n: {"topic": "ab"[n % 2]}, lambda n: None, 40, 2),
        (lambda n: {"prompt_id": n % 5, "flag": n % 2}, lambda n: None, 5, 2),
        (lambda n: {"prompt": f"Say {n % 4} now", "time": n + 0.5}, lambda n: None, 4, 1),
        (lambda n: [n % 5 + 0.5, 1.0], lambda n: None, 5, 1),
        (lambda n: None, lambda n: {"question": f"q{n % 8}", "task": n % 2, "row": n}, 8, 1),
        (lambda n: None, lambda n: {"file": n % 4}, 4, 1),
        (lambda n: "The only prompt", lambda n: None, 40, 1),
    ],
)
def test_prompts_are_told_from_topics(path, context, metadata, prompts, topics):
    study = Study.create(path, ["a", "b"], text="hashed")
    duels = study.ask_many(map(context, range(40)), metadata=list(map(metadata, range(40))))
    study.tell_many((duel.id, "a") for duel in duels)
    answers = evidence_of(study).answers
    assert (len(set(answers.question)), len(answers.topics)) == (prompts, topics)


def test_confirming_duels_have_their_exact_probability(path, rng):
    study, utilities = Study.create(path, list("abcd")), {"a": 1.2, "b": 0, "c": -0.3, "d": -1}
    for _ in range(2):
        for duel in study.ask_many(50):
            won = rng.random() < expit(utilities[duel.first] - utilities[duel.second])
            study.tell(duel.id, duel.first if won else duel.second)
    duels = study.ask_many(6000)
    assert len(
        engine_of(study).fitter.current(engine_of(study).store.snapshot()).confirmation.pairs
    )
    for pair, probability in {
        (duel.first, duel.second): duel.probability for duel in duels
    }.items():
        share = np.mean([(duel.first, duel.second) == pair for duel in duels])
        assert share == pytest.approx(probability, abs=4 * np.sqrt(probability / 6000))


@pytest.mark.filterwarnings("ignore::dbtorch.DbtorchWarning", "error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(16))
def test_any_small_study_has_a_whole_status_and_report(path, seed):
    rng = np.random.default_rng(seed)

    def any_of(*choices):
        return choices[rng.integers(len(choices))]

    def topic():
        return any_of("a", "b", None)

    context = any_of(
        lambda: None,
        lambda: {"topic": topic()},
        lambda: {"topic": topic(), "age": any_of(None, rng.normal())},
        lambda: f"Prompt number {rng.integers(4)}",
    )
    arms = list("wxyz")[: rng.integers(2, 5)]
    options = {"distinct": any_of(True, False), "window": any_of(None, 1, 30), "text": "hashed"}
    options |= any_of({}, {"control": ["side", "rater"]}, {"learner": "dts", "window": None})
    study = Study.create(path, arms, goal=any_of("serve", "ranking"), **options)
    weights, raters = any_of([1], [1e-6, 30]), any_of([None], ["al", "bo", None])
    winner = any_of(lambda d: d.first, lambda d: TIE, lambda d: any_of(d.first, d.second, 0.3))
    for count in (0, 1, 3, 80):
        duels = study.ask_many([context() for _ in range(count)])
        study.tell_many((d.id, winner(d), any_of(*raters), any_of(*weights)) for d in duels)
        if count == 80:
            study.add_arms(any_of([], ["new"]))
            study.retire_arms(any_of([], arms[:1]))
        status = json.loads(json.dumps(study.status(), allow_nan=False))
        assert sum(arm["chance_of_best"] or 0 for arm in status["arms"]) == pytest.approx(1)
        assert sum(status["overall"]["mixture"].values()) == pytest.approx(1)
        assert set(status["stop"]["leaders"]) <= set(study.arms)
    assert html.escape(wording.advice(status)[0]).replace("x27", "39") in study.report()
