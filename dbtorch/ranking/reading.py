"""A log's covariates, from the columns that `rank`'s options name and those with usual names."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd

from dbtorch.core.names import as_list, caseless, keyword, tidy
from dbtorch.data.columns import ITEM_COLUMNS, RATER_COLUMNS, TOPIC_COLUMNS
from dbtorch.data.io.table import Table, joint_codes
from dbtorch.data.votes.log import Votes
from dbtorch.data.votes.tallies import rows_by_group
from dbtorch.errors import DbtorchError, warn
from dbtorch.ranking.covariates import BLANK, SIDE, Covariates, can_tell_side, contrast
from dbtorch.stats.clusters import repeats

NONE = "none"
MAX_CATEGORIES = 200
_MARKDOWN = {
    "headings": r"(?m)^ {0,3}#{1,6}\s",
    "lists": r"(?m)^[ \t]*(?:[-*+]|\d+[.)])\s",
    "bold": r"\*\*[^*\n]+\*\*|__[^_\n]+__",
}


def read_covariates(
    table: Table,
    votes: Votes,
    *,
    cluster: Any = None,
    control: Any = None,
    rater: str | None = None,
    by: str | None = None,
    taken: Collection[str] = (),
) -> Covariates:
    """What `rank`'s options name, and its defaults. `table` has a row for each of the `votes`.

    The columns `taken` have another use, whatever their names.
    """
    named, default_clusters = _named(table, cluster)
    controlled, default_controls = _named(table, control)
    rater, taken = rater and table.column(rater), [*table.find_all(taken), *votes.columns]
    who = [*as_list(rater), *_usual(table, RATER_COLUMNS, taken)]
    raters, prompts = _repeating(table, who), _repeating(table, _usual(table, ITEM_COLUMNS, taken))
    clusters = _named_clusters(table, named)
    if default_clusters:
        for column, codes in (prompts | raters).items():
            if not any(np.array_equal(codes, other) for other in clusters.values()):
                clusters[column] = codes
    controls = {SIDE: np.ones(len(votes))} if default_controls and can_tell_side(votes) else {}
    for name in controlled:
        controls |= _side(table, votes) if keyword(name) == SIDE else _contrasts(table, name)
    topic = _topics(
        table, [*as_list(by and table.column(by)), *_usual(table, TOPIC_COLUMNS, taken)], who
    )
    voter, names = _raters(table, rater) if rater else (None, [])
    return Covariates(
        clusters,
        controls,
        voter,
        names,
        topic,
        prompt=next(iter(prompts.values()), None),
        equal_say=next(iter(raters.values()), None) if default_controls else None,
        equal_mix=topic if default_controls else None,
    )


def names_in(table: Table, option: Any) -> list[str]:
    """The names in an option, split at commas unless the whole text is a column's name."""
    parts = ([name] if table.find([name]) else name.split(",") for name in as_list(option))
    return list(dict.fromkeys(name.strip() for part in parts for name in part))


def cluster_codes(table: Table, column: str) -> np.ndarray:
    """Each row's cluster [N], numbered from 0. Each blank is a cluster of its own."""
    cells = table.cells(column)
    if cells.dtype.kind in "iu" and not cells.hasnans:
        return pd.factorize(cells)[0]
    codes, names = pd.factorize(table.texts(column))
    return pd.factorize(np.where((names == "")[codes], -1 - np.arange(len(codes)), codes))[0]


def _named(table: Table, option: Any) -> tuple[list[str], bool]:
    """The names in an option, and whether it keeps the defaults, which `NONE` turns off.

    A column that is spelled exactly so is the column, and then another letter case is the word.
    """
    names = names_in(table, option)
    kept = [name for name in names if caseless(name) != NONE or name in table.columns]
    return kept, kept == names


def _usual(table: Table, names: Iterable[str], taken: Collection[str]) -> list[str]:
    """The free columns with one of `names`, in their order."""
    free = [(keyword(column), column) for column in table.columns if column not in taken]
    return [column for name in map(keyword, names) for word, column in free if word == name]


def _repeating(table: Table, columns: Iterable[str]) -> dict[str, np.ndarray]:
    """The codes [N] of those columns that have several values, some of which repeat."""
    found = {column: cluster_codes(table, column) for column in dict.fromkeys(columns)}
    return {column: codes for column, codes in found.items() if codes.any() and repeats(codes)}


