"""The sheet of duels that goes out to the raters."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from dbtorch.study import asking
from dbtorch.study.io.prompts import Prompts
from dbtorch.study.io.tables import write_table
from dbtorch.study.records import Duel
from dbtorch.study.study import Study


def ask_into_sheet(
    study: Study, prompts: Prompts, count: int | None, path: Path, hide_names: bool
) -> list[Duel]:
    """Ask the questions and write them as a sheet. If that fails, no duel is stored."""
    engine = study._engine

    def deliver(duels: Sequence[Duel], places: Sequence[int]) -> None:
        chosen = prompts.take(places)
        sides = engine.sheet_sides(duels, chosen.responses, hide_names)
        rows = [
            {"id": duel.id, **cells, **shown, "winner": None}
            for duel, cells, shown in zip(duels, chosen.cells, sides, strict=True)
        ]
        write_table(path, pd.DataFrame(rows, dtype=object))

    questions = prompts.contexts, prompts.candidates, prompts.available, prompts.extras
    responses = None if prompts.candidates else prompts.responses
    return asking.ask(engine, *questions, count, deliver, responses)
