"""The settings that a study tunes, and their places in the unit cube."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from dbtorch.core.names import caseless, check_distinct, replace_surrogates
from dbtorch.errors import DbtorchError
from dbtorch.storage import State

MAX_SETTINGS = 50
MAX_CHOICES = 100
# Whole numbers up to here survive the way into the cube and back.
_LARGEST_WHOLE = 10**12
_FORMS = "Give a range as a tuple, (0.0, 2.0), (1, 64) or (1e-5, 0.1, 'log'), or choices as a list."


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    whole: bool
    log: bool

    def _scaled(self, values: Any) -> Any:
        return np.log(values) if self.log else np.asarray(values, float)

    @property
    def _ends(self) -> np.ndarray:
        """Each whole number, the two ends too, gets the stretch that rounds to it."""
        return self._scaled([self.low - self.whole / 2, self.high + self.whole / 2])

    def _numbers(self, places: np.ndarray) -> np.ndarray:
        scaled = np.interp(places, [0, 1], self._ends)
        numbers = np.clip(np.exp(scaled) if self.log else scaled, self.low, self.high)
        return numbers.round() if self.whole else numbers

    def _places(self, numbers: Any) -> np.ndarray:
        return np.interp(self._scaled(numbers), self._ends, [0, 1])

    def snapped(self, places: np.ndarray) -> np.ndarray:
        """The nearest places [N] that stand for a value."""
        return self._places(self._numbers(places)) if self.whole else places

    def features(self, places: np.ndarray) -> np.ndarray:
        """[N] -> [N, F], in which distance means difference."""
        return places[:, None]

    def grid(self, count: int) -> np.ndarray:
        """Up to `count` places from end to end."""
        return self.snapped(np.linspace(0, 1, count))

    def value_at(self, place: float) -> Any:
        number = float(self._numbers(np.array(place)))
        if self.whole:
            return int(number)
        # People read these, so they get a few more digits than the range needs.
        size = number if self.log and self.high > 2 * self.low else self.high - self.low
        rounded = round(number, 4 - math.floor(math.log10(size)))
        return min(max(rounded, self.low), self.high)

    def place_of(self, value: Any) -> float | None:
        """None if it isn't one of this setting's values."""
        if not _is_number(value) or not self.low <= value <= self.high:
            return None
        return None if self.whole and value % 1 else float(self._places(value))

    def __str__(self) -> str:
        return f"a {'whole ' * self.whole}number from {self.low} to {self.high}"


@dataclass(frozen=True)
class Choice:
    choices: list[Any]

    def _indices(self, places: Any) -> np.ndarray:
        return np.minimum(np.multiply(places, len(self.choices)).astype(int), len(self.choices) - 1)

    def snapped(self, places: np.ndarray) -> np.ndarray:
        return (self._indices(places) + 0.5) / len(self.choices)

    def features(self, places: np.ndarray) -> np.ndarray:
        """Any two choices are as far apart as two random values of a range."""
        return np.eye(len(self.choices))[self._indices(places)] / math.sqrt(12)

    def grid(self, count: int) -> np.ndarray:
        """Every choice's place, whatever the `count`."""
        return (np.arange(len(self.choices)) + 0.5) / len(self.choices)

    def read(self, text: str) -> Any:
        """The choice that a table's cell spells, or else the cell."""
        spellings = {_spelling("" if one is None else str(one)): one for one in self.choices}
        exact = {str(one): one for one in self.choices}
        return exact.get(text, spellings.get(_spelling(text), text))

    def value_at(self, place: float) -> Any:
        return self.choices[self._indices(place)]

    def place_of(self, value: Any) -> float | None:
        if value not in self.choices:
            return None
        return (self.choices.index(value) + 0.5) / len(self.choices)

    def __str__(self) -> str:
        return f"one of {self.choices!r:.200}"


def _spelling(text: str) -> str:
    """One spelling for a value, since a spreadsheet may save True as TRUE, and 2 as 2.0."""
    return caseless(text).removesuffix(".0")


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and -1e300 < value < 1e300  # type: ignore[operator]


