"""CSV and its kin: which separator a text has, and whether its quotes are sound."""

import io
import re
from collections import Counter

import pandas as pd

from dbtorch.errors import DbtorchError, warn

SEPARATORS = "\t;|,"  # a tie goes to the earlier, which is less likely to be part of a cell
SPACES = r"\s+"
_SAMPLE_CHARACTERS = 2**17
_INSIDE_QUOTES = r'(?:[^"]++|"")*+'
_LINE_END = re.compile(r"\r\n?|\n")
_REMEDY = 'If the quote is part of the text, write the cell as """like this".'


def read_delimited(text: str, source: str, spaces: bool) -> tuple[pd.DataFrame, str]:
    """Every cell as text, and the separator. With `spaces`, runs of spaces may be that."""
    sample = text[:_SAMPLE_CHARACTERS]
    separator = _separator(_bare_lines(sample, SEPARATORS)) or (SPACES if spaces else ",")
    if separator == SPACES:
        width, padded = max([1, *(len(line.split()) for line in sample.splitlines())]), True
    else:
        lines = _bare_lines(sample, separator)
        width = 1 + max((line.count(separator) for line in lines), default=0)
        padded = _is_padded(lines, separator)
        if '"' in text:
            text = _checked_quotes(text, source, separator, width, padded)
    data = io.BytesIO(text.encode())
    del text
    try:
        cells = pd.read_csv(
            data,
            sep=separator,
            names=range(width),
            dtype="str",
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=padded,
        )
    except pd.errors.ParserError as error:
        reason = str(error).rpartition("error: ")[2].strip()
        if reason == "out of memory":
            raise MemoryError from None
        raise DbtorchError(
            f"{source} isn't a regular table: {reason}. Put quotes around a cell that holds "
            f"{separator!r}, and close every quote."
        ) from None
    return cells, separator


def _bare_lines(text: str, separators: str) -> list[str]:
    """The rows, with a lone quote for each quoted cell, since what that holds is no layout."""
    quoted = rf'(?<![^{separators}\r\n])( *+)"{_INSIDE_QUOTES}"?'
    return _LINE_END.split(re.sub(quoted, r'\1"', text))


def _separator(lines: list[str]) -> str | None:
    """The one that divides the most lines, and the most of them into equally many cells."""
    lines = [line for line in lines if line.strip()]

    def regularity(separator: str) -> int:
        counts = [line.count(separator) for line in lines]
        divided = [count for count in counts if count]
        # Titles may outnumber a short table's rows.
        ends_in_table = len(divided) > 1 and all(counts[-len(divided) :])
        if 2 * len(divided) <= len(lines) and not ends_in_table:
            return 0
        return len(divided) + max(Counter(divided).values())

    best = max(SEPARATORS, key=regularity)
    return best if regularity(best) else None


def _is_padded(lines: list[str], separator: str) -> bool:
    """Whether spaces after a separator are layout, as in a typed file, and not part of a cell."""
    cells = [cell for line in lines for cell in line.split(separator)[1:] if cell]
    if any(re.match(' +"', cell) for cell in cells + lines):
        return True
    return bool(cells) and all(cell.startswith(" ") for cell in cells)


def _checked_quotes(text: str, source: str, separator: str, width: int, padded: bool) -> str:
    """`text`, with quotes around each cell that merely starts with a quotation.

    pandas would drop that quotation's marks, and lets a stray quote swallow rows up to the next.
    """
    end, opening = rf"{separator}\r\n", ' *+"' if padded else '"'
    plain_cells = re.compile(
        rf'(?:[^"]*[{end}]|{opening}(?:[^"\r\n]++|"")*+" *+(?![^{end}])|(?!{opening})[^{end}]++)*+'
    )
    quoted_cell = re.compile(rf'{opening}({_INSIDE_QUOTES})"([^{end}]*+)(?=([^\r\n]*))')

    def row_at(start: int) -> str:
        return f"{source}, row {len(_bare_lines(text[:start], separator))}"

    parts, copied, position, warned = [], 0, 0, False
    while (plain := plain_cells.match(text, position)) and (
        cell := quoted_cell.match(text, plain.end())
    ):
        (start, position), (inside, after, rest_of_line) = cell.span(), cell.groups()
        if after.strip(" ") and (lines := _LINE_END.split(inside))[1:]:
            raise DbtorchError(
                f"{row_at(start)}: a quote opens here, and swallows the next {len(lines) - 1:,} of "
                f"the lines. {_REMEDY}"
            )
        if after.strip(" "):
            parts += [text[copied:start], '"', cell[0].lstrip(" ").replace('"', '""'), '"']
            copied = position
        elif not warned and _are_rows(inside, rest_of_line, separator, width, padded):
            warn(f"{row_at(start)}: a quoted cell seems to hold whole rows. {_REMEDY}")
            warned = True
    return "".join([*parts, text[copied:]])


def _are_rows(cell: str, rest: str, separator: str, width: int, padded: bool) -> bool:
    """Whether a cell's lines, with the `rest` of the last, would each be a row of the table."""
    is_prose = not padded and f"{separator} " in cell
    if width < 3 or is_prose or cell.count(separator) < width - 1:
        return False
    first, *whole, last = (line.count(separator) for line in _LINE_END.split(cell))
    return {first + last, *whole, last + rest.count(separator)} == {width - 1}
