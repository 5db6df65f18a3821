"""Reading duels between settings from a table, which has a column for each setting of each side."""

from dataclasses import replace
from typing import Any

import numpy as np

from dbtorch.core.names import as_list
from dbtorch.data.io.reading import Source, read_table
from dbtorch.data.io.table import Table
from dbtorch.data.votes.outcomes import read_outcomes
from dbtorch.errors import DbtorchError
from dbtorch.study.engines.space_fitting import SIDES
from dbtorch.study.io.exporting import WEIGHT
from dbtorch.study.io.logs import RATER_COLUMNS, chosen_kinds
from dbtorch.study.io.pairs import Preferences, refuse_other_options
from dbtorch.study.io.tables import contexts_in, lengths_in, setting_column, weights_in
from dbtorch.study.questions import make_questions
from dbtorch.study.store.store import Store
from dbtorch.tuning.space import Choice, Range, Space


def read_duels(
    source: Source, store: Store, space: Space, context: Any, options: dict[str, Any]
) -> Preferences:
    """Duels between settings, from a table that is laid out as an export is."""
    winner, weight = options.pop("winner", None) or "winner", options.pop("weight", None)
    outcomes = as_list(options.pop("outcomes", None))
    refuse_other_options(options, "Duels between settings take only winner, outcomes and weight")
    table = read_table(source, [winner])
    named = replace(table, frame=table.frame.assign(first=SIDES[0], second=SIDES[1]))
    results = read_outcomes(named, table.column(winner), "first", "second", outcomes)
    table, results = table.without(failed := np.isnan(results), "with no verdict"), results[~failed]
    if not len(table):
        raise DbtorchError(f"{table.source} has no verdicts. Fill in `{winner}`.")
    sides = zip(*(_settings(table, space, side) for side in ("first", "second")), strict=True)
    candidates = [dict(zip(SIDES, pair, strict=True)) for pair in sides]
    contexts = contexts_in(table, chosen_kinds(store.context_kinds(), context) or {})
    rater = table.choose(RATER_COLUMNS, "the rater", "For another, rename it `rater`.")
    answers = zip(
        table.texts(rater) if rater else [""] * len(table),
        results.tolist(),
        weights_in(table, None if weight == "none" else weight or table.find([WEIGHT])),
        lengths_in(table),
        strict=True,
    )
    questions = make_questions({}, contexts, candidates, None, None)
    return Preferences(table.source, questions, list(answers))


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