def _named_clusters(table: Table, names: list[str]) -> dict[str, np.ndarray]:
    clusters = {column: cluster_codes(table, column) for column in map(table.column, names)}
    for column, codes in clusters.items():
        if not codes.any():
            raise DbtorchError(
                f"{table.source}: column {column!r} has one value, so it makes no clusters."
            )
    return clusters


def _topics(table: Table, columns: list[str], raters: list[str]) -> np.ndarray | None:
    """Codes [N] for the categories of all `columns` at once, as far as there are few enough."""
    topic = np.zeros(len(table), np.intp)
    for column in (each for each in columns if each not in raters):
        if (
            finer := joint_codes([topic, table.labels(column, caseless)[0]])
        ).max() < MAX_CATEGORIES:
            topic = finer
    return topic if topic.any() else None


def _raters(table: Table, column: str) -> tuple[np.ndarray, list[str]]:
    codes, names = table.labels(column)
    if len(names) < 2:
        raise DbtorchError(f"{table.source}: column {column!r} has one rater, and none to compare.")
    return codes, [name or BLANK for name in names]


def _side(table: Table, votes: Votes) -> dict[str, np.ndarray]:
    first_always_wins = votes.outcome.min() >= 0.5 and votes.outcome.max() > 0.5
    if not votes.ordered or first_always_wins:
        raise DbtorchError(
            f"{table.source} lists the winner first, and not the arm that was shown first, so it "
            "can't be controlled for the side."
        )
    return {SIDE: np.ones(len(votes))}


def _contrasts(table: Table, pair: str) -> dict[str, np.ndarray]:
    """The covariates for `A:B`: one for amounts, or the length and Markdown counts for texts."""
    if len(names := pair.split(":")) != 2:
        raise DbtorchError(
            f"Can't control for {pair!r}. Give '{SIDE}', or the first and the second side's "
            "columns as COLUMN_A:COLUMN_B."
        )
    columns = [table.column(name.strip()) for name in names]
    head = table.take(slice(1000))
    if any(head.numeric_share(column) >= 0.5 for column in columns):
        measures = {pair: [_amounts(table, column) for column in columns]}
    else:
        first, second = (_styles(table.texts(column)) for column in columns)
        measures = {f"{name} of {pair}": [first[name], second[name]] for name in first}
    found = {name: contrast(*sides) for name, sides in measures.items()}
    if not (varying := {name: values for name, values in found.items() if values.any()}):
        raise DbtorchError(
            f"{table.source}: {columns} never differ, so there is no effect to find."
        )
    if constant := [name for name in found if name not in varying]:
        warn(f"{table.source}: left out {constant}, in which the two sides never differ.")
    return varying


def _amounts(table: Table, column: str) -> np.ndarray:
    amounts = table.numbers(column)
    table.refuse(column, ~(amounts >= 0), "should be an amount of 0 or more. Correct or drop it.")
    return amounts


def _styles(texts: pd.Series) -> dict[str, np.ndarray]:
    """Each text's length, and its count of each kind of Markdown: [N] each."""
    # A response is often voted on many times, so each is measured once.
    codes, distinct = pd.factorize(texts)
    counts = {name: distinct.str.count(pattern) for name, pattern in _MARKDOWN.items()}
    measures = {"length": distinct.str.len()} | counts
    return {name: np.asarray(values, float)[codes] for name, values in measures.items()}


def categories_in(table: Table, column: str) -> dict[str, np.ndarray]:
    """Each category's rows, under its first spelling. Letter case makes no difference."""
    codes, keys = table.labels(column, caseless)
    if len(keys) > MAX_CATEGORIES:
        raise DbtorchError(
            f"{table.source}: column {column!r} has {len(keys):,} values, and the limit is "
            f"{MAX_CATEGORIES}. Rank by a column of categories."
        )
    texts = table.texts(column)
    groups = {tidy(texts.iloc[rows[0]]) or BLANK: rows for rows in rows_by_group(codes)}
    # Padding puts 2 before 10.
    order = sorted(groups, key=lambda name: name.zfill(20) if name.isdigit() else caseless(name))
    return {name: groups[name] for name in order}