def _range(name: str, given: tuple[Any, ...]) -> Range:
    if len(given) < 2 or not all(map(_is_number, given[:2])) or given[2:] not in ((), ("log",)):
        raise DbtorchError(f"The setting {name!r} is {given!r:.80}. {_FORMS}")
    whole, log = all(isinstance(end, Integral) for end in given[:2]), len(given) == 3
    low, high = map(int if whole else float, given[:2])
    if low >= high or (log and low <= 0):
        order = "0 < low < high" if log else "low < high"
        raise DbtorchError(f"The range of {name!r} needs {order}, and is {low} to {high}.")
    if whole and max(-low, high) > _LARGEST_WHOLE:
        raise DbtorchError(f"The range of {name!r} is too wide for whole numbers. Use floats.")
    return Range(low, high, whole, log)


def _choice(name: str, given: list[Any]) -> Choice:
    choices = [
        replace_surrogates(one.item() if isinstance(one, np.generic) else one) for one in given
    ]
    if not all(isinstance(one, str | bool | None) or _is_number(one) for one in choices):
        raise DbtorchError(f"The choices of {name!r} must be texts, numbers, booleans or None.")
    is_distinct = len(choices) == len(set(choices)) == len(set(map(str, choices)))
    if not (is_distinct and 2 <= len(choices) <= MAX_CHOICES):
        raise DbtorchError(f"The setting {name!r} needs from 2 to {MAX_CHOICES} different choices.")
    return Choice(choices)


@dataclass(frozen=True)
class Space:
    """d settings. A point is their places, [d] from 0 to 1."""

    settings: dict[str, Range | Choice]

    @classmethod
    def given(cls, space: Any) -> Self:
        """From `Study.create`'s argument."""
        if not isinstance(space, Mapping) or not 1 <= len(space) <= MAX_SETTINGS:
            raise DbtorchError(f"`space` is a dict of 1 to {MAX_SETTINGS} settings. {_FORMS}")
        settings: dict[str, Range | Choice] = {}
        for name, values in space.items():
            if not isinstance(name, str) or not name.strip():
                raise DbtorchError(f"A setting's name must be a text, and is {name!r}.")
            if not isinstance(values, tuple | list):
                raise DbtorchError(f"The setting {name!r} is {values!r:.80}. {_FORMS}")
            settings[replace_surrogates(name)] = (
                _range(name, values) if isinstance(values, tuple) else _choice(name, values)
            )
        check_distinct(list(settings), lambda _: "The settings", "setting")
        return cls(settings)

    def state(self) -> State:
        return {name: dict(vars(setting)) for name, setting in self.settings.items()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(
            {
                name: Choice(**one) if "choices" in one else Range(**one)
                for name, one in state.items()
            }
        )

    def __len__(self) -> int:
        return len(self.settings)

    def snapped(self, points: np.ndarray) -> np.ndarray:
        """The nearest points [N, d] that stand for settings."""
        columns = zip(self.settings.values(), points.clip(0, 1).T, strict=True)
        return np.stack([setting.snapped(places) for setting, places in columns], 1)

    def features(self, points: np.ndarray) -> list[np.ndarray]:
        """[N, d] -> [N, F] for each setting."""
        columns = zip(self.settings.values(), points.T, strict=True)
        return [setting.features(places) for setting, places in columns]

    def values_at(self, point: np.ndarray) -> dict[str, Any]:
        places = zip(self.settings.items(), point.tolist(), strict=True)
        return {name: setting.value_at(place) for (name, setting), place in places}

    def points_of(self, candidates: Sequence[Any]) -> np.ndarray:
        """Dicts of settings -> [N, d]."""
        return np.array([self._point_of(values) for values in candidates]).reshape(-1, len(self))

    def _point_of(self, values: Any) -> list[float]:
        if not isinstance(values, Mapping) or values.keys() != self.settings.keys():
            raise DbtorchError(
                f"In this study, a candidate is a dict of {list(self.settings)}. "
                f"Got {values!r:.80}."
            )
        point = []
        for name, setting in self.settings.items():
            if (place := setting.place_of(values[name])) is None:
                raise DbtorchError(
                    f"In this study, {name!r} is {setting}. Got {values[name]!r:.60}."
                )
            point.append(place)
        return point
