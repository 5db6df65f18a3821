"""What tells a log's votes apart: their ids, raters, times and whole rows."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from dbtorch.core.names import keyword
from dbtorch.data.columns import RATER_COLUMNS, TIME_COLUMNS, VOTE_ID_COLUMNS
from dbtorch.data.io.table import Table, joint_codes
from dbtorch.errors import DbtorchError
from dbtorch.study.io.incoming import Incoming
from dbtorch.study.records import key_of

# The option `id` takes these besides a column: each row is a new vote, or is known by its cells.
ALL_NEW, WHOLE_ROW = "none", "all"
# Row numbers, which change when a log is sorted or cut.
_ROW_NUMBER = re.compile(r"unnamed\d+|index|indexlevel\d+|level0|row|rownum(ber)?|")
_NAMED_AS_TIME = re.compile(r"(^|[_ .]|(?<=[a-z])(?=[A-Z]))(?i:time|timestamp|date|datetime|at)$")
_EPOCH = pd.Timestamp(0, tz="UTC")


@dataclass(frozen=True)
class Identity:
    """Of N votes."""

    rule: str | None  # ALL_NEW or WHOLE_ROW, if the user chose one
    id_column: str | None
    id_is_guessed: bool
    ids: np.ndarray  # [N] texts, blank where there is none
    raters: np.ndarray  # [N] texts
    seconds: np.ndarray  # [N] since 1970, or NaN
    has_clock: bool  # whether times, to the minute at least, tell most rows apart
    repeats: np.ndarray  # [N] bool: the row only repeats an earlier one
    row_keys: np.ndarray  # [N]
    layout: int

    @classmethod
    def of(cls, votes: Incoming, id: str | None, rater: str | None) -> Self:
        table = votes.table
        free = [column for column in table.columns if column not in votes.taken]
        rule = id if id in (ALL_NEW, WHOLE_ROW) and not table.find([id]) else None
        column, ids = (None, None) if rule else _ids(votes, free, id)
        cells = {
            keyword(name) or name: _spelling(table.texts(name))
            for name in table.columns
            if not (_ROW_NUMBER.fullmatch(keyword(name)) and table.numeric_share(name) == 1)
        }
        seconds, clock, forms = np.full(len(table), np.nan), None, []
        for name in reversed(_time_columns(table)):
            times, times_of_day = _times(table, name)
            if not np.isnan(times).all():
                seconds, known = times, ~np.isnan(times)
                spelled = pd.Series(np.round(times[known] * 1e6).astype(np.int64)).astype(str)
                cells[keyword(name)][known] = spelled.to_numpy(object)
            else:
                # Times that a spreadsheet has written anew make another layout, not other votes.
                forms.append(re.sub(r"\w|\s", "", max(table.texts(name), key=len)))
            clock = keyword(name) if times_of_day else clock
        shares = _parts(votes)
        ids = np.full(len(table), "", object) if ids is None else ids
        if (shares != "").any():
            ids = np.where((ids == "") | (shares == ""), ids, ids + "/" + shares)
        names = sorted(cells)
        rows = zip(*(cells[name] for name in names), shares, strict=True)
        keys = np.fromiter((key_of(*row) for row in rows), np.int64, len(table))
        has_clock, repeats = False, np.zeros(len(table), bool)
        if clock and rule != ALL_NEW:
            has_clock, repeats = _by_time(keys, cells.pop(clock), list(cells.values()))
        guessed = id is None and votes.ids is None
        raters = _raters(table, free, rater)
        layout = key_of(*names, *forms)
        return cls(rule, column, guessed, ids, raters, seconds, has_clock, repeats, keys, layout)


def _parts(votes: Incoming) -> np.ndarray:
    """What tells apart the votes of one row, [N] texts. A row of counts stands for up to three."""
    if votes.parts is not None:
        return votes.parts
    if votes.table.frame.index.has_duplicates:
        return votes.outcome.astype(str).astype(object)
    return np.full(len(votes), "", object)


def _among(table: Table, free: list[str], names: tuple[str, ...]) -> list[str]:
    return [column for column in table.find_all(names) if column in free]


def _ids(
    votes: Incoming, free: list[str], name: str | None
) -> tuple[str | None, np.ndarray | None]:
    """The id column and its texts. One that we guess must never have one id for two duels."""
    table = votes.table
    if name is None and votes.ids is not None:
        return "vote_id", votes.ids
    sides = [pd.factorize(side)[0] for side in (votes.first, votes.second)]
    for column in [table.column(name)] if name else _among(table, free, VOTE_ID_COLUMNS):
        ids = table.texts(column).to_numpy(object)
        codes = pd.factorize(ids if votes.parts is None else ids + "/" + votes.parts)[0]
        shared = (ids != "") & pd.Series(codes).duplicated().to_numpy()
        if shared.any():
            asked = pd.factorize(np.array([key_of(*each.stored()) for each in votes.questions]))[0]
            duels = joint_codes([codes, *sides, asked[votes.question_of]])
            shared &= ~pd.Series(duels).duplicated().to_numpy()
        if name:
            table.refuse(column, shared, "is the id of another duel too. Name another `id` column.")
        if not shared.any() and (ids != "").any():
            return column, ids
    return None, None


def _raters(table: Table, free: list[str], name: str | None) -> np.ndarray:
    columns = [table.column(name)] if name else _among(table, free, ("rater",))
    columns = columns or _among(table, free, RATER_COLUMNS)
    columns = [column for column in columns if (table.texts(column) != "").any()]
    if not columns:
        return np.full(len(table), "", object)
    groups = [table.groups([column])[0] for column in columns]
    if any((other != groups[0]).any() for other in groups):
        raise DbtorchError(
            f"{table.source}: any of {columns} could name the rater. Choose one with `rater`."
        )
    return table.texts(columns[0]).to_numpy(object)


def _spelling(texts: pd.Series) -> np.ndarray:
    """Cells as they read in any format: 0.50 as 0.5, and TRUE as true."""
    codes, values = pd.factorize(texts)
    spelled = values.to_numpy(object, copy=True)
    flags = np.asarray(values.str.fullmatch("true|false", case=False))
    spelled[flags] = [flag.lower() for flag in spelled[flags]]
    decimals = np.asarray(values.str.fullmatch(r"[+-]?[0-9]*\.[0-9]+([eE][+-]?[0-9]+)?"))
    spelled[decimals] = [f"{float(number):.14g}" for number in spelled[decimals]]
    return spelled[codes]


def _time_columns(table: Table) -> list[str]:
    """The likeliest first."""
    others = (
        column
        for column in table.columns
        if table.frame[column].dtype.kind == "M"
        or _NAMED_AS_TIME.search(column)
        or re.match(r"\d{4}-\d\d-\d\d[T ]\d\d:", str(table.frame[column].iloc[0]))
    )
    return list(dict.fromkeys([*table.find_all(TIME_COLUMNS), *others]))


def _times(table: Table, column: str) -> tuple[np.ndarray, bool]:
    """Seconds since 1970 [N], NaN where they can't be read, and whether there are times of day."""
    texts = table.texts(column)
    if table.numeric_share(column) == 1:
        numbers = pd.to_numeric(texts, errors="coerce").to_numpy(float, na_value=np.nan)
        if not np.nanmin(numbers) > 1e8:  # a count of rounds, or a duration
            steps = keyword(column) in map(keyword, TIME_COLUMNS) and keyword(column) != "date"
            return np.full(len(table), np.nan), steps
        # Seconds, or thousandths of them, and so on.
        seconds = numbers / 1000.0 ** np.floor(np.log10(numbers / 1e8) / 3)
    else:
        times = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
        seconds = (times - _EPOCH).dt.total_seconds().to_numpy(float, na_value=np.nan)
        if np.isnan(seconds).all():
            return seconds, bool(texts.str.fullmatch(r".{0,30}\d:\d\d.{0,30}").mean() > 0.9)
    return seconds, bool((seconds % 86_400 > 0).any())


def _by_time(
    keys: np.ndarray, times: np.ndarray, others: list[np.ndarray]
) -> tuple[bool, np.ndarray]:
    """Whether the times tell most rows apart, and the rows [N] that only repeat an earlier one."""
    again = pd.Series(keys).duplicated().to_numpy()
    codes = pd.factorize(times[~again])[0]
    if codes.max() + 1 < len(codes) / 2:
        return False, np.zeros_like(again)
    if again.any():
        # In a busy log, two votes of one second may agree in everything.
        rest = joint_codes([pd.factorize(cells[~again])[0] for cells in others])
        alike = _equal_pairs(rest) / max(1, len(rest) * (len(rest) - 1) / 2)
        expected = _equal_pairs(codes) * alike / max(1 - alike, 1e-9)
        if expected > 0.05 and again.sum() < 3 * expected + 3:
            return True, np.zeros_like(again)
    return True, again & (times != "")


def _equal_pairs(codes: np.ndarray) -> float:
    counts = np.bincount(codes).astype(float)
    return counts @ (counts - 1) / 2
