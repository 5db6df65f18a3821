"""Reading duels between settings from a table, which has a column for each setting of each side."""

from dataclasses import replace
from typing import Any

import numpy as np

from dbtorch.core.names import as_list, keyword
from dbtorch.data.columns import exported_contexts
from dbtorch.data.io.table import Table
from dbtorch.data.votes.outcomes import read_outcomes
from dbtorch.study.io.exporting import WEIGHT
from dbtorch.study.io.exports import is_export, read_export
from dbtorch.study.io.incoming import (
    Incoming,
    between_candidates,
    chosen_kinds,
    counted_rows,
    refuse_other_options,
)
from dbtorch.study.io.tables import contexts_in, lengths_in, weights_in
from dbtorch.study.questions import make_questions
from dbtorch.study.store.store import Store
from dbtorch.tuning.space import Choice, Range, Space

SIDES = ("A", "B")


def setting_column(side: str, name: str) -> str:
    """A side's column for a setting. It avoids `first_text` and `first_length`, which are taken."""
    return f"{side}_setting_{name}" if keyword(name) in ("text", "length") else f"{side}_{name}"


def setting_cells(space: Space, first: Any, second: Any) -> dict[str, Any]:
    """Both sides of a duel between settings. A side that is None has blanks."""
    return {
        setting_column(side, name): settings and settings[name]
        for side, settings in (("first", first), ("second", second))
        for name in space.settings
    }


def read_duels(
    table: Table, store: Store, space: Space, context: Any, options: dict[str, Any]
) -> Incoming:
    """Duels between settings, from a table that is laid out as an export is."""
    kinds = chosen_kinds(store.context_kinds(), context) or {}
    table = counted_rows(table, options, [*table.find_all(kinds), *exported_contexts(table)])
    if is_export(table, options):
        return read_export(table, store, context, _candidates(table, space))
    winner, weight = options.pop("winner", None) or "winner", options.pop("weight", None)
    outcomes = as_list(options.pop("outcomes", None))
    refuse_other_options(options, "Duels between settings take only winner, outcomes and weight")
    named = replace(table, frame=table.frame.assign(first=SIDES[0], second=SIDES[1]))
    results = read_outcomes(named, table.column(winner), "first", "second", outcomes)
    table, results = table.without(failed := np.isnan(results), "with no verdict"), results[~failed]
    questions = make_questions({}, contexts_in(table, kinds), _candidates(table, space), None, None)
    weights = weights_in(table, None if weight == "none" else weight or table.find([WEIGHT]))
    return between_candidates(
        table,
        questions,
        results.tolist(),
        weight=np.array(weights),
        lengths=lengths_in(table),
        taken=table.find_all(kinds),
    )


def _candidates(table: Table, space: Space) -> list[dict[str, Any]]:
    sides = zip(*(_settings(table, space, side) for side in ("first", "second")), strict=True)
    return [dict(zip(SIDES, pair, strict=True)) for pair in sides]


def _settings(table: Table, space: Space, side: str) -> list[dict[str, Any]]:
    columns = []
    for name, setting in space.settings.items():
        column = table.column(setting_column(side, name))
        if isinstance(setting, Choice):
            values = [setting.read(text) for text in table.texts(column)]
        else:
            values = table.numbers(column).tolist()
        faulty = np.array([setting.place_of(value) is None for value in values])
        table.refuse(column, faulty, f"should be {setting}.")
        is_whole = isinstance(setting, Range) and setting.whole
        columns.append(list(map(int, values)) if is_whole else values)
    return [dict(zip(space.settings, row, strict=True)) for row in zip(*columns, strict=True)]
