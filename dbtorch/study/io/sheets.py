"""The sheet of duels that goes out to the raters."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from dbtorch.errors import warn
from dbtorch.study import asking
from dbtorch.study.io.prompts import Prompts
from dbtorch.study.io.tables import setting_cells, write_table
from dbtorch.study.records import Duel
from dbtorch.study.study import Study


def ask_into_sheet(
    study: Study, prompts: Prompts, count: int | None, path: Path, hide_names: bool
) -> list[Duel]:
    """Ask the questions and write them as a sheet. If that fails, no duel is stored."""
    fitter = study._fitter

    def deliver(duels: Sequence[Duel], places: Sequence[int]) -> None:
        chosen = prompts.take(places)
        if fitter.store.config.space:
            sides = [setting_cells(duel) for duel in duels]
        else:
            sides = _sides(chosen, duels, hide_names)
        rows = [
            {"id": duel.id, **cells, **shown, "winner": None}
            for duel, cells, shown in zip(duels, chosen.cells, sides, strict=True)
        ]
        write_table(path, pd.DataFrame(rows, dtype=object))

    questions = prompts.contexts, prompts.candidates, prompts.available, prompts.extras
    responses = None if prompts.candidates else prompts.responses
    return asking.ask(fitter, *questions, count, deliver, responses)


def _sides(prompts: Prompts, duels: Sequence[Duel], hide_names: bool) -> list[dict[str, object]]:
    has_texts = any(prompts.responses)
    if hide_names and not has_texts:
        warn(
            "The prompts have no column of responses for each arm, so first_text and "
            "second_text are blank. To fill them in, `export --pending` has the names."
        )
    rows = []
    for duel, responses in zip(duels, prompts.responses, strict=True):
        names = {"first": duel.first, "second": duel.second}
        texts = {f"{side}_text": responses.get(name) for side, name in names.items()}
        rows.append(texts if hide_names else names | (texts if has_texts else {}))
    return rows
