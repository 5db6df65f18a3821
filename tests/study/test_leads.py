import numpy as np
import pytest
from scipy.special import expit

import dbtorch
from dbtorch.core.duels import Rounds
from dbtorch.study.engines import leads


@pytest.mark.parametrize("head", ["utility", "pairwise"])
def test_leads_are_the_draws_mean_win_rates(monkeypatch, head):
    monkeypatch.setattr(leads, "_BLOCK_NUMBERS", 30_000)
    learner = dbtorch.make_learner("thompson", model={"name": "linear", "head": head})
    dbtorch.run(dbtorch.make_env("linear10", arms=4, context_dim=2), learner, 300)
    rounds = Rounds(np.random.default_rng(0).normal(size=(11, 2)))
    found = leads.drawn_leads(learner, rounds)
    draws = learner.posterior.draws(rounds, len(found) // 2, 1)
    first, second = np.triu_indices(4, 1)
    logits = draws if head == "pairwise" else draws[..., first] - draws[..., second]
    np.testing.assert_allclose(found[:, first, second], expit(logits).mean(0) - 0.5, atol=1e-6)
    np.testing.assert_array_equal(found, -found.mT)


def test_retired_arms_are_no_opponents_and_new_ones_keep_their_share():
    # Arm 0 has the best record only thanks to arm 2.
    upper = np.array([[[0, -0.1, 0.5], [0, 0, 0.1], [0, 0, 0]]])
    drawn = upper - upper.mT
    assert leads.chances_of_best(drawn, np.ones(3, bool)).tolist() == [1, 0, 0]
    chances = leads.chances_of_best(drawn, np.array([True, True, False, True]))
    np.testing.assert_allclose(chances, [0, 2 / 3, 0, 1 / 3])
