"""Votes between two responses to a prompt: chosen and rejected, or two sides and a verdict."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dbtorch.core.names import keyword
from dbtorch.data.columns import SIDES, THINGS, TIE_COLUMNS, WEIGHT_COLUMNS, side_names
from dbtorch.data.io.cells import nested_value, whole_cells
from dbtorch.data.io.table import Table
from dbtorch.data.text.chats import as_chat, is_chat
from dbtorch.data.text.prompts import PART_COLUMNS, as_part, main_part, split_prompt
from dbtorch.data.votes.columns import Pair, VoteColumns, find_pairs
from dbtorch.data.votes.responses import (
    SHOWN_RESPONSES,
    Sides,
    response_columns,
)
from dbtorch.data.votes.scores import Verdicts
from dbtorch.data.votes.validity import refuse_invalid
from dbtorch.data.votes.verdicts import read_decided, read_verdicts
from dbtorch.data.votes.weights import find_weight, read_weights
from dbtorch.data.votes.where import conditions, rows_where
from dbtorch.errors import DbtorchError, warn

TOOLS = "tools"
# What a request to a model may hold besides its messages.
_SETTINGS = (TOOLS, "parallel_tool_calls")


@dataclass(frozen=True)
class ResponsePairs:
    """N pairs, from the rows of `table` that have a verdict. One row may give several."""

    table: Table
    sides: Sides
    rows: np.ndarray  # [N], into `table`
    prompts: list[dict[str, Any]]  # [N]: the parts by column, each a text, a chat or None
    settings: list[dict[str, Any]]  # [N]: the rest of the request, such as its tools
    first: list[Any]  # [N]: a text, a chat or a vector
    second: list[Any]  # [N]
    outcome: np.ndarray  # [N]: `first`'s share of the win, so 1/2 for a tie
    weight: np.ndarray  # [N]: how many votes each stands for
    parts: np.ndarray  # [N] texts that tell one row's pairs apart; blank for a row's first
    asked: list[str]  # the columns of the responses and the prompt
    verdict_columns: tuple[str, ...]


def read_pairs(
    table: Table, columns: VoteColumns, taken: Collection[str] = (), split: bool = True
) -> ResponsePairs:
    """The columns `taken` have another use, such as the context, so they are never weights.

    With `split`, the turns that two whole conversations share become the prompt.
    """
    table = rows_where(table, columns.where)
    sides = response_columns(table, columns)
    verdicts = _verdicts(table, columns, sides)
    rows = np.flatnonzero(given := ~np.isnan(verdicts.outcome))
    table = table.without(~given, "with no verdict")
    asked = [*sides[:2], *_part_columns(table, sides[:2])]
    read = [*asked, *verdicts.columns]
    spared = [*table.find_all(taken), *conditions(table, columns.where)]
    weight = columns.weight
    # Beside counts of wins, a column such as `n` is their total.
    if weight is None and verdicts.counts is None and table.find_all(WEIGHT_COLUMNS):
        results = pd.factorize(verdicts.outcome[rows])[0]
        weight = find_weight(table, table.groups(asked)[0], results, read, spared)
    weights = read_weights(table, weight)
    table = table.without(weights == 0, "with a weight of 0")
    rows, weights = rows[weights > 0], weights[weights > 0]
    refuse_invalid(table, [*read, *spared])

    entries: list[tuple[Any, ...]] = []
    requests = zip(read_requests(table, sides[:2]), _responses(table, sides), strict=True)
    for row, ((parts, settings), (first, seconds)) in enumerate(requests):
        # Some data sets repeat the chosen conversation under `messages`.
        parts = {
            name: None if is_chat(one) and one == first else one for name, one in parts.items()
        }
        for place, second in enumerate(seconds):
            prompt, *pair = split_prompt(parts, first, second) if split else (parts, first, second)
            for outcome, count, label in _results(verdicts, rows[row]):
                part = f"{place}/{label}" if place else label
                entries.append((row, prompt, settings, *pair, outcome, count * weights[row], part))
    at, prompts, others, firsts, seconds, *votes = map(list, zip(*entries, strict=True))
    outcomes, counts, labels = map(np.array, votes, (float, float, object))
    return ResponsePairs(
        table,
        sides,
        np.array(at),
        prompts,
        others,
        firsts,
        seconds,
        outcomes,
        counts,
        labels,
        asked,
        verdicts.columns,
    )


def _results(verdicts: Verdicts, row: int) -> list[tuple[float, float, str]]:
    """A row's outcomes, each with its count, and with a label if it may have several."""
    if verdicts.counts is None:
        return [(verdicts.outcome[row], 1, "")]
    counted = zip((1.0, 0.0, 0.5), verdicts.counts[row], strict=True)
    return [(outcome, count, str(outcome)) for outcome, count in counted if count]


