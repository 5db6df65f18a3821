"""A column of winners as outcomes: the first arm's share of each win, so 1/2 for a tie."""

import re
from collections.abc import Sequence

import numpy as np

from dbtorch.core.names import caseless, keyword
from dbtorch.data.columns import SIDES, THINGS, side_names
from dbtorch.data.io.table import Table
from dbtorch.errors import DbtorchError, warn

NAMES = "names"
_TIES = ("tie", "tied", "draw", "drawn", "bothbad", "bothgood", "tiebothbad", "equal", "neither")
# Values that mean no verdict, as when a judge failed. In chess, * is an unfinished game.
_FAILED = (
    *("error", "failed", "failure", "invalid", "timeout", "unknown", "skip", "skipped", "missing"),
    *("na", "n/a", "#n/a", "nan", "null", "none", "*", "-"),
)
_POINTS = r"(\d+(?:\.\d+)?|1/2)"
_SCORELINE = re.compile(rf"{_POINTS} ?[-\N{{EN DASH}}:] ?{_POINTS}")
_BRACKETED = r"\s*[(\[{].*"
# The values for the first arm, for the second, and for a tie.
_NUMBER_CODES = (("1", "0", "0.5"), ("1", "-1", "0"), ("1", "2", "0"))
_REMEDY = (
    "List the values that mean a win for the first arm, for the second, and a tie: "
    "--outcomes={0} (env.outcomes=[{0}] in a run)."
)
_IF_FAILED = "If it is no verdict at all, leave the cell blank."


def is_scoreline(table: Table, column: str) -> bool:
    """Whether it holds results such as 2-1."""
    cells = [cell for cell in table.take(slice(1000)).texts(column) if cell]
    return 2 * sum(not np.isnan(_scoreline(cell)) for cell in cells) > len(cells)


def _scoreline(label: str) -> float:
    if not (match := _SCORELINE.fullmatch(caseless(label).replace("\N{FRACTION SLASH}", "/"))):
        return np.nan
    first, second = (0.5 if points == "1/2" else float(points) for points in match.groups())
    return (1 + np.sign(first - second)) / 2


def read_outcomes(
    table: Table,
    winner: str,
    first: str,
    second: str,
    outcomes: Sequence[str] = (),
    lower_is_better: bool = False,
) -> np.ndarray:
    """Each row's outcome, or NaN where `winner` is blank or failed: [N]. The names are columns.

    A winner is a side, a tie, a number, two scores, or the name in `first` or `second`. `outcomes`
    settles what is ambiguous: the values for the first arm, the second and any ties, or `NAMES`.
    """
    codes, labels = table.labels(winner)
    by_name = _by_name(table, (codes, labels), first, second)
    meanings = _listed(outcomes) if outcomes else _side_words(first, second)
    meant = np.array([_meaning(label, meanings) for label in labels])
    if outcomes:
        meant = np.where(np.isnan(meant), _between(labels, outcomes), meant)
    # Each row is read both ways: as an arm's name, and as a word for a side, a tie or a score.
    by_word, named = meant[codes], ~np.isnan(by_name)
    if not outcomes:
        scored = np.array([_scoreline(label) for label in labels])[codes]
        scored = 1 - scored if lower_is_better else scored
        by_word = np.where(np.isnan(by_word) & ~named, scored, by_word)
    worded = ~np.isnan(by_word)
    failed = np.array([not label or _word(label) in _FAILED for label in labels])[codes]
    given = named | worded | ~failed
    if outcomes and list(outcomes) != [NAMES]:
        complaint = (
            f"isn't among the outcomes {list(outcomes)}. If it is a tie, add it. {_IF_FAILED}"
        )
        table.refuse(winner, ~failed & ~worded, complaint)
        return by_word

    all_named = (named | (by_word == 0.5))[given].all()
    if not outcomes and not worded[given].all():
        # A winner of 1.10 that names an arm is that arm. A winner of 1 could also mean a side.
        is_code = np.array([any(_word(one) in code for code in _NUMBER_CODES) for one in labels])
        unread = given & ~worded & (is_code[codes] | ~named)
        by_word = _with_numbers(table, winner, (codes, labels), by_word, unread, all_named)
        worded = ~np.isnan(by_word)
    all_worded = worded[given].all()
    if all_worded and not all_named and not outcomes:
        return by_word
    if not outcomes and (all_worded or not all_named):
        table.refuse(
            winner,
            named & worded & (by_name != by_word),
            f"may be an arm's name, or a side or tie. For names, give --outcomes={NAMES}. "
            + _REMEDY.format("A,B,tie"),
        )
    complaint = f"is neither a side, a tie, nor the arm in {first!r} or {second!r}. "
    remedy = f"{_IF_FAILED} {_REMEDY.format('WIN,LOSS,TIE')}"
    table.refuse(winner, given & ~named & ~worded, complaint + remedy)
    return np.where(named, by_name, by_word)


