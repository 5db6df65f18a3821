"""A user's LightningModule, and Lightning's callbacks and options."""

import lightning
import numpy as np
import pytest
import torch
from lightning.pytorch import Callback, callbacks
from scipy.special import expit
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits

import dbtorch
from dbtorch import DbtorchError, DbtorchWarning
from dbtorch.core.actions import Arms, Candidates, Problem
from dbtorch.core.duels import Duels
from tests.oracles.building import build, fit

PROBLEM = Problem(Arms(3), 2)


def simulated(size=300):
    rng = np.random.default_rng(0)
    contexts, first = 5 + 3 * rng.normal(size=(size, 2)), rng.integers(3, size=size)
    second = (first + rng.integers(1, 3, size)) % 3
    lead = (first - second) * (contexts[:, 0] - 5) / 3
    return Duels(contexts, first, second, 1.0 * (rng.random(size) < expit(lead)))


class Net(lightning.LightningModule):
    def __init__(self, in_features, out_features):
        super().__init__()
        self.hidden, self.out = nn.Linear(in_features, 8), nn.Linear(8, out_features)

    def forward(self, contexts):
        return self.out(self.hidden(contexts).tanh())


class OwnTraining(Net):
    def training_step(self, batch, index):
        return binary_cross_entropy_with_logits(batch.logits(self), batch.outcome)

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), 0.05, weight_decay=0.3)
        return [optimizer], [torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 7)]


def test_own_hooks_give_what_a_loop_in_plain_torch_gives():
    duels, net = simulated(100), OwnTraining(2, 3)
    oracle = fit(build(net, PROBLEM, max_epochs=7, held_out=0), duels)
    contexts, rows = torch.tensor(duels.contexts).float(), np.arange(100)
    (optimizer,), (schedule,) = net.configure_optimizers()
    for _ in range(7):
        optimizer.zero_grad()
        logits = net(contexts)[rows, duels.first] - net(contexts)[rows, duels.second]
        binary_cross_entropy_with_logits(logits, torch.tensor(duels.outcome).float()).backward()
        optimizer.step()
        schedule.step()
    # The outputs' mean has no gradient but rounding, which Adam blows up. So compare differences.
    found, expected = oracle.predict(duels.rounds()), net(contexts).detach().numpy()
    np.testing.assert_allclose(np.diff(found), np.diff(expected), atol=2e-3)


def test_its_loss_is_the_one_that_counts():
    class Contrary(Net):
        def training_step(self, batch, index):
            return binary_cross_entropy_with_logits(batch.logits(self), 1 - batch.outcome)

    duels = simulated()
    usual, contrary = (fit(build(net, PROBLEM, max_epochs=60), duels) for net in (Net, Contrary))
    leads = [oracle.predict(duels.rounds()) @ [1, 0, -1] for oracle in (usual, contrary)]
    assert np.corrcoef(*leads)[0, 1] < -0.6


@pytest.mark.parametrize("head", ["utility", "pairwise", "embedding", "reward"])
def test_a_batch_holds_the_duels_as_played(head):
    seen = []

    class Spy(Net):
        def forward(self, contexts, actions=None):
            return super().forward(contexts if actions is None else contexts * actions)

        def training_step(self, batch, index):
            _, first, second, outcome, weight = batch
            swapped = type(batch)(batch.head, batch.contexts, second, first, outcome, weight)
            assert torch.allclose(batch.logits(self), -swapped.logits(self))
            seen.append(batch)
            return batch.logits(self).mean()

    duels, problem = simulated(40), PROBLEM
    if head in ("embedding", "reward"):
        duels.first, duels.second = np.random.default_rng(1).normal(3, 2, (2, 40, 2))
        problem = Problem(Candidates(2, 4), 2)
    fit(build(Spy, problem, head, max_epochs=1, held_out=0), duels)
    (batch,) = seen
    order = np.argsort(duels.contexts[:, 0])[np.argsort(np.argsort(batch.contexts[:, 0].numpy()))]
    for name in ("contexts", "first", "second", "outcome"):
        np.testing.assert_allclose(getattr(batch, name), getattr(duels, name)[order], rtol=1e-6)
    assert batch.weight.tolist() == [1] * 40