def _verdicts(table: Table, columns: VoteColumns, sides: Sides) -> Verdicts:
    if sides.ordered:
        return read_verdicts(table, columns, _authors(table, sides) or sides[:2])
    if columns.winner and columns.winners(table) != [sides.first]:
        raise DbtorchError(
            f"{table.source}: {sides.first!r} holds the winning response, so winner has no use. "
            "Leave it out, or give --first and --second too."
        )
    # Equal scores beside a chosen response make no tie, unless the user names them.
    scores = filter(None, (columns.first_score, columns.second_score))
    used = [*sides[:2], *table.find_all(TIE_COLUMNS), *map(table.column, scores)]
    frame = pd.DataFrame({column: table.cells(column) for column in used})
    return read_decided(replace(table, frame=frame), columns, sides[:2])


def _authors(table: Table, sides: Sides) -> Pair | None:
    """The columns that name who wrote each side, such as `model_a`, since a verdict may do so."""
    for pair in SIDES:
        responses = [names for names in SHOWN_RESPONSES if _has_sides(names, pair)]
        if sides[:2] in find_pairs(table, responses):
            found = find_pairs(table, side_names(THINGS, [pair]))
            return next((names for names in found if names != sides[:2]), None)
    return None


def _has_sides(names: Pair, sides: Pair) -> bool:
    return all(side in name.split("_") for name, side in zip(names, sides, strict=True))


def _responses(table: Table, sides: Sides) -> Iterator[tuple[Any, list[Any]]]:
    """Each row's first response, and those that it is set against."""
    firsts, seconds = (whole_cells(table, column) for column in sides[:2])
    if not table.typed:
        firsts, seconds = _with_lists(firsts, seconds)
    firsts = [cell[0] if _is_several(cell) and len(cell) == 1 else cell for cell in firsts]
    against = [cell if _is_several(cell) else [cell] for cell in seconds]
    against = [[as_chat(one) or one for one in cell] for cell in against]
    several = "holds several responses. Give a row for each pair."
    table.refuse(sides.first, np.array([_is_several(cell) for cell in firsts]), several)
    if sides.ordered:
        table.refuse(sides.second, np.array([len(cell) > 1 for cell in against]), several)
    lacking = "should hold a response: a text or a chat. Fill in or drop the row."
    table.refuse(sides.first, ~np.array([_is_response(one) for one in firsts]), lacking)
    table.refuse(sides.second, ~np.array([all(map(_is_response, c)) for c in against]), lacking)
    empty = np.array([[one == "", "" in rest] for one, rest in zip(firsts, against, strict=True)])
    if not table.typed and empty.any():
        warn(
            f"{table.where(empty.any(1).argmax())} has a blank response, as {empty.any(1).sum():,} "
            "rows do in all. They count as empty texts: check that they are."
        )
    return zip(firsts, against, strict=True)


def _is_response(cell: Any) -> bool:
    is_vector = isinstance(cell, list) and bool(cell) and isinstance(cell[0], int | float)
    return isinstance(cell, str) or is_chat(cell) or is_vector


def _is_several(cell: Any) -> bool:
    """Whether it is a list of responses."""
    listed = isinstance(cell, list) and bool(cell)
    return listed and all(isinstance(one, str) or is_chat(one) for one in cell)


def _with_lists(firsts: list[Any], seconds: list[Any]) -> tuple[list[Any], list[Any]]:
    """Read a CSV's second column as lists of responses, if it has only those and the first none."""
    lists: list[list[Any]] = [
        [nested_value(cell) if isinstance(cell, str) else None for cell in cells]
        for cells in (firsts, seconds)
    ]
    if all(map(_is_several, lists[1])) and not any(lists[0]) and max(map(len, lists[1])) > 1:
        return firsts, lists[1]
    return firsts, seconds


def read_requests(
    table: Table, taken: Collection[str] = ()
) -> list[tuple[dict[str, Any], dict[str, Any]]]:
    """Each row's prompt in its parts, and its other settings, from the columns not `taken`."""
    parts = {name: whole_cells(table, name) for name in _part_columns(table, taken)}
    settings = {
        key: whole_cells(table, column) for key in _SETTINGS if (column := table.find([key]))
    }
    requests = []
    for row in range(len(table)):
        prompt = {}
        rest = {key: _setting(cells[row]) for key, cells in settings.items()}
        for name, cells in parts.items():
            cell = cells[row]
            nested = nested_value(cell) if isinstance(cell, str) and not table.typed else cell
            if "history" in keyword(name) and nested is not None:
                cell = nested
            if isinstance(nested, Mapping) and (chat := as_chat(nested.get("messages"))):
                cell = chat  # OpenAI's preference format
                rest |= {key: value for key, value in nested.items() if key != "messages"}
            prompt[name] = as_part(cell) or None
        requests.append(
            (prompt, {key: one for key, one in rest.items() if one not in (None, "", [])})
        )
    return requests


def _part_columns(table: Table, taken: Collection[str]) -> list[str]:
    names = table.find_all(PART_COLUMNS)
    names += table.find_all(["text"]) if main_part(names) is None else []
    return [name for name in names if name not in taken]


def _setting(cell: Any) -> Any:
    """Data sets often hold their tools as JSON in a text."""
    nested = nested_value(cell) if isinstance(cell, str) else None
    return cell if nested is None else nested
