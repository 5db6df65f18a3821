"""Where a study stands, as `Study.status` gives it."""

from dataclasses import asdict
from typing import Any

import numpy as np

from dbtorch.study.engines.base import Engine
from dbtorch.study.store import queries
from dbtorch.study.store.store import Store

FORMAT = 1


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


def status_of(engine: Engine, margin: float) -> dict[str, Any]:
    store = engine.fitter.store
    engine.fitter.current(store.snapshot())  # so that the snapshot has any fit that was due
    evidence = engine.fitter.evidence(snapshot := store.snapshot())
    arms, stop, progress = engine.progress(snapshot, evidence, margin)
    answers, raters = evidence.answers, evidence.raters
    return {
        "format": FORMAT,
        "answers": snapshot.answers,
        "pending": queries.count_pending(store),
        "model_version": snapshot.fit.version,
        "arms": arms,
        "stop": stop,
        "goal": asdict(snapshot.goal) | {"order": [], "error": None, "reached": False} | progress,
        "answers_by_rater": dict(
            zip(answers.raters, np.bincount(answers.rater).tolist(), strict=True)
        ),
        "raters": [asdict(rater) for rater in raters],
    }
