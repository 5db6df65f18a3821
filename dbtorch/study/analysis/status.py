"""Where a study stands, as `Study.status` gives it."""

from dataclasses import asdict
from typing import Any

import numpy as np

from dbtorch.study.engines.corrections import Answers
from dbtorch.study.engines.fitting import Fitter
from dbtorch.study.engines.leads import chances_of_best
from dbtorch.study.engines.space_fitting import SpaceFitter
from dbtorch.study.engines.stopping import expected_mistakes, order_progress, verdict
from dbtorch.study.store.store import Store

FORMAT = 1
SAMPLED_CONTEXTS = 256


def description_of(store: Store) -> dict[str, Any]:
    snapshot, config = store.snapshot(), store.config
    return {
        "arms": {name: bool(active) for name, active in snapshot.arms.items()},
        "context": store.context_kinds(),
        "space": list(config.space or ()),
        "distinct": config.distinct,
        "control": list(config.control),
        "auto_refit": config.auto_refit,
        "goal": asdict(snapshot.goal),
    }


def status_of(fitter: Fitter, margin: float) -> dict[str, Any]:
    store = fitter.store
    model, snapshot = fitter.with_posterior(store.snapshot()), store.snapshot()
    progress: dict[str, Any] = {"order": [], "error": None, "reached": False}
    answers, arms, stop = Answers.read(store, snapshot), [], None
    if isinstance(fitter, SpaceFitter):
        progress |= fitter.progress(snapshot, margin)
    elif snapshot.arms:
        active, votes = snapshot.active, answers.votes
        leads = model.leads(store.sample_contexts(SAMPLED_CONTEXTS))
        chances = np.ma.array(chances_of_best(leads, active), mask=~active).tolist()
        sides = np.append(votes.first, votes.second[votes.second != votes.first])
        counts = np.bincount(sides, minlength=len(active)).tolist()
        rows = sorted(
            zip(snapshot.arms, chances, counts, strict=True),
            key=lambda row: (1 if row[1] is None else -row[1], -row[2]),
        )
        arms = [dict(zip(("arm", "chance_of_best", "answers"), row, strict=True)) for row in rows]
        places = np.flatnonzero(active)
        knows_all = leads is not None and leads.shape[1] > places[-1]
        among_active = leads[:, places][:, :, places] if leads is not None and knows_all else None
        names = [votes.arms[place] for place in places]
        stop = verdict(among_active, names, margin)
        progress = order_progress(
            among_active, names, snapshot.goal.top if snapshot.goal.name != "serve" else 1, margin
        )
        if snapshot.goal.name == "serve":
            progress["reached"] = stop["verdict"] != "open"
    elif model.learner is not None and snapshot.answers:
        rounds = fitter.typical_rounds(snapshot)
        if (mistakes := expected_mistakes(model.estimates(rounds), rounds.mask(0))).size:
            progress |= {"error": float(mistakes.mean()), "reached": bool(mistakes.mean() < margin)}
    raters = answers.judged_raters(store.config.control)
    return {
        "format": FORMAT,
        "answers": snapshot.answers,
        "pending": sum(1 for _ in store.scan("id", "duels", "duels.answers = 0")),
        "model_version": snapshot.fit.version,
        "arms": arms,
        "stop": stop,
        "goal": asdict(snapshot.goal) | progress,
        "answers_by_rater": dict(
            zip(answers.raters, np.bincount(answers.rater).tolist(), strict=True)
        ),
        "raters": [asdict(rater) for rater in raters],
    }
