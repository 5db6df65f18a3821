"""Oracles by themselves, without a learner."""

from dbtorch.learners.oracle_learner import refitted
from dbtorch.oracles.heads import HEADS
from dbtorch.oracles.inputs import Setup
from dbtorch.oracles.models import make_model
from dbtorch.oracles.training import Training


def build(model, problem, head="utility", **trainer):
    return make_model(model).build(
        Setup(problem, HEADS[head](problem.actions), Training.of(trainer))
    )


def fit(oracle, duels, seed=0):
    return refitted(oracle, duels, seed)
