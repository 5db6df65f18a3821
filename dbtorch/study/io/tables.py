"""Between a study's values and the cells of a table."""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from dbtorch.core.names import is_id, keyword
from dbtorch.data.io.table import Table
from dbtorch.data.io.writing import write_csv
from dbtorch.errors import DbtorchError
from dbtorch.storage import replacing, write_text
from dbtorch.storage.destinations import check_destination
from dbtorch.study.encoding import PROMPT_COLUMNS
from dbtorch.study.records import Lengths

# The columns of sheets and logs. A user's column of one of these names gives way.
OWN_COLUMNS = (
    *("id", "first", "second", "first_text", "second_text", "winner", "rater"),
    *("probability", "model_version", "metadata", "vote_id"),
)
TEXT_OR_VECTOR = "text or vector"
_OWN_WORDS = set(map(keyword, OWN_COLUMNS))


def users_column(name: str) -> str:
    return f"input_{name}" if keyword(name) in _OWN_WORDS else name


def own_name(column: str) -> str:
    """The inverse of `users_column`."""
    name = column.removeprefix("input_")
    return name if users_column(name) == column else column


def weights_in(table: Table, name: str | None) -> list[float]:
    if name is None:
        return [1.0] * len(table)
    weights = table.numbers(column := table.column(name))
    table.refuse(column, ~(weights > 0), "isn't a weight above 0. Correct it.")
    return weights.tolist()


def contexts_in(table: Table, kinds: Mapping[str, str]) -> list[dict[str, Any] | None]:
    """Each row's context, from the columns that `kinds` names."""
    if not kinds:
        return [None] * len(table)
    columns = [
        values_in(table, table.find([users_column(name)]) or table.column(name), kind)
        for name, kind in kinds.items()
    ]
    return [dict(zip(kinds, row, strict=True)) for row in zip(*columns, strict=True)]


def values_in(table: Table, column: str, kind: str) -> list[Any]:
    """The cells as numbers, vectors or texts, with None for a blank. `kind` may be auto."""
    texts = [text or None for text in table.texts(column)]
    if kind in ("auto", "vector", TEXT_OR_VECTOR):
        cells = table.frame[column]
        first = next((cell for cell, text in zip(cells, texts, strict=True) if text), None)
        if kind == "vector" or _vector(first):
            vectors = [_vector(cell) for cell in cells]
            faulty = [
                bool(text) and not vector for text, vector in zip(texts, vectors, strict=True)
            ]
            table.refuse(column, np.array(faulty), "isn't a list of numbers, such as [0.5, 1].")
            return vectors
    is_amount = not is_id(column) and keyword(column) not in PROMPT_COLUMNS
    if kind == "number" or (kind == "auto" and is_amount and table.numeric_share(column) > 0.5):
        return [None if np.isnan(number) else number for number in table.numbers(column).tolist()]
    return texts


def _vector(cell: Any) -> list[float] | None:
    with contextlib.suppress(TypeError, ValueError):
        vector = np.asarray(json.loads(cell) if isinstance(cell, str) else cell, float)
        if vector.ndim == 1 and np.isfinite(vector).all():
            return vector.tolist()
    return None


def check_table_destination(path: Path, overwrite: bool, *inputs: Path | None) -> None:
    check_destination(path, overwrite, *inputs)
    if path.suffix.lower() not in (".csv", ".jsonl", ".parquet"):
        raise DbtorchError(f"Can't write {path}. End its name in .parquet, .csv or .jsonl.")


def write_table(path: Path, frame: pd.DataFrame) -> None:
    """As JSON Lines, Parquet or CSV, by the name's ending."""
    cells = frame.astype(object).where(frame.notna(), None)
    if path.suffix.lower() == ".jsonl":
        write_text(path, "".join(f"{json.dumps(row)}\n" for row in cells.to_dict("records")))
    elif path.suffix.lower() == ".parquet":
        with replacing(path) as file:
            pq.write_table(pa.table({name: _typed(column) for name, column in cells.items()}), file)
    else:
        write_csv(path, cells.apply(_flattened))


def _typed(cells: pd.Series) -> Any:
    """A Parquet column has one type. Dicts and mixed values become text, as in a CSV."""
    with contextlib.suppress(pa.ArrowException, OverflowError):
        array = pa.array(cells.tolist())
        is_mixed = pa.types.is_floating(array.type) and any(type(one) is bool for one in cells)
        if not (pa.types.is_struct(array.type) or is_mixed):
            return array
    return pa.array([cell if cell is None else str(cell) for cell in _flattened(cells)])


def _flattened(cells: pd.Series) -> pd.Series:
    flat = (
        json.dumps(cell, ensure_ascii=False) if isinstance(cell, list | dict) else cell
        for cell in cells
    )
    return pd.Series(flat, cells.index, object)


def lengths_in(table: Table) -> list[Lengths | None]:
    """Each row's, from `first_length` and `second_length`, or else from the two sides' texts."""
    for kind in ("length", "text"):
        if len(columns := table.find_all([f"first_{kind}", f"second_{kind}"])) < 2:
            continue
        if kind == "text":
            sides = np.array([table.texts(column).str.len() for column in columns], float)
        else:
            sides = np.array([table.numbers(column) for column in columns])
            for column, side in zip(columns, sides, strict=True):
                table.refuse(column, side < 0, "isn't a length. Correct it.")
        return [(one, other) if one + other > 0 else None for one, other in sides.T.tolist()]
    return [None] * len(table)