def _by_name(
    table: Table, winners: tuple[np.ndarray, list[str]], first: str, second: str
) -> np.ndarray:
    """The outcomes of the rows whose winner is one of their arms, and NaN elsewhere: [N]."""
    codes, labels = winners
    ids = {caseless(label): code for code, label in enumerate(labels) if label}
    winner_ids = np.array([ids.get(caseless(label), -2) for label in labels])[codes]
    won = []
    for column in (first, second):
        arms, names = table.labels(column)
        won.append(np.array([ids.get(caseless(name), -1) for name in names])[arms] == winner_ids)
    return np.select([won[0] & won[1], *won], [0.5, 1, 0], np.nan)


def _word(label: str) -> str:
    """A key for comparing verdicts: a number's shortest form, or a word in lower case.

    Spaces, and quotes or brackets around it, are dropped. Other punctuation stays, since it may
    carry the meaning, as in A>B and A=B.
    """
    if not np.isnan(number := _number(label)):
        return f"{number:z.15g}"
    bare = caseless(label).strip("\"'`*([{}]) ").rstrip(".,:;!") or label
    return re.sub(r"[\s_]|(?<=[^\W\d])[-.](?=\w)", "", bare) or label


def _number(label: str) -> float:
    try:
        return float(caseless(label).replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return np.nan


def _between(labels: Sequence[str], outcomes: Sequence[str]) -> np.ndarray:
    """The share of a win for each number between the two sides' values, and NaN for the rest."""
    if len(outcomes) < 2:
        return np.full(len(labels), np.nan)
    win, loss = _number(outcomes[0]), _number(outcomes[1])
    with np.errstate(invalid="ignore"):
        shares = (np.array([_number(label) for label in labels]) - loss) / (win - loss)
    return np.where((shares >= 0) & (shares <= 1), shares, np.nan)


def _meaning(label: str, meanings: dict[str, float]) -> float:
    is_tie = keyword(re.sub(_BRACKETED, "", caseless(label))) in _TIES
    return meanings.get(_word(label), 0.5 if is_tie else np.nan)


def _listed(outcomes: Sequence[str]) -> dict[str, float]:
    if list(outcomes) == [NAMES]:
        return {}
    words = [_word(value) for value in outcomes]
    if len(set(words)) < max(len(words), 2):
        raise DbtorchError(f"outcomes needs two or more distinct values. {_REMEDY.format('1,0')}")
    return dict.fromkeys(words, 0.5) | {words[0]: 1, words[1]: 0}


def _side_words(first: str, second: str) -> dict[str, float]:
    """The outcome that each word for a side means. The columns' own names prevail."""
    usual = side_names(THINGS, SIDES[:4])
    meanings: dict[str, float] = {}
    columns = (keyword(first), keyword(second))
    for sides in SIDES:
        names = [(keyword(one), keyword(other)) for one, other in side_names(THINGS, [sides])]
        if columns in names:
            usual += names
        elif columns[::-1] in names:
            usual += [pair[::-1] for pair in names]
    for one, other in [*usual, columns]:
        meanings |= {keyword(one): 1, keyword(other): 0}
    meanings |= {_word(first): 1, _word(second): 0}
    return {word: outcome for word, outcome in meanings.items() if not word.isdigit()}


def _with_numbers(
    table: Table,
    winner: str,
    winners: tuple[np.ndarray, list[str]],
    by_word: np.ndarray,
    unread: np.ndarray,
    may_be_names: bool,
) -> np.ndarray:
    """Fill in `by_word` [N] in the rows `unread`, by the first of `_NUMBER_CODES` that fits."""
    codes, labels = winners
    words = [{"true": "1", "false": "0"}.get(word, word) for word in map(_word, labels)]
    present = np.flatnonzero(np.bincount(codes[unread]))
    numbers = {words[code] for code in present}
    if numbers <= {"0", "1"}:
        example = "true,false" if {"true", "false"} & set(map(_word, labels)) else "1,0"
        if not may_be_names:
            table.refuse(winner, unread, f"could mean either side. {_REMEDY.format(example)}")
        return by_word
    for code in _NUMBER_CODES:
        shares = np.where(np.array(words) == code[2], 0.5, _between(words, code))
        if np.isnan(shares[present]).any():
            continue
        if not (numbers <= {"1", "2", "-1"} or may_be_names):
            soft = "" if numbers <= set(code) else ", and a number between as a share of a win"
            tie = f", {code[2]} as a tie" if code[2] in numbers else ""
            warn(
                f"{table.source}: in column {winner!r}, took {code[0]} as a win for the first "
                f"arm, {code[1]} for the second{tie}{soft}. " + _REMEDY.format(",".join(code))
            )
        return np.where(unread, shares[codes], by_word)
    return by_word
