"""A preference matrix from a file."""

import numpy as np

from dbtorch.core.names import places_of
from dbtorch.data.io.reading import Source
from dbtorch.data.matrix import Kind, read_matrix
from dbtorch.envs.fixed import FixedMatrix


def matrix_file(path: Source, kind: Kind = "auto", arms: list[str] | None = None) -> FixedMatrix:
    """Row against column, as probabilities, counts, skew-symmetric values or payoffs."""
    names, matrix = read_matrix(path, kind)
    chosen = places_of(arms or names, names, "The matrix")
    return FixedMatrix(matrix[np.ix_(chosen, chosen)], [names[arm] for arm in chosen])
