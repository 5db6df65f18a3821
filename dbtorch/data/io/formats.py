"""File formats, as frames whose index holds the row numbers that a user would see."""

import csv
import io
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import charset_normalizer
import clevercsv
import pandas as pd
import pyarrow
import pyarrow.parquet
from python_calamine import CalamineError, SheetVisibleEnum

from dbtorch.core.names import replace_surrogates
from dbtorch.data.limits import check_limit
from dbtorch.errors import DbtorchError, warn

SEPARATORS = "\t;|,"
SPACES = r"\s+"
_SAMPLE_CHARACTERS = 2**17 - 1  # the longest field that the csv module takes
_DETECTED_LINES = 100
# The sample may end inside one.
_QUOTED_CELL = re.compile(rf'(^|[{SEPARATORS}]) *"(?:[^"]|"")*+"?', re.MULTILINE)
_JSON_BATCH = 50_000
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_text(path: Path) -> str:
    data = path.read_bytes()
    check_limit(str(path), data.count(b"\n") - 1, "rows")
    # With next to no sample to judge, the library takes the first encoding in which the whole file
    # is valid. Its statistics can take UTF-8 with a few Cyrillic names for Windows-1252.
    match = charset_normalizer.from_bytes(
        data,
        steps=1,
        chunk_size=1,
        threshold=100,
        cp_isolation=_ENCODINGS,
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise DbtorchError(f"{path} isn't text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return str(match)


def read_delimited(path: Path, spaces: bool) -> tuple[pd.DataFrame, str]:
    """Every cell as text, and the separator. With `spaces`, runs of spaces may be that."""
    text = read_text(path)
    separator, width = _layout(text[:_SAMPLE_CHARACTERS], spaces)
    data, lines = io.BytesIO(text.encode()), text.count("\n") or text.count("\r")
    del text
    try:
        cells = pd.read_csv(
            data,
            sep=separator,
            names=range(width),
            dtype="str",
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        reason = str(error).rpartition("error: ")[2].strip()
        raise DbtorchError(
            f"{path} isn't a regular table: {reason}. Put quotes around a cell that holds "
            f"{separator!r}, and close every quote."
        ) from None
    if len(cells) < lines and separator != SPACES:
        _check_quotes(path, data.getvalue(), separator, width)
    return numbered(cells), separator


def _check_quotes(path: Path, data: bytes, separator: str, width: int) -> None:
    """A stray quote swallows the rows up to the next one, and pandas lets that pass."""
    csv.field_size_limit(max(csv.field_size_limit(), min(len(data), 2**31 - 1)))
    lines = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline=None)
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    remedy = 'If the quote is part of the text, write the cell as """like this".'
    for number in itertools.count(1):
        start = rows.line_num
        try:
            row = next(rows, None)
        except csv.Error:
            if rows.line_num == start + 1:
                continue
            raise DbtorchError(
                f"{path}, row {number}: a quote opens here, and swallows the rows up to line "
                f"{rows.line_num}. {remedy}"
            ) from None
        if row is None:
            return
        held = (cell.count(separator) == (width - 1) * cell.count("\n") > 0 for cell in row)
        if rows.line_num > start + 1 and width > 2 and any(held):
            warn(f"{path}, row {number}: a quoted cell seems to hold whole rows. {remedy}")
            return


def _layout(sample: str, spaces: bool) -> tuple[str, int]:
    """The separator, and the most cells that it gives one of the sample's rows."""
    lines = io.StringIO(sample, newline=None).readlines()
    # What a quoted cell holds, such as a Markdown table, says nothing of the file's separator.
    bare = _QUOTED_CELL.sub(r"\1text", "".join(lines)).replace("\0", "")  # the library refuses NUL
    leading = "\n".join(bare.split("\n")[:_DETECTED_LINES])
    dialect = clevercsv.Detector().detect(leading, list(SEPARATORS)) if leading.strip() else None
    separator = dialect and dialect.delimiter
    if spaces and not separator:
        return SPACES, max([1, *(len(line.split()) for line in lines)])
    rows = csv.reader(lines, delimiter=separator or ",", skipinitialspace=True)
    return separator or ",", max([1, *map(len, rows)])


def read_workbook(path: Path) -> pd.DataFrame:
    """Every cell of the largest sheet that isn't hidden."""
    try:
        with pd.ExcelFile(path, engine="calamine") as file:
            book: Any = file.book
            shown = {s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible}
            sheets = pd.read_excel(
                file, sheet_name=None, header=None, dtype=object, na_filter=False
            )
    except CalamineError as error:
        raise DbtorchError(f"{path} isn't a workbook: {error}. Save it again.") from None
    name = max(sheets, key=lambda name: (name in shown, sheets[name].size))
    if others := [other for other, sheet in sheets.items() if other != name and not sheet.empty]:
        warn(
            f"{path}: read only its largest visible sheet, {name!r}, and not {others}. For "
            "another, save that one alone."
        )
    return numbered(sheets[name])


def read_parquet(path: Path) -> pd.DataFrame:
    try:
        check_limit(str(path), pyarrow.parquet.read_metadata(path).num_rows, "rows")
        # As floats, long ids in a column with a null would merge.
        return pyarrow.parquet.read_table(path).to_pandas(integer_object_nulls=True)
    except pyarrow.ArrowException as error:
        raise DbtorchError(f"{path} isn't a Parquet file: {error} Save it again.") from None


def read_json(path: Path) -> pd.DataFrame:
    """JSON or JSON Lines. Rows that are lists give numbered columns, as a sheet has."""
    rows = _json_values(read_text(path), path)
    leading = list(itertools.islice(rows, 2))
    if len(leading) == 1:
        rows, leading = enumerate(_records(leading[0][1], path), 1), []
    rows = itertools.chain(leading, rows)
    # In batches, since a frame holds text in a fraction of the memory that dicts need.
    frames = []
    while batch := list(itertools.islice(rows, _JSON_BATCH)):
        numbers, records = zip(*batch, strict=True)
        for number, record in batch:
            if not isinstance(record, dict | list) or type(record) is not type(records[0]):
                raise DbtorchError(f"{path}, row {number}: each row must be an object of columns.")
        frames.append(pd.DataFrame(list(records), pd.Index(numbers)))
    return pd.concat(frames) if frames else pd.DataFrame()


def _json_values(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its line. Numbers stay as written, like those of a CSV file."""
    decode = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode
    visible = re.compile(r"\S")
    line, start, end = 1, 0, 0
    has_surrogates = bool(re.search(r"\\u[dD][89a-fA-F]", text))
    while found := visible.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = decode(text, start)
        except json.JSONDecodeError as error:
            raise DbtorchError(
                f"{path}, line {error.lineno} isn't valid JSON: {error.msg} (character "
                f"{error.colno}). Correct or remove it."
            ) from None
        yield line, replace_surrogates(value) if has_surrogates else value


def _records(document: Any, path: Path) -> list[Any]:
    """The rows of a JSON document: a list, one under a key, or any of pandas' usual layouts."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    values = list(document.values())
    if {"columns", "data"} <= document.keys():
        return [document["columns"], *document["data"]]
    lists = [value for value in values if isinstance(value, list) and value]
    if len(nested := [rows for rows in lists if isinstance(rows[0], dict | list)]) == 1:
        return nested[0]
    if values and all(isinstance(value, dict) for value in values):
        if values[0].keys() <= document.keys():
            raise DbtorchError(
                f"{path}: the outer keys could be the matrix's rows or its columns. Save it as a "
                "list of rows, or as CSV."
            )
        return pd.DataFrame(document).to_dict("records")
    if len(lists) == len(values) and len(set(map(len, lists))) == 1:
        return pd.DataFrame(document).to_dict("records")
    return [document]


def numbered(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
