"""Where a study stands, as `Study.status` gives it."""

from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from dbtorch.study.engines.base import Engine
from dbtorch.study.engines.fitting import Fitter
from dbtorch.study.evidence.evidence import Evidence
from dbtorch.study.store import queries
from dbtorch.study.store.rows import Snapshot
from dbtorch.study.store.store import Store

FORMAT = 1


class Analysis(NamedTuple):
    """Every claim that a study makes is in its `status`, so no two pages can disagree."""

    snapshot: Snapshot
    evidence: Evidence
    status: dict[str, Any]

    @property
    def is_withheld(self) -> bool:
        """Whether there may be no verdict, whatever the answers show."""
        return bool(self.status["model"]["failure"] or self.status["disputed"])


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


def analyse(engine: Engine, margin: float) -> Analysis:
    fitter, store = engine.fitter, engine.fitter.store
    fitter.catch_up(only_if_due=True)
    evidence = fitter.evidence(snapshot := store.snapshot())
    if len(evidence.changes) != fitter.current(snapshot).changes:
        # A long epoch mustn't go on serving an arm that the status says has got worse.
        fitter.catch_up(only_if_due=False)
        evidence = fitter.evidence(snapshot := store.snapshot())
    arms, stop, progress, findings = engine.progress(snapshot, evidence, margin)
    answers = evidence.answers
    status: dict[str, Any] = {
        "format": FORMAT,
        "answers": snapshot.answers,
        "pending": queries.count_pending(store),
        "model_version": snapshot.fit.version,
        "model": _model(fitter, snapshot, evidence),
        "arms": arms,
        "stop": stop,
        "overall": None,
        "topics": [],
        **findings,
        "goal": asdict(snapshot.goal) | {"order": [], "error": None, "reached": False} | progress,
        "changes": _changes(evidence),
        "answers_by_rater": dict(
            zip(answers.raters, np.bincount(answers.rater).tolist(), strict=True)
        ),
        "raters": [asdict(rater) for rater in evidence.raters],
        "disputed": evidence.is_disputed,
    }
    if (analysis := Analysis(snapshot, evidence, status)).is_withheld:
        for finding in filter(None, [status["stop"], status["overall"], *status["topics"]]):
            finding["verdict"] = "open"
        status["goal"]["reached"] = False
    return analysis


def _model(fitter: Fitter, snapshot: Snapshot, evidence: Evidence) -> dict[str, Any]:
    with fitter.store.transaction() as transaction:
        time, failure = transaction.last_fit()
    if (learned := fitter.current(snapshot).answers) is None:
        learned = int(np.sum(evidence.answers.number <= snapshot.fit.last_answer))
    fitted_at = time and datetime.fromtimestamp(time, UTC).isoformat()
    return {"answers": learned, "fitted_at": fitted_at, "failure": failure}


def _changes(evidence: Evidence) -> list[dict[str, Any]]:
    """The latest first."""
    names = evidence.answers.votes.arms
    return [
        {
            "arms": [names[arm] for arm in change.arms],
            "became": "better" if change.is_better else "worse",
            "after": change.after,
        }
        for change in sorted(evidence.changes, key=lambda change: -change.after)
    ]
