import os
import signal

import numpy as np
import pytest
import torch
from lightning.pytorch import Callback, LightningModule
from scipy.special import expit
from torch import nn

from dbtorch import DbtorchError, make_learner
from dbtorch.core.actions import Arms, Problem
from dbtorch.core.duels import Duels, Rounds
from dbtorch.errors import Terminated
from dbtorch.oracles.base import FitFailed
from dbtorch.oracles.neural.oracle import Ensemble
from tests.oracles.building import build, fit

GRID = np.random.default_rng(9).uniform(-2, 2, (500, 2))


def truth(contexts):
    """Arm 0's lead, which no linear model can see."""
    return 1.5 * contexts[:, 0] * contexts[:, 1]


def simulated(size, strength=1.0):
    rng = np.random.default_rng(0)
    contexts = rng.uniform(-2, 2, (size, 2))
    outcome = 1.0 * (rng.random(size) < expit(strength * truth(contexts)))
    return Duels(contexts, np.zeros(size, int), np.ones(size, int), outcome)


def unfitted(model, dim=2, **trainer):
    return build(model, Problem(Arms(2), dim), **trainer)


def error(oracle, strength=1.0):
    """The root mean square error of the win probability."""
    predicted = expit(oracle.predict(Rounds(GRID)) @ [1, -1])
    return np.sqrt(np.mean((predicted - expit(strength * truth(GRID))) ** 2))


def bounded(in_features, out_features):
    hidden = nn.Sequential(nn.Linear(in_features, 16), nn.Dropout(0.05), nn.ReLU())
    return nn.Sequential(hidden, nn.Linear(16, out_features), nn.Hardtanh(-3, 3, inplace=True))


@pytest.mark.parametrize(
    "model",
    [
        "quadratic",
        "kernel",
        "mlp",
        "resnet",
        {"name": "mlp", "depth": 1, "width": 20, "activation": "gelu", "loss": "square"},
        {"name": "mlp", "optimizer": "lbfgs"},
        bounded,
    ],
)
def test_nonlinear_models_learn_a_product(model):
    oracle = fit(unfitted(model), simulated(2000))
    assert isinstance(oracle.module, LightningModule)
    assert error(oracle) < 0.08
    assert error(fit(unfitted("linear"), simulated(2000))) > 0.25


@pytest.mark.parametrize("model", ["mlp", "resnet"])
def test_fifty_coin_flips_are_not_memorised(model):
    assert error(fit(unfitted(model), simulated(50, 0)), 0) < 0.17


@pytest.mark.parametrize("size", [1, 2, 9])
def test_a_network_copes_with_almost_no_data(size):
    duels = simulated(size)
    for outcome in (0.0, 1.0):
        duels.outcome[:] = outcome
        oracle = fit(unfitted("mlp"), duels)
        chances = expit(oracle.predict(duels.rounds()) @ [1, -1])
        assert 0.02 < np.abs(chances - outcome).mean() < 0.48  # it leans, and isn't sure
        assert (oracle.covariance(Rounds(GRID)) @ [1, -1] @ [1, -1]).min() > 0.1


def test_a_network_needs_no_context():
    duels = Duels(
        np.empty((400, 0)), np.zeros(400, int), np.ones(400, int), 1.0 * (np.arange(400) % 5 > 0)
    )
    outputs = fit(unfitted("mlp", dim=0), duels).predict(Rounds(np.empty((1, 0))))
    assert expit(outputs @ [1, -1]) == pytest.approx(0.8, abs=0.02)


class Passes(Callback):
    def __init__(self):
        self.losses = []

    def on_train_epoch_start(self, trainer, module):
        if "held_out_loss" in trainer.callback_metrics:
            self.losses.append(float(trainer.callback_metrics["held_out_loss"]))


def test_fits_stop_early_and_start_warm():
    passes, duels = Passes(), simulated(1000)
    oracle = fit(unfitted("mlp", callbacks=[passes]), duels)
    cold, passes.losses = passes.losses, []
    fit(oracle, duels, 1)
    assert len(cold) < 100
    assert passes.losses[0] < cold[0]


@pytest.mark.parametrize("rate", [1e3, 1e30])
def test_a_fit_that_diverges_keeps_the_previous_oracle(rate):
    oracle = fit(unfitted("mlp"), simulated(500))
    before = oracle.predict(Rounds(GRID))
    reckless = unfitted("mlp", learning_rate=rate)
    reckless.restore(oracle.state())
    with pytest.raises(FitFailed, match="diverged"):
        fit(reckless, simulated(500))
    np.testing.assert_array_equal(reckless.predict(Rounds(GRID)), before)


