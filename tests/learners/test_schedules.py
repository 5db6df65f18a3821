"""The schedules, as a run really follows them, against the paper's pseudocode."""

import math

import numpy as np
import pytest

import dbtorch
from dbtorch.learners.oracle_learner import refitted
from dbtorch.loop import Simulation


def traced(monkeypatch, env, horizon, schedule, model="linear"):
    """For each epoch after the first: the round it follows, its gamma, and the duels fitted on."""
    learner = dbtorch.make_learner("double_monster", schedule=schedule, model=model)
    played, fits, epochs = [], [], []
    learn = learner.learn
    monkeypatch.setattr(
        "dbtorch.learners.oracle_learner.refitted",
        lambda o, d, *a: fits.append(d) or refitted(o, d, *a),
    )
    monkeypatch.setattr(learner, "learn", lambda duels: played.append(duels) or learn(duels))
    simulation = Simulation(dbtorch.make_env(env), learner, horizon, seed=0)
    assert learner.gamma == 1
    assert not learner.outputs(simulation.rounds).any()
    for event in simulation.play():
        if event == "epoch":
            epochs.append((simulation.played, learner.gamma, fits.pop() if fits else None))
    contexts = np.concatenate([duels.contexts for duels in played])
    differ = np.concatenate([(d.first != d.second).reshape(len(d), -1).any(1) for d in played])
    return learner, epochs, lambda start, end: contexts[start:end][differ[start:end]]


def linear_rate(parameters, n, epoch):
    delta = 0.05 / (2 * epoch**2)
    return (parameters * math.log(math.e + n / parameters) + math.log(1 / delta)) / n


@pytest.mark.parametrize(
    ("env", "parameters", "gamma_of"),
    [
        ("linear10", 10 * 11, lambda error: 10 / math.sqrt(error)),
        ("inst1", 5 * 9, lambda error: math.sqrt(5) / (2 * math.sqrt(2 * error))),
    ],
)
def test_paper_schedule_line_by_line(monkeypatch, env, parameters, gamma_of):
    learner, epochs, informative = traced(monkeypatch, env, 1000, "paper")
    ends = [0] + [2**m for m in range(1, 10)]
    assert [end for end, _, _ in epochs] == ends[1:]
    for m, (end, gamma, fitted) in enumerate(epochs, start=2):
        start = ends[m - 2]
        assert gamma == pytest.approx(gamma_of(linear_rate(parameters, end - start, m)))
        np.testing.assert_array_equal(fitted.contexts, informative(start, end))
    assert learner.oracle.posterior.likelihood.name == "square"
    assert len(learner.buffer.duels()) == len(informative(512, 1000))
    if env == "inst1":
        assert learner.ridge == pytest.approx(5 * 5 / (64 * epochs[-1][1]))


def test_loglog_epochs(monkeypatch):
    _, epochs, _ = traced(monkeypatch, "five_arms", 10_000, "paper_loglog")
    assert [end for end, _, _ in epochs] == [200, 2000, 6324]


def test_practical_schedule_fits_on_everything(monkeypatch):
    _, epochs, informative = traced(monkeypatch, "linear10", 300, "practical")
    assert [end for end, _, _ in epochs] == [32, 64, 96, 128, 160, 192, 230, 276]
    np.testing.assert_array_equal(epochs[-1][2].contexts, informative(0, 276))


@pytest.mark.parametrize(
    ("env", "multiplier"),
    [("five_arms", 36 * 5), ("base20", 36 * 20 * math.sqrt(2)), ("inst1", 9 * math.sqrt(5 / 8))],
)
def test_practical_gamma_follows_the_estimated_error(monkeypatch, env, multiplier):
    learner, epochs, _ = traced(monkeypatch, env, 100, "practical")
    error = (learner.oracle.risk() + math.log(2 * 4**2 / 0.05)) / 96
    assert epochs[-1][1] == pytest.approx(multiplier / math.sqrt(error))


def test_each_part_changes_alone(monkeypatch):
    changed = {"name": "paper", "growth": 2, "fit_on": "all", "gamma_scale": 3}
    _, epochs, informative = traced(monkeypatch, "linear10", 100, changed)
    assert [end for end, _, _ in epochs] == [2, 6, 18, 54]
    assert epochs[-1][1] == pytest.approx(30 / math.sqrt(linear_rate(110, 54, 5)))
    np.testing.assert_array_equal(epochs[-1][2].contexts, informative(0, 54))


def test_a_window_forgets_and_caps_the_epochs(monkeypatch):
    _, epochs, informative = traced(
        monkeypatch, "linear10", 500, {"name": "practical", "window": 200}
    )
    (before, _, _), (end, _, fitted) = epochs[-2:]
    assert end - before == 40
    np.testing.assert_array_equal(fitted.contexts, informative(end - 200, end))


def test_a_window_tracks_switching_preferences():
    def regret(window):
        schedule = {"name": "practical", "window": window}
        return dbtorch.run(
            "switching", dbtorch.make_learner("double_monster", schedule=schedule)
        ).regret

    assert regret(1000) < 0.7 * regret(None)


@pytest.mark.parametrize(
    ("env", "model", "rate"),
    [
        ("finite_class", "finite_class", lambda n, delta: math.log(64 / delta) / n),
        ("finite_class", "kernel", lambda n, delta: n ** (-2 / 3) * math.log(1 / delta)),
        ("finite_class", "mlp", lambda n, delta: n ** (-2 / (2 + 3)) * math.log(1 / delta)),
    ],
)
def test_each_class_has_its_own_error_rate(monkeypatch, env, model, rate):
    _, epochs, _ = traced(monkeypatch, env, 20, "paper", model)
    assert epochs[-1][1] == pytest.approx(5 / math.sqrt(rate(8, 0.05 / (2 * 5**2))))
