"""A table with a row for each question and its candidates in lists, as a row for each candidate."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dbtorch.core.names import keyword
from dbtorch.data.columns import CANDIDATE_SCORE_COLUMNS, PROMPT_COLUMNS, RESPONSE_COLUMNS
from dbtorch.data.io.nested import LISTS, split_path, unpacked
from dbtorch.data.io.table import Table

# Each candidate's row of the file. A column's name never ends in a space, so it clashes with none.
QUESTION_ROW = "row "


def is_called(column: str, names: Collection[str]) -> bool:
    """Whether the last part of a dotted name is one of `names`, or its plural."""
    word = keyword(column.rpartition(".")[2])
    return word in names or word.removesuffix("s") in names


def row_for_each_candidate(table: Table, score: str | None, context: Collection[str]) -> Table:
    """`table` itself, unless its scores are in lists, or in dicts by the candidates' names.

    The fields of a list's items become columns with dotted names, such as `answers.rank`.
    """
    if (found := _scores_holder(table, score)) is None:
        return table
    table, holder = found
    keys = [list(_items(cell)) for cell in table.frame[holder]]
    counts = np.array(list(map(len, keys)))
    table, keys = table.without(counts == 0, "with no score"), list(filter(None, keys))
    rows = np.repeat(np.arange(len(table)), counts[counts > 0])
    whole = table.find_all(context)
    # As objects, so that a question's text isn't copied for each candidate.
    columns = {name: cells.to_numpy(object)[rows] for name, cells in table.frame.items()}
    for name in table.columns:
        items = [_items(cell) for cell in table.frame[name]]
        if name in whole or is_called(name, PROMPT_COLUMNS) or not any(items):
            continue
        unmatched = [not _matches(one, wanted) for one, wanted in zip(items, keys, strict=True)]
        if is_called(name, RESPONSE_COLUMNS):
            complaint = f"doesn't have one entry for each of {holder!r}. Make them match."
            table.refuse(name, np.array(unmatched), complaint)
        if not any(unmatched):
            del columns[name]
            cells = [one[key] for one, wanted in zip(items, keys, strict=True) for key in wanted]
            columns |= _fields(name, cells).items()
    frame = pd.DataFrame(columns | {QUESTION_ROW: rows}, table.frame.index[rows], dtype=object)
    return replace(table, frame=frame)


def _scores_holder(table: Table, score: str | None) -> tuple[Table, str] | None:
    """The column that has an entry for each candidate's score, in a table that has that column."""
    path = split_path(score, table.columns) if score and score not in table.columns else None
    if score and not path:
        names = [table.column(score)]
    elif score and path:
        first = _first(table, path[0])
        if not isinstance(first, Mapping):
            return (table, path[0]) if isinstance(first, LISTS) else None
        fields = _fields(path[0], list(map(unpacked, table.frame[path[0]])))
        frame = table.frame.drop(columns=path[0]).assign(**fields)
        return _scores_holder(replace(table, frame=frame), score) if path[0] not in fields else None
    else:
        names = (
            table.find_all(CANDIDATE_SCORE_COLUMNS)
            or [name for name in table.columns if is_called(name, CANDIDATE_SCORE_COLUMNS)]
            or [name for name in table.columns if _has_scores(_first(table, name))]
        )
    listed = [name for name in names if _items(_first(table, name))]
    return (table, listed[0]) if listed else None


def _has_scores(cell: Any) -> bool:
    records = [item for item in _items(cell).values() if isinstance(item, Mapping)]
    return any(is_called(str(key), CANDIDATE_SCORE_COLUMNS) for one in records for key in one)


def _first(table: Table, column: str) -> Any:
    return next((unpacked(cell) for cell in table.frame[column].dropna() if _filled(cell)), None)


def _filled(cell: Any) -> bool:
    return not isinstance(cell, (str, Mapping, *LISTS)) or len(cell) > 0


def _items(cell: Any) -> Mapping[Any, Any]:
    """A cell's entries, by their places or names. Parquet gives a null for each absent name."""
    if isinstance(cell := unpacked(cell), LISTS):
        return dict(enumerate(cell))
    named = cell if isinstance(cell, Mapping) else {}
    return {name: item for name, item in named.items() if item is not None}


def _matches(items: Mapping[Any, Any], scored: list[Any]) -> bool:
    """A list must be as long as that of the scores. Among names, some may have no score."""
    return items.keys() >= set(scored) and (0 not in items or len(items) == len(scored))


def _fields(name: str, cells: list[Any]) -> dict[str, np.ndarray]:
    """A column for each field if `cells` are dicts, and otherwise one for themselves."""
    records = [cell if isinstance(cell, Mapping) else {} for cell in cells]
    keys = dict.fromkeys(key for record in records for key in record)
    columns = {f"{name}.{key}": [record.get(key) for record in records] for key in keys}
    return {
        column: np.fromiter(values, object, len(cells))
        for column, values in (columns or {name: cells}).items()
    }
