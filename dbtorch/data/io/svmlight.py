"""SVMlight's format, in which data for learning to rank comes: `2 qid:1 1:0.9 2:3 # a note`."""

import io
import re

import numpy as np
import pandas as pd
import scipy

from dbtorch.data.limits import check_limit
from dbtorch.errors import DbtorchError

_LINES = 2000
_FIRST_LINE = re.compile(
    r"(?:\s*+#[^\r\n]*+)*+\s*+[-+.\de]++(?:[ \t]++(?:qid|\d++):[-+.\de]++)++[ \t]*+(?:[#\r\n]|$)",
    re.IGNORECASE,
)


def is_svmlight(text: str) -> bool:
    return bool(_FIRST_LINE.match(text))


def read_svmlight(text: str, source: str) -> pd.DataFrame:
    """The columns `label`, `qid` if the file has it, and each feature under its number."""
    from sklearn.datasets import load_svmlight_files  # it takes a second to import

    # The library's time grows with the square of the lines in one file.
    lines = text.encode().splitlines()
    files = [io.BytesIO(b"\n".join(lines[at : at + _LINES])) for at in range(0, len(lines), _LINES)]
    try:
        parts = load_svmlight_files(files, zero_based=True, query_id=True)
    except (ValueError, OverflowError) as error:
        raise DbtorchError(
            f"{source} starts in SVMlight's format, but a line isn't in it ({error}). Write each "
            "as `2 qid:1 1:0.9 2:3`, with the features' numbers rising."
        ) from None
    features = scipy.sparse.vstack(parts[::3], "csr")
    labels, questions = np.concatenate(parts[1::3]), np.concatenate(parts[2::3])
    if len(questions) not in (0, len(labels)):
        raise DbtorchError(f"{source}: only some lines have a qid. Give each one.")
    used, places = np.unique(features.indices, return_inverse=True)
    check_limit(source, 8 * len(labels) * len(used), "bytes when unpacked", "Use fewer features.")
    values = np.zeros((len(labels), len(used)))
    values[np.repeat(np.arange(len(labels)), np.diff(features.indptr)), places] = features.data
    frame = pd.DataFrame(values, columns=used.astype(str), copy=False)
    if len(questions):
        frame.insert(0, "qid", questions)
    frame.insert(0, "label", labels)
    return frame
