"""Spreadsheets, which are measured before they are unpacked."""

import datetime
import functools
import itertools
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError, iterparse

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from dbtorch.data.limits import check_limit
from dbtorch.errors import DbtorchError, warn

_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, ParseError, ValueError, LookupError)


class _Row(NamedTuple):
    """A row that holds something, or a run of equal ones."""

    number: int  # of the run's last row, from 1
    width: int  # up to its last value
    characters: int


def read_workbook(path: Path) -> pd.DataFrame:
    """The rows of the largest sheet that isn't hidden, by their numbers."""
    try:
        if zipfile.is_zipfile(path):
            _check_archive(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            listed = [one for one in book.sheets_metadata if one.typ == SheetTypeEnum.WorkSheet]
            shown = {one.name for one in listed if one.visible == SheetVisibleEnum.Visible}
            sheets = {one.name: book.get_sheet_by_name(one.name) for one in listed}
    except DbtorchError:
        raise
    except _DAMAGE as error:
        raise DbtorchError(f"{path} isn't a workbook: {error}. Save it again.") from None
    ends = {name: sheet.end for name, sheet in sheets.items() if sheet.end}
    if not ends:
        return pd.DataFrame()
    name = max(ends, key=lambda one: (one in shown, sheets[one].height * sheets[one].width))
    _check_cells(path, ends[name][0] + 1, ends[name][1] + 1)
    if others := [other for other in ends if other != name]:
        warn(
            f"{path}: read only its largest visible sheet, {name!r}, and not {others}. For "
            "another, save that one alone."
        )
    rows = {
        number: list(map(_value, row))
        for number, row in enumerate(sheets[name].iter_rows(), 1)
        if row.count("") < len(row)
    }
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows)), dtype=object)


def _value(cell: Any) -> Any:
    """A sheet has only floats, and gives a time at midnight as a date."""
    if type(cell) is datetime.date:
        return datetime.datetime.combine(cell, datetime.time())
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _check_cells(path: Path, height: int, width: int, earlier: int = 0) -> None:
    remedy = f"A sheet reaches row {height:,} and column {width:,}. Delete any stray cell there"
    check_limit(str(path), earlier + height * width, "cells", f"{remedy}, or save it as CSV.")


def _check_archive(path: Path) -> None:
    """The reader fills each sheet's whole rectangle, and ends the process if memory runs out.

    The size that a sheet states is often wrong, so its cells are counted.
    """
    cells = characters = 0
    with zipfile.ZipFile(path) as archive:
        check_limit(str(path), sum(m.file_size for m in archive.infolist()), "bytes when unpacked")
        for rows in _sheets(archive):
            height = width = 0
            for row in rows:
                height, width = max(height, row.number), max(width, row.width)
                characters += row.characters
                _check_cells(path, height, width, cells)
            cells += height * width
    check_limit(str(path), characters, "bytes when unpacked")


def _sheets(archive: zipfile.ZipFile) -> Iterator[Iterator[_Row]]:
    names = {name.lower(): name for name in archive.namelist()}
    if "content.xml" in names:
        elements = _elements(archive.open(names["content.xml"]), "table-row", "table")
        for first in elements:
            yield _ods_rows(itertools.chain([first], elements))
    lengths = [
        sum(map(len, text.itertext()))
        for name in names
        if name.endswith("sharedstrings.xml")
        for text in _elements(archive.open(names[name]), "si")
    ]
    for name in names:
        if "sheet" in name and name.endswith(".xml"):
            yield _xlsx_rows(_elements(archive.open(names[name]), "row"), lengths)


def _elements(file: IO[bytes], *tags: str) -> Iterator[Element]:
    """Each element with one of `tags` as it ends. None is kept."""
    endings = tuple(f"}}{tag}" for tag in tags)
    with file:
        for _, element in iterparse(file):
            if element.tag.endswith(endings) or element.tag in tags:
                yield element
                element.clear()


def _xlsx_rows(rows: Iterator[Element], lengths: list[int]) -> Iterator[_Row]:
    """`lengths` are those of the texts that cells share. A cell with only a style is blank."""
    number = 0
    for row in rows:
        number = int(row.get("r", number + 1))
        column = width = characters = 0
        for cell in row:
            letters = (address := cell.get("r", "")).rstrip("0123456789")
            column = _column_number(letters) if letters else column + 1
            if len(cell):
                width, number = max(width, column), int(address[len(letters) :] or number)
                if cell.get("t") == "s" and (place := cell[-1].text):
                    characters += lengths[int(place)]
        if width:
            yield _Row(number, width, characters)


@functools.cache
def _column_number(letters: str) -> int:
    return functools.reduce(lambda number, one: 26 * number + ord(one) - 64, letters.upper(), 0)


def _ods_rows(elements: Iterator[Element]) -> Iterator[_Row]:
    """Up to the end of the next sheet. Equal rows, and equal cells, are written once."""
    number = 0
    for row in elements:
        if row.tag == f"{_ODS}table":
            return
        number += (repeats := int(row.get(f"{_ODS}number-rows-repeated", 1)))
        column = width = characters = 0
        for cell in row:
            column += (times := int(cell.get(f"{_ODS}number-columns-repeated", 1)))
            if len(cell) or any(key.endswith("value-type") for key in cell.attrib):
                width = column
                characters += repeats * times * sum(map(len, cell.itertext()))
        if width:
            yield _Row(number, width, characters)
