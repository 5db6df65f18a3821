"""The table as CSV, Markdown, LaTeX and plain text. In each, any name stays text."""

import csv
import io
import math
import re
from collections.abc import Sequence
from dataclasses import asdict

from dbtorch.data.io.writing import guard_row
from dbtorch.report.groups import Comparison
from dbtorch.report.labels import common
from dbtorch.report.notes import BOUND_NOTE, has_bounds
from dbtorch.report.style import one_line
from dbtorch.report.tables import HEADINGS, section_title, table_cells, table_note, table_rows

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # Braces stop ligatures, and stop a row's first character being read as an option of `\\`.
    | {character: f"{{{character}}}" for character in "[]*-`'"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "†": r"$^\dagger$",
    }
)


def to_csv(comparisons: Sequence[Comparison]) -> str:
    """Unrounded numbers, followed by a column for each config key that differs."""
    records, configs = [], []
    for comparison in comparisons:
        settings = {str(group.label): group.settings for group in comparison.groups}
        for row in table_rows(comparison.groups):
            records.append({"comparison": comparison.title, **asdict(row)})
            configs.append(comparison.settings | settings[row.label])
    # The learner and the schedule are always named.
    same = set(common(configs)) - {"learner.name", "schedule.name"}
    keys = sorted(set().union(*configs) - same)
    writer = csv.writer(file := io.StringIO(), lineterminator="\n")
    writer.writerow([*records[0], *keys])
    for record, config in zip(records, configs, strict=True):
        writer.writerow(guard_row(map(_csv_cell, [*record.values(), *map(config.get, keys)])))
    return file.getvalue()


def to_markdown(comparisons: Sequence[Comparison]) -> str:
    lines = []
    for comparison in comparisons:
        lines += [f"### {_markdown(section_title(comparison))}", ""]
        rule = ["---", *["---:"] * (len(HEADINGS) - 1)]
        body = [list(map(_markdown, cells)) for cells in table_cells(comparison.groups)]
        lines += [f"| {' | '.join(cells)} |" for cells in (HEADINGS, rule, *body)]
        lines.append("")
    return "\n".join([*lines, _markdown(table_note(comparisons)), ""])


def to_latex(comparisons: Sequence[Comparison]) -> str:
    """One `tabular`, for a `table` whose caption the user writes."""
    lines = [
        r"% Needs \usepackage{booktabs}.",
        f"% {table_note(comparisons)}",
        r"{\small\setlength{\tabcolsep}{4pt}%",
        rf"\begin{{tabular}}{{l{'r' * (len(HEADINGS) - 1)}}}",
        r"\toprule",
        _latex_row(HEADINGS),
    ]
    for comparison in comparisons:
        lines += [r"\midrule", _latex_span(rf"\emph{{{_latex(section_title(comparison))}}}")]
        lines += map(_latex_row, table_cells(comparison.groups))
    lines.append(r"\bottomrule")
    if has_bounds(comparisons):
        lines.append(_latex_span(rf"\footnotesize {_latex(BOUND_NOTE)}"))
    return "\n".join([*lines, r"\end{tabular}}", ""])


def to_terminal(comparisons: Sequence[Comparison]) -> str:
    lines = []
    for comparison in comparisons:
        table = [list(map(one_line, row)) for row in (HEADINGS, *table_cells(comparison.groups))]
        first, *rest = (max(map(len, column)) for column in zip(*table, strict=True))
        lines.append(one_line(section_title(comparison)))
        lines += ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], rest)]) for row in table]
        lines.append("")
    return "\n".join([*lines, BOUND_NOTE] if has_bounds(comparisons) else lines)


def _csv_cell(value: object) -> object:
    if isinstance(value, str):
        return one_line(value)
    return "" if isinstance(value, float) and math.isnan(value) else value


def _markdown(text: str) -> str:
    # An underscore inside a word means nothing, and config keys are full of them.
    special = r"[\\`*\[\]<>|&~$#@]|:(?=\S)|(?<=www)\.|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(special, r"\\\g<0>", one_line(text))


def _latex(text: str) -> str:
    return one_line(text).translate(_LATEX)


def _latex_row(cells: Sequence[str]) -> str:
    return " & ".join(map(_latex, cells)) + r" \\"


def _latex_span(latex: str) -> str:
    return rf"\multicolumn{{{len(HEADINGS)}}}{{l}}{{{latex}}} \\"
