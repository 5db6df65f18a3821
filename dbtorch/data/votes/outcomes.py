"""A column of winners as outcomes: the first arm's share of each win, so 1/2 for a tie."""

import re
from collections.abc import Sequence

import numpy as np

from dbtorch.core.names import caseless, keyword
from dbtorch.data.columns import SIDES, THINGS, own_name, side_names
from dbtorch.data.io.table import Table
from dbtorch.data.votes.codes import possible_codes, settled_code, shares_of
from dbtorch.errors import DbtorchError, suggest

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
_TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_REMEDY = (
    "List the values that mean a win for the first arm, for the second, and a tie: "
    "--outcomes={0} (env.outcomes=[{0}] in a run)."
)
_IF_FAILED = "If it is no verdict at all, leave the cell blank."


class UnusedOutcomes(DbtorchError):
    """The column has none of the listed outcomes, which may be meant for another column."""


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
    if outcomes and list(outcomes) != [NAMES]:
        return _by_listed(table, winner, (first, second), outcomes)
    codes, labels = table.labels(winner)
    by_name = _by_name(table, (codes, labels), first, second)
    meanings = {} if outcomes else _side_words(first, second)
    # Each row is read both ways: as an arm's name, and as a word for a side, a tie or a score.
    by_word = np.array([_meaning(label, meanings) for label in labels])[codes]
    named = ~np.isnan(by_name)
    if not outcomes:
        scored = np.array([_scoreline(label) for label in labels])[codes]
        scored = 1 - scored if lower_is_better else scored
        by_word = np.where(np.isnan(by_word) & ~named, scored, by_word)
    given = named | ~np.isnan(by_word) | ~_failed(labels)[codes]
    all_named = (named | (by_word == 0.5))[given].all()
    if not outcomes:
        unread = given & np.isnan(by_word)
        by_number = _by_number(table, winner, (first, second), unread, named, bool(all_named))
        by_word = np.where(np.isnan(by_word), by_number, by_word)
    worded = ~np.isnan(by_word)
    all_worded = worded[given].all()
    if all_worded and not all_named and not outcomes:
        return by_word
    if not outcomes and (all_worded or not all_named):
        clash = named & worded & (by_name != by_word)
        numbered = "0,1" if "0" in map(_word, labels) else "1,2"
        sides = "A,B,tie" if np.isnan(by_number[clash]).all() else numbered
        table.refuse(
            winner,
            clash,
            f"may be an arm's name, or a side or tie. For names, give --outcomes={NAMES}. "
            + _REMEDY.format(sides),
        )
    complaint = f"is neither a side, a tie, nor the arm in {first!r} or {second!r}. "
    remedy = f"{_IF_FAILED} {_REMEDY.format('WIN,LOSS,TIE')}"
    table.refuse(winner, given & ~named & ~worded, complaint + remedy)
    return np.where(named, by_name, by_word)


def _failed(labels: Sequence[str]) -> np.ndarray:
    return np.array([not label or _word(label) in _FAILED for label in labels])


def _by_listed(
    table: Table, winner: str, arms: tuple[str, str], outcomes: Sequence[str]
) -> np.ndarray:
    """The outcomes [N] by the user's list. A list of numbers leaves words their usual meaning."""
    codes, labels = table.labels(winner)
    meanings, numbers = _listed(outcomes), np.array([_number(label) for label in labels])
    meant = np.array([_meaning(label, meanings) for label in labels])
    code = (_number(outcomes[0]), _number(outcomes[1]))
    meant = np.where(np.isnan(meant), shares_of(numbers, code), meant)
    unread = np.isnan(meant) & ~_failed(labels)
    is_listed = np.isin(meant, (0, 1)) | ~np.isnan(numbers + meant)
    if unread.any() and not is_listed.any():
        raise UnusedOutcomes(
            f"{table.source}: column {winner!r} has neither of the outcomes {list(outcomes[:2])}. "
            + suggest("", filter(None, labels))
        )
    words = unread & np.isnan(numbers) & np.isfinite(code).all()
    complaint = f"isn't among the outcomes {list(outcomes)}. If it is a tie, add it. {_IF_FAILED}"
    table.refuse(winner, (unread & ~words)[codes], complaint)
    outcome = meant[codes]
    if words.any():
        outcome[words[codes]] = read_outcomes(table.take(words[codes]), winner, *arms)
    return outcome


def _by_number(
    table: Table,
    winner: str,
    arms: tuple[str, str],
    unread: np.ndarray,
    named: np.ndarray,
    all_named: bool,
) -> np.ndarray:
    """The outcomes [N] of the `unread` rows that hold a number, or true or false.

    `named` [N] marks the winners that are also the name of one of their row's arms, and
    `all_named` says that every winner is.
    """
    codes, labels = table.labels(winner)
    words = [_word(label) for label in labels]
    values = np.array([_TRUTHS.get(word, _number(word)) for word in words])[codes]
    values[~(unread & np.isfinite(values))] = np.nan
    if not (rows := ~np.isnan(values)).any():
        return values
    numbers = np.unique(values[rows])
    code = settled_code(numbers, winner, arms, _side_words(*arms))
    possible = possible_codes(numbers)
    is_whole = bool(np.isin(numbers, (0, 1, 2)).all())
    if all_named:
        # The arms are numbered. A few small numbers could also be sides, and the caller compares.
        code = (code or min(possible)) if is_whole else None
    elif named[rows].mean() > 0.9 and not is_whole:
        code = None  # numbered arms with a slip, which the caller points to
    elif code is None:
        spelled = {_TRUTHS[word]: word for word in words if word in _TRUTHS}
        spelled = {1.0: "true", 0.0: "false"} | spelled if spelled else {}
        lists = [",".join(spelled.get(n, f"{n:g}") for n in each) for each in possible]
        table.refuse(
            winner,
            rows,
            f"could mean either side. List the values that mean a win for {arms[0]!r}, for "
            f"{arms[1]!r}, and any tie: {' or '.join(f'--outcomes={each}' for each in lists)} "
            f"(env.outcomes=[{lists[0]}] in a run). A number between the two is a share of a win.",
        )
    return shares_of(values, code) if code else np.full(len(table), np.nan)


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


def _meaning(label: str, meanings: dict[str, float]) -> float:
    is_tie = keyword(re.sub(_BRACKETED, "", caseless(label))) in _TIES
    return meanings.get(_word(label), 0.5 if is_tie else np.nan)


def _listed(outcomes: Sequence[str]) -> dict[str, float]:
    words = [_word(value) for value in outcomes]
    if len(set(words)) < max(len(words), 2):
        raise DbtorchError(f"outcomes needs two or more distinct values. {_REMEDY.format('1,0')}")
    return dict.fromkeys(words, 0.5) | {words[0]: 1, words[1]: 0}


def _side_words(first: str, second: str) -> dict[str, float]:
    """The outcome that each word for a side means. The columns' own names prevail."""
    usual = side_names(THINGS, SIDES[:4])
    meanings: dict[str, float] = {}
    columns = (keyword(own_name(first)), keyword(own_name(second)))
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
