"""CSV files that a spreadsheet opens safely, and that `read_table` gives back unchanged."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from dbtorch.storage import replacing

# A spreadsheet runs a cell that starts like this as a formula, unless an apostrophe leads it.
# The spaces are listed, since Python and Arrow differ on what `\s` is.
_FORMULA = "'*[\t-\r\x1c- \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]*[-=+@]"


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    """Replace `path` with `frame`, in UTF-8 with the byte-order mark that Excel needs."""
    guarded = frame.astype(object).map(_guard).rename(columns=_guard)
    with replacing(path) as file:
        file.write(guarded.to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig"))


def guard_row(cells: Iterable[Any]) -> list[Any]:
    """For a CSV file written some other way: the cells, with an apostrophe before each formula."""
    return [_guard(cell) for cell in cells]


def _guard(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and re.match(_FORMULA, cell) else cell


def unguard(frame: pd.DataFrame) -> pd.DataFrame:
    """Remove the apostrophes that `write_csv` adds."""

    def restore(cells: pd.Series) -> pd.Series:
        texts = cells.astype("str")
        guarded = texts.str.match(f"'{_FORMULA}")
        return cells.mask(guarded, texts.str[1:]) if guarded.any() else cells

    return pd.DataFrame({name: restore(cells) for name, cells in frame.items()}, frame.index)