@pytest.mark.parametrize(
    ("number", "raised"), [(signal.SIGTERM, Terminated), (signal.SIGINT, KeyboardInterrupt)]
)
def test_a_signal_during_a_fit_is_not_swallowed(number, raised):
    class Signal(Callback):
        def on_train_epoch_start(self, trainer, module):
            os.kill(os.getpid(), number)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(raised):
            fit(unfitted("mlp", callbacks=[Signal()]), simulated(50))
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("precision", ["64-true", "bf16-mixed"])
def test_precisions(precision):
    assert error(fit(unfitted("mlp", precision=precision), simulated(1500))) < 0.1


def test_a_network_that_does_not_end_in_a_linear_layer_gets_an_ensemble():
    assert unfitted(nn.Linear).capabilities.last_layer is not None
    few, many = (fit(unfitted(bounded), simulated(n)) for n in (150, 4000))
    assert isinstance(few.posterior, Ensemble)
    lead = np.array([1, -1])
    doubt = [(oracle.covariance(Rounds(GRID)) @ lead @ lead).mean() for oracle in (few, many)]
    assert doubt[0] > 2 * doubt[1] > 0
    assert (few.draws(Rounds(GRID), 500, 1.0) @ lead).var(1).mean() == pytest.approx(
        doubt[0], rel=0.35
    )


def test_the_users_module_is_copied_not_trained():
    net = nn.Linear(2, 2)
    before = net.weight.clone()
    fit(unfitted(net), simulated(100))
    assert torch.equal(net.weight, before)


@pytest.mark.parametrize(
    ("net", "message"),
    [
        (nn.Linear(2, 3), r"\[B, 2\] to \[B, 2\], but for B = 3 it gave \[3, 3\]"),
        (nn.Linear(5, 2), "but it failed"),
        (nn.Identity(), "no weights"),
        (lambda width: None, "Can't call"),
        (lambda in_features, out_features: 3, "torch.nn.Module"),
        ({"name": "custom", "net": {"_target_": "no_such.Net"}}, "working folder"),
    ],
)
def test_an_unfit_network_is_refused(net, message):
    with pytest.raises(DbtorchError, match=message):
        unfitted(net)


@pytest.mark.parametrize("as_functions", [False, True])
def test_a_finite_class_takes_the_least_squares_member(as_functions):
    maps, duels = np.random.default_rng(3).normal(size=(30, 2, 3)), simulated(200)
    functions = [lambda c, w=w: c @ w[:, :2].T + w[:, 2] for w in maps]
    model = {"name": "finite_class", "hypotheses": functions if as_functions else maps}
    oracle = fit(unfitted(model), duels)
    losses = [((expit(f(duels.contexts) @ [1, -1]) - duels.outcome) ** 2).mean() for f in functions]
    np.testing.assert_allclose(oracle.predict(Rounds(GRID)), functions[np.argmin(losses)](GRID))
    assert oracle.metrics()["oracle_loss"] == pytest.approx(min(losses))


@pytest.mark.parametrize(
    ("hypotheses", "message"), [(None, "given none"), (np.zeros((4, 2, 2)), "shape")]
)
def test_unfit_hypotheses_are_refused(hypotheses, message):
    with pytest.raises(DbtorchError, match=message):
        unfitted({"name": "finite_class", "hypotheses": hypotheses})


def test_double_weights_are_restored_as_doubles():
    oracle = fit(unfitted("mlp", precision="64-true"), simulated(200))
    (restored := unfitted("mlp", precision="64-true")).restore(oracle.state())
    np.testing.assert_array_equal(restored.predict(Rounds(GRID)), oracle.predict(Rounds(GRID)))


@pytest.mark.parametrize(
    "model", [{"dropout": 0.2}, {"optimizer": "lbfgs", "width": 8}, {"optimizer": "sgd"}]
)
def test_a_callback_that_watches_changes_no_step(model):
    def fitted(**trainer):
        learner = make_learner("thompson", model={"name": "mlp"} | model, trainer=trainer)
        learner.start(Problem(Arms(2), 2, "utility"), 1000, 0)
        learner.learn(simulated(600))
        learner.refit()
        return learner.oracle

    plain, watched = fitted(passes=12), fitted(passes=12, callbacks=[Callback()])
    np.testing.assert_array_equal(plain.predict(Rounds(GRID)), watched.predict(Rounds(GRID)))
    assert plain.history == watched.history
