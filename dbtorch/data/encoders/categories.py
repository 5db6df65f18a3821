"""One-hot codes for categories, in a table or in a study."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd


def commonest(counts: pd.Series, most: int) -> list[Any]:
    """The values that get a code, in sorted order, from the number of rows for each."""
    return sorted(counts.nlargest(most).index.tolist())


def one_hot(values: Sequence[Any] | np.ndarray, known: Sequence[Any]) -> np.ndarray:
    """[B, len(known)] bool. A value that isn't `known` is all zeros."""
    return pd.Index(known).get_indexer(pd.Index(values))[:, None] == np.arange(len(known))
