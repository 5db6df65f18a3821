"""Which answers a policy has learned, in a form that holds none of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

# With these, at most one other answer in 400 is mistaken for a learned one.
_BITS_EACH, _HASHES, _LEAST_BITS = 16, 4, 2**13
_BY_CHANCE = 0.01


@dataclass(frozen=True)
class Provenance:
    """A Bloom filter of the votes' ids. It misses none of them, in whatever study or order."""

    answers: int
    bits: np.ndarray  # packed

    @classmethod
    def of(cls, keys: Iterable[int]) -> Self:
        """From each learned answer's 64-bit key."""
        keys = np.fromiter(keys, np.int64)
        bits = np.zeros(max(_LEAST_BITS, 1 << (_BITS_EACH * len(keys)).bit_length()), bool)
        bits[_places(keys, len(bits))] = True
        return cls(len(keys), np.packbits(bits))

    def holds(self, keys: np.ndarray) -> np.ndarray:
        """[N] -> [N] bool."""
        bits = np.unpackbits(self.bits)
        return bits[_places(keys, len(bits))].all(0)

    def learned(self, keys: np.ndarray) -> np.ndarray:
        """`holds` for a whole study's answers, in order, less those that are plainly mistakes."""
        held = self.holds(keys)
        if held[: self.answers].all():
            held[self.answers :] = False
        elif held.sum() < min(_BY_CHANCE * len(keys), self.answers / 2):
            held[:] = False
        return held


def _places(keys: np.ndarray, size: int) -> np.ndarray:
    """[N] -> [_HASHES, N], by double hashing. Files depend on it, so it must never change."""
    return ((keys & 0xFFFFFFFF) + np.arange(_HASHES)[:, None] * (keys >> 32 | 1)) % size
