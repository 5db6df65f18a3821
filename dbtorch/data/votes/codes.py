"""What the numbers in a column of verdicts stand for.

A code is the number for a win of the first arm, the number for the second, and perhaps one for a
tie. People use most codes in both directions, so the values alone seldom settle it.
"""

import re
from collections.abc import Mapping

import numpy as np

from dbtorch.core.names import keyword
from dbtorch.data.columns import own_name

Code = tuple[float, ...]

_USUAL: tuple[Code, ...] = (
    *((1, 0), (0, 1), (1, -1), (-1, 1), (1, 2), (2, 1)),
    *((1, 0, 0.5), (0, 1, 0.5), (0, 1, 2), (1, 2, 0), (1, -1, 0), (-1, 1, 0), (0, 1, -1)),
    *((1, 2, 3), (1, 3, 2), (3, 0, 1), (0, 3, 1)),
)
# Around a side's word, these make a name such as `a_wins`, `p_first` or `prefers_left`.
_BEFORE = "is|did|p|prob|probability|share|prefers?|preferred|chose|picked|winner|winneris|win"
_AFTER = (
    "(is|was)?(wins?|won|winner|win(rate|prob|probability|share)|preferred|chosen|selected|picked"
    "|prob|probability|share|score|result|outcome|better(than.+)?|beats?.+)"
)


def settled_code(
    numbers: np.ndarray, winner: str, arms: tuple[str, str], sides: Mapping[str, float]
) -> Code | None:
    """The code of the distinct `numbers` in the column `winner`, if the file allows only one.

    `arms` are the arms' columns, and `sides` has the outcome that each word for a side means.
    """
    low, high = numbers.min(), numbers.max()
    if (side := _side_named(winner, sides)) is not None:
        code = (1, 0) if low >= 0 else (1, -1)
        return None if low < -1 or high > 1 else code if side == 1 else code[::-1]
    # The numbers may be those of the arms' columns, as in `model_0` and `model_1`.
    endings = tuple("".join(re.findall(r"(?<!\d)\d$", keyword(column))) for column in arms)
    if set(endings) in ({"0", "1"}, {"1", "2"}):
        numbered = tuple(map(float, endings))
        if min(numbered) <= low and high <= max(numbered):
            return numbered
    elif low >= 1 and 1 < high <= 2:
        return (1, 2)
    # A study writes wins and ties as words, and anything else as the first side's share.
    is_study = tuple(map(keyword, (*arms, winner))) == ("first", "second", "winner")
    is_share = low >= 0 and high <= 1 and not np.isin(numbers, (0, 0.5, 1)).all()
    return (1, 0) if (is_study and is_share) or low == high == 0.5 else None


def possible_codes(numbers: np.ndarray) -> list[Code]:
    """The shortest usual codes that have all of `numbers`, or else a scale in both directions."""
    if fitting := [code for code in _USUAL if np.isin(numbers, code).all()]:
        return [code for code in fitting if len(code) == len(fitting[0])]
    low, high = numbers.min(), numbers.max()
    if low < 0:
        high = np.ceil(max(high, -low))
        return [(high, -high), (-high, high)]
    low, high = min(np.floor(low), 1), np.ceil(high)
    return [(high, low), (low, high)]


def shares_of(numbers: np.ndarray, code: Code) -> np.ndarray:
    """The first side's share of the win for each number. NaN for one outside `code`."""
    with np.errstate(invalid="ignore"):
        shares = (numbers - code[1]) / (code[0] - code[1])
    shares = np.where((shares >= 0) & (shares <= 1), shares, np.nan)
    return np.where(np.isin(numbers, code[2:]), 0.5, shares)


def _side_named(column: str, sides: Mapping[str, float]) -> float | None:
    """The side whose wins a column counts, by its name: 1 for the first, 0 for the second."""
    name = keyword(own_name(column))
    for word, side in sides.items():
        if name != word and re.fullmatch(f"({_BEFORE})?{re.escape(word)}({_AFTER})?", name):
            return side
    return None