def test_validation_and_manual_optimisation():
    class Manual(OwnTraining):
        def __init__(self, in_features, out_features):
            super().__init__(in_features, out_features)
            self.automatic_optimization = False

        def training_step(self, batch, index):
            self.optimizers().zero_grad()
            self.manual_backward(super().training_step(batch, index))
            self.optimizers().step()

        def validation_step(self, batch, index):
            self.log("val_loss", 7.0)
            self.log("held_out_duels", float(len(batch.outcome)))

    history = fit(build(Manual, PROBLEM, max_epochs=20), simulated(320)).history
    assert {(row["val_loss"], row["held_out_duels"]) for row in history} == {(7, 40)}
    assert history[-1]["held_out_loss"] < history[0]["held_out_loss"]


def test_frozen_layers_stay_frozen():
    def partly_frozen(in_features, out_features):
        frozen = nn.Sequential(nn.Linear(in_features, 4), nn.BatchNorm1d(4))
        last = nn.Linear(4, out_features)
        return nn.Sequential(
            frozen.requires_grad_(False), nn.Linear(4, 4), last.requires_grad_(False)
        )

    before = build(partly_frozen, PROBLEM)
    after = fit(before, duels := simulated())
    old, new = before.net.state_dict(), after.net.state_dict()
    assert [key for key in old if not old[key].equal(new[key])] == ["1.weight", "1.bias"]
    direct = after.net(torch.tensor(after.inputs.contexts(duels.contexts)).float())
    np.testing.assert_allclose(after.predict(duels.rounds()), direct.detach(), atol=1e-5)


class Watch(Callback):
    def __init__(self):
        self.fits = []

    def on_before_optimizer_step(self, trainer, module, optimizer):
        self.optimizer = optimizer

    def on_train_end(self, trainer, module):
        self.fits.append((trainer.current_epoch, trainer.global_step))


STOCK = {
    "early": lambda: callbacks.EarlyStopping("val_loss", patience=1),
    "checkpoint": lambda: callbacks.ModelCheckpoint(monitor="held_out_loss"),
    "rate": callbacks.LearningRateMonitor,
    "bar": callbacks.TQDMProgressBar,
    "summary": callbacks.ModelSummary,
    "accumulation": lambda: callbacks.GradientAccumulationScheduler({0: 2}),
    "averaging": lambda: callbacks.StochasticWeightAveraging(0.01, 2),
}


@pytest.mark.filterwarnings("ignore:.*gradient descent")
@pytest.mark.parametrize("model", ["mlp", "linear", OwnTraining])
@pytest.mark.parametrize("name", STOCK)
def test_stock_callbacks_serve_every_fit(tmp_path, monkeypatch, name, model):
    monkeypatch.chdir(tmp_path)
    trainer = {"callbacks": [STOCK[name](), watch := Watch()], "max_epochs": 4}
    learner = dbtorch.make_learner("thompson", model=model, trainer=trainer)
    assert dbtorch.run("linear10", learner, 100).oracle_fits == len(watch.fits) == 3
    saved = list(tmp_path.rglob("*.ckpt"))
    assert len(saved) == (3 if name == "checkpoint" and model != "linear" else 0)
    assert not saved or trainer["callbacks"][0].best_model_path in map(str, saved)


def test_early_stopping_forgets_the_last_fit():
    stop = callbacks.EarlyStopping("held_out_loss", patience=3, min_delta=10)
    oracle = build("mlp", PROBLEM, callbacks=[stop, watch := Watch()])
    fit(fit(oracle, simulated()), simulated())
    assert [passes for passes, _ in watch.fits] == [4, 4]


@pytest.mark.parametrize(
    ("options", "passes", "steps"),
    [
        ({"max_epochs": 60}, 60, 180),
        ({"max_steps": 7}, 3, 7),
        ({"max_epochs": 2, "accumulate_grad_batches": 3}, 2, 2),
    ],
)
def test_trainer_options_set_the_length(options, passes, steps):
    trainer = {"callbacks": [watch := Watch()], "batch_size": 100, "held_out": 0} | options
    fit(build("mlp", PROBLEM, **trainer), simulated())
    assert watch.fits == [(passes, steps)]


def test_gradients_are_clipped():
    options = {"max_steps": 1, "learning_rate": 1.0, "weight_decay": 0, "held_out": 0}
    model = {"name": "linear", "optimizer": "sgd"}
    oracle = fit(build(model, PROBLEM, gradient_clip_val=1e-3, **options), simulated())
    assert float(oracle.posterior.W.norm()) == pytest.approx(1e-3, rel=1e-3)


