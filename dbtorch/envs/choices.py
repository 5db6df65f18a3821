"""A long table of questions and their scored candidates, replayed question by question."""

import numpy as np

from dbtorch.core.actions import Candidates, Problem
from dbtorch.core.duels import Rounds
from dbtorch.core.names import as_list
from dbtorch.data.choices import read_choices
from dbtorch.data.encoders.contexts import RowContexts
from dbtorch.data.io.reading import Source, read_table
from dbtorch.data.io.table import Table
from dbtorch.data.scores import is_named_as_ranks, unknown_direction
from dbtorch.envs.tables import Replay
from dbtorch.envs.truth import Scores
from dbtorch.errors import DbtorchError


class Choices(Replay):
    """The candidate with the better score wins, and equal scores tie.

    docs/files.md describes the options.
    """

    def __init__(
        self,
        path: Source,
        id: list[str] | str | None = None,
        score: str | None = None,
        features: list[str] | str | None = None,
        context: list[str] | str | None = None,
        lower_is_better: bool | None = None,
        categorical: list[str] | str | None = None,
        text: str = "auto",
    ) -> None:
        columns = None if context is None else as_list(context)
        table = read_table(path)
        rows = read_choices(table, as_list(id), score, as_list(features), columns)
        if lower_is_better is None and is_named_as_ranks(rows.score):
            raise unknown_direction(table.source, [rows.score])
        coded = [table.column(name) for name in as_list(categorical)]
        for column in set(coded) - {*rows.features, *rows.context}:
            raise DbtorchError(
                f"{column!r} is categorical, but in neither env.features nor env.context."
            )

        def encoded(part: Table, chosen: list[str]) -> RowContexts:
            return RowContexts.of(part, chosen, text, [name for name in coded if name in chosen])

        self.candidates = encoded(rows.candidates, rows.features)
        self.candidate_encoder = self.candidates.encoder
        self.places, self.scores = rows.places, rows.scores
        self.lower_is_better = bool(lower_is_better)
        self.is_ragged = bool((self.places < 0).any())
        actions = Candidates(self.candidate_encoder.dim, self.places.shape[1])
        self.set_contexts(encoded(rows.questions, rows.context), Problem(actions, head="reward"))
        super().__init__(len(self.places))

    def rounds_of(self, rows: np.ndarray) -> tuple[Rounds, Scores]:
        places = self.places[rows]
        offered = places >= 0
        candidates = self.candidates[places] * offered[..., None]
        rounds = Rounds(self.contexts[rows], candidates, offered if self.is_ragged else None)
        return rounds, Scores(self.scores[places] * offered, self.lower_is_better)
