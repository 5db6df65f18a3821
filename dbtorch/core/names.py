"""Names of arms and columns, as people type them."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from typing import Any

from dbtorch.errors import DbtorchError, suggest

# The last case is a column with no header, which is how pandas and R save row numbers.
_ID = re.compile(
    r"(?i:(.*[\W_])?(id|uid|uuid|idx)|id[\W_].*|index|num|no\.?|row|#|unnamed: \d+)|.*[a-z]I[dD]"
)


def tidy(name: str) -> str:
    """One spelling for names that look alike: composed accents, and single plain spaces."""
    return " ".join(unicodedata.normalize("NFC", replace_surrogates(name)).split())


def replace_surrogates(value: Any) -> Any:
    """`value` with each lone surrogate in its texts replaced by U+FFFD.

    Cutting a text in the middle of an emoji leaves one, and UTF-8 can't store it.
    """
    if isinstance(value, str):
        if value.isascii():
            return value
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {replace_surrogates(key): replace_surrogates(part) for key, part in value.items()}
    if isinstance(value, list) and set(map(type, value)) != {float}:
        return [replace_surrogates(part) for part in value]
    return value


def caseless(name: str) -> str:
    """A key for comparing names, whatever their letter case."""
    return unicodedata.normalize("NFKC", tidy(name)).casefold()


def keyword(word: str) -> str:
    """Letters and digits only, so that `Model A`, `model_a` and `MODEL-A.` are one word."""
    return re.sub(r"[\W_]", "", caseless(word)) or word


def is_id(column: str) -> bool:
    """Whether a column's name marks it as ids or row numbers."""
    return bool(_ID.fullmatch(column))


def as_list(names: Any) -> list[str]:
    """The names in an option that takes none, one or several. A number becomes its text."""
    if names is None:
        return []
    is_scalar = isinstance(names, str | bytes) or not isinstance(names, Iterable)
    listed = [names] if is_scalar or getattr(names, "ndim", 1) == 0 else list(names)
    for name in listed:
        is_blank = name is None or (isinstance(name, Real) and name != name)
        if is_blank or (isinstance(name, Iterable) and not isinstance(name, str)):
            raise DbtorchError(f"Expected a name or a list of names, and {name!r:.60} isn't one.")
    return [replace_surrogates(str(name)) for name in listed]


def places_of(wanted: Sequence[str], arms: Sequence[str], source: str) -> list[int]:
    """Where each of `wanted` is among `arms`, whatever its case."""
    places = {caseless(arm): place for place, arm in enumerate(arms)}
    for name in wanted:
        if caseless(name) not in places:
            raise DbtorchError(f"{source} has no arm {name!r}. {suggest(name, arms)}")
    return list(dict.fromkeys(places[caseless(name)] for name in wanted))


def check_distinct(names: Sequence[str], where: Callable[[int], str], noun: str = "arm") -> None:
    """Raise if two arms are the same but for case. `where` locates one, given its position."""
    seen: dict[str, int] = {}
    for position, name in enumerate(names):
        earlier = seen.setdefault(caseless(name), position)
        if earlier != position:
            raise DbtorchError(
                f"{where(position)}: {name!r} and {names[earlier]!r} may be one {noun} or two. "
                f"Spell one {noun} one way, and let two {noun}s differ by more than letter case."
            )