@pytest.mark.parametrize(
    ("optimizer", "scheduler", "kind", "last_rate"),
    [
        ("adamw", "cosine", torch.optim.AdamW, 0.0),
        (
            {"_target_": "torch.optim.RMSprop", "_partial_": True},
            {"_target_": "torch.optim.lr_scheduler.StepLR", "step_size": 2, "gamma": 0.1},
            torch.optim.RMSprop,
            2e-4,
        ),
        (
            torch.optim.Adagrad,
            torch.optim.lr_scheduler.ReduceLROnPlateau,
            torch.optim.Adagrad,
            0.02,
        ),
    ],
)
def test_optimizers_and_schedulers(optimizer, scheduler, kind, last_rate):
    options = {"max_epochs": 4, "learning_rate": 0.02, "weight_decay": 0.25, "scheduler": scheduler}
    model = {"name": "mlp", "optimizer": optimizer}
    fit(build(model, PROBLEM, callbacks=[watch := Watch()], **options), simulated())
    (group,) = watch.optimizer.param_groups
    assert (type(watch.optimizer), group["weight_decay"]) == (kind, 0.25)
    assert group["lr"] == pytest.approx(last_rate, abs=1e-9)


@pytest.mark.parametrize("name", ["mlp", "resnet"])
def test_dropout_acts_in_training_only(name):
    duels = simulated()
    plain, dropped = (fit(build({"name": name, "dropout": p}, PROBLEM), duels) for p in (0, 0.5))
    assert plain.history[2] != dropped.history[2]
    np.testing.assert_array_equal(dropped.predict(duels.rounds()), dropped.predict(duels.rounds()))


def test_two_processes_fit_what_one_does():
    options = {"max_epochs": 5, "batch_size": 100, "held_out": 0, "learning_rate": 0.1}
    model, duels = {"name": "mlp", "optimizer": "sgd"}, simulated(100)
    one, two = (fit(build(model, PROBLEM, devices=n, **options), duels) for n in (1, 2))
    held_out, trained = (
        [[row[name] for row in oracle.history] for oracle in (one, two)]
        for name in ("held_out_loss", "train_loss")
    )
    np.testing.assert_allclose(*held_out, rtol=1e-5)
    assert trained[0] != pytest.approx(trained[1], rel=1e-4)  # the first process saw half
    np.testing.assert_allclose(one.predict(duels.rounds()), two.predict(duels.rounds()), atol=1e-3)


@pytest.mark.parametrize(
    ("model", "trainer", "message"),
    [
        ("mlp", {"max_epoch": 3}, "Did you mean 'max_epochs'"),
        ("mlp", {"max_epochs": 3, "passes": 4}, "Give one"),
        ("mlp", {"devices": 0}, "Lightning refuses"),
        ("mlp", {"strategy": "fsdp"}, "ddp"),
        ("mlp", {"scheduler": {"_target_": "torch.optim.lr_scheduler.StepLR"}}, "step_size"),
        ({"name": "mlp", "optimizer": {"_target_": "torch.nn.ReLU"}}, {}, "Optimizer"),
        ({"name": "mlp", "optimizer": "lbfgs"}, {"devices": 2}, "lbfgs"),
    ],
)
def test_bad_options_are_refused_at_the_start(model, trainer, message):
    with pytest.raises(DbtorchError, match=message):
        build(model, PROBLEM, **trainer)


@pytest.mark.parametrize(
    ("model", "trainer", "message"),
    [
        ("linear", {"gradient_clip_val": 1}, "trainer.gradient_clip_val has no effect"),
        ("linear", {"callbacks": [callbacks.EarlyStopping("x")]}, "EarlyStopping has no effect"),
        (OwnTraining, {"learning_rate": 0.5}, "configures its own optimizers"),
        ({"name": "custom", "net": OwnTraining, "loss": "square"}, {}, "own training_step"),
    ],
)
def test_an_option_with_no_effect_gets_a_warning(model, trainer, message):
    with pytest.warns(DbtorchWarning, match=message):
        build(model, PROBLEM, **trainer)


def test_a_numbered_gpu(monkeypatch):
    from dbtorch.core.devices import pick_device

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert pick_device("cuda:1") == torch.device("cuda", 1)
    with pytest.raises(DbtorchError, match="only cuda:0 to cuda:1"):
        dbtorch.run("rps", dbtorch.make_learner("thompson", device="cuda:2"))
    with pytest.raises(DbtorchError, match="cuda:1"):
        dbtorch.make_learner("thompson", device="gpu")
