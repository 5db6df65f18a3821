"""The duels that an oracle will be fitted on."""

import numpy as np

from dbtorch.core.contexts import by_name, each, from_names
from dbtorch.core.duels import Duels
from dbtorch.storage import State


class GrowingArray:
    """An array to append rows to. It is resized in place if possible, to avoid a second copy."""

    def __init__(self, rows: np.ndarray) -> None:
        self._array = rows
        self._waiting: list[np.ndarray] = []

    def append(self, rows: np.ndarray) -> None:
        self._waiting.append(rows)

    def array(self) -> np.ndarray:
        """All the rows so far."""
        if self._waiting:
            filled = len(self._array)
            self._grow(filled + sum(map(len, self._waiting)))
            np.concatenate(self._waiting, out=self._array[filled:])
            self._waiting = []
        return self._array

    def _grow(self, length: int) -> None:
        shape = (length, *self._array.shape[1:])
        dtype = np.result_type(self._array, *{rows.dtype for rows in self._waiting})
        self._array = np.asarray(self._array, dtype, order="C")
        try:
            self._array.resize(shape)
        except ValueError:  # someone still holds the array, or it is a view of another
            old, self._array = self._array, np.empty(shape, dtype)
            self._array[: len(old)] = old


class Buffer:
    """The duels that a learner has been told of, in order.

    A duel of an action with itself teaches nothing, so it counts as a round but isn't stored.
    Either all the stored duels have weights, or none has.
    """

    def __init__(self) -> None:
        self.start = 0  # the first round that isn't forgotten
        self.end = 0  # the number of rounds so far
        self._columns: dict[str, GrowingArray] = {}
        self._contexts: dict[str, GrowingArray] = {}

    def add(self, duels: Duels) -> None:
        """Take `duels` as the next rounds."""
        differ = (duels.first != duels.second).reshape(len(duels), -1).any(1)
        if len(rows := np.flatnonzero(differ)):
            kept = duels[rows]
            played = {"first": kept.first, "second": kept.second, "outcome": kept.outcome}
            if kept.weight is not None:
                played["weight"] = kept.weight
            self._append({"round": self.end + rows, "contexts": kept.contexts, **played})
        self.end += len(duels)

    def _append(self, table: State) -> None:
        others = {name: rows for name, rows in table.items() if name != "contexts"}
        groups = (self._columns, others), (self._contexts, by_name(table["contexts"]))
        for columns, arrays in groups:
            for name, rows in arrays.items():
                if name in columns:
                    columns[name].append(rows)
                else:
                    columns[name] = GrowingArray(rows)

    def _table(self) -> State:
        """`round`, `contexts`, `first`, `second`, `outcome` and any `weight`. Empty if no duels."""
        if not self._columns:
            return {}
        contexts = from_names({name: column.array() for name, column in self._contexts.items()})
        return {name: column.array() for name, column in self._columns.items()} | {
            "contexts": contexts
        }

    def _replace(self, table: State) -> None:
        self._columns, self._contexts = {}, {}
        if table and len(table["round"]):
            self._append(table)

    def forget_before(self, round_: int) -> None:
        """Drop the duels of earlier rounds, which count from 0."""
        if round_ > self.start and (table := self._table()):
            cut = np.searchsorted(table["round"], round_)
            self._replace(
                {name: each(lambda rows: rows[cut:].copy(), part) for name, part in table.items()}
            )
        self.start = max(self.start, round_)

    def duels(self, since: int = 0) -> Duels | None:
        """The stored duels from round `since` on, or None if there are none."""
        if not (table := self._table()) or table["round"][-1] < since:
            return None
        columns = table["contexts"], table["first"], table["second"], table["outcome"]
        duels = Duels(*columns, table.get("weight"))
        return duels[np.searchsorted(table["round"], since) :]

    def state(self) -> State:
        return {"start": self.start, "end": self.end, "columns": self._table()}

    def restore(self, state: State) -> None:
        self.start, self.end = state["start"], state["end"]
        self._replace(state["columns"])
