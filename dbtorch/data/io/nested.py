"""Fields inside cells that hold dicts and lists, named by paths such as `data.model_a`."""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from dbtorch.data.limits import any_too_deep

LISTS = (list, tuple, np.ndarray)


def split_path(name: str, columns: Iterable[str]) -> tuple[str, str] | None:
    """The column in which the dotted `name` starts, and the path inside its cells."""
    name = re.sub(r"\[(\d+)\]", r".\1", name)
    column = _leading_key(name, columns) if "." in name else None
    return (column, path) if column and (path := name[len(column) + 1 :]) else None


def _leading_key(path: str, keys: Iterable[Any]) -> Any:
    """The longest key that starts `path`, since a key such as `gpt-3.5` has dots of its own."""
    start = f"{path}.".lower()
    found = [key for key in keys if start.startswith(f"{key}.".lower())]
    return max(found, key=lambda key: (len(str(key)), path.startswith(str(key))), default=None)


def values_at(value: Any, path: str) -> Iterator[Any]:
    """What `value` holds at `path`. Where the path gives no place in a list, each item counts."""
    if not path:
        if value is not None:
            yield value
    elif isinstance(value := unpacked(value), Mapping):
        if (key := _leading_key(path, value)) is not None:
            yield from values_at(value[key], path[len(str(key)) + 1 :])
    elif isinstance(value, LISTS):
        place, _, rest = path.partition(".")
        if place.isdecimal():
            items, path = value[int(place) : int(place) + 1], rest
        else:
            items = value
        for item in items:
            yield from values_at(item, path)


def unpacked(cell: Any) -> Any:
    """A CSV file holds a nested value as JSON text."""
    if isinstance(cell, str) and cell.startswith(("{", "[")):
        with contextlib.suppress(ValueError, RecursionError):
            return cell if any_too_deep([value := json.loads(cell)]) else value
    return cell


def paths_in(value: Any, name: str) -> Iterator[str]:
    """The dotted names of the plain values in `value`, which is itself called `name`."""
    if isinstance(value, Mapping):
        for key, part in value.items():
            yield from paths_in(part, f"{name}.{key}")
    elif isinstance(value, LISTS) and len(value) and isinstance(value[0], Mapping):
        for item in value:
            yield from paths_in(item, name)
    else:
        yield name


def row_for_each_item(frame: pd.DataFrame, column: str) -> pd.DataFrame:
    """Each row once for each item that its cell in `column` lists, with that item alone."""
    items = [
        [[item] for item in cell] if isinstance(cell, LISTS) and len(cell) else [cell]
        for cell in map(unpacked, frame[column])
    ]
    frame = frame.iloc[np.repeat(np.arange(len(frame)), list(map(len, items)))].copy()
    frame[column] = pd.Series([one for each in items for one in each], dtype=object).to_numpy()
    return frame
