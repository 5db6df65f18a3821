"""A study's own log, as a table."""

from datetime import UTC, datetime
from typing import Any

import pandas as pd

from dbtorch.study.encoding import as_columns
from dbtorch.study.io.tables import (
    setting_cells,
    setting_column,
    users_column,
)
from dbtorch.study.records import Duel
from dbtorch.study.store.queries import DUEL_COLUMNS, duel_of, pending_rows
from dbtorch.study.store.store import ANSWERED, Store

# Not `weight`, which a context may be called.
WEIGHT = "vote_weight"
LENGTHS = ("first_length", "second_length")
VERDICTS = {1: "first", 0: "second", 0.5: "tie"}


def log_frame(store: Store, pending: bool = False, rater: str | None = None) -> pd.DataFrame:
    """A row for each answer, or with `pending` for each duel that has none, or none by `rater`."""
    rows: list[tuple[Any, ...]]
    if pending:
        rows = [(1, None, None, None, None, None, *row) for row in pending_rows(store, rater)]
    else:
        numbers = store.answer_columns("weight", *LENGTHS)
        told = f"{numbers}, outcome, rater, answers.time, duels.time"
        rows = list(store.scan(f"{told}, {DUEL_COLUMNS}", ANSWERED))
    entries = (
        (
            duel_of(store, row[7:]),
            None if pending else VERDICTS.get(row[3], str(row[3])),
            row[4] or None,
        )
        for row in rows
    )
    encoding = store.snapshot().encoding
    names = list(encoding.columns) if encoding else []
    columns = ["id", "first", "second", "winner", "rater", "probability", "model_version"]
    columns += [*map(users_column, names), "metadata"]
    if space := store.config.space:
        columns += [setting_column(side, name) for side in ("first", "second") for name in space]
    elif encoding and encoding.candidate:
        columns += ["first_text", "second_text"]

    def cells(duel: Duel, winner: str | None, rater: str | None) -> list[Any]:
        context = {} if duel.context is None else as_columns(duel.context, names)
        shown = (
            [duel.candidates[duel.first], duel.candidates[duel.second]] if duel.candidates else []
        )
        shown = list(setting_cells(duel).values()) if space else shown
        decision = duel.id, duel.first, duel.second, winner, rater, duel.probability
        return [*decision, duel.model_version, *map(context.get, names), duel.metadata, *shown]

    frame = pd.DataFrame([cells(*entry) for entry in entries], columns=columns, dtype=object)
    for name, place in (("asked_at", 6), ("answered_at", 5)):
        times = [row[place] and datetime.fromtimestamp(row[place], UTC).isoformat() for row in rows]
        frame[f"duel_{name}" if name in frame else name] = pd.Series(times, dtype=object)
    if any(row[1] is not None for row in rows):
        frame[list(LENGTHS)] = [row[1:3] for row in rows]
    if any(row[0] != 1 for row in rows):
        frame[WEIGHT] = [row[0] for row in rows]
    return frame
