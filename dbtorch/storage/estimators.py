"""scikit-learn estimators as bytes, by skops, which unlike pickle builds only trusted types."""

import base64
import copy
import pkgutil
import zipfile
from collections.abc import Collection
from typing import Any

import numpy as np
import skops.io
from sklearn.base import clone

from dbtorch.errors import DbtorchError

_LIBRARIES = ("sklearn", "xgboost", "lightgbm")
_CONTAINERS = ("collections.OrderedDict", "collections.defaultdict", "functools.partial")
# The functions that scikit-learn's own regressors keep among their attributes.
_FUNCTIONS = ("sklearn.utils.validation.check_array",)


def _is_library_type(name: str) -> bool:
    if name.partition(".")[0] not in _LIBRARIES:
        return name in _CONTAINERS
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError):
        raise DbtorchError(
            f"Loading this needs {name}. Install the version it was saved with."
        ) from None
    # A library's modules also hold what they import from elsewhere.
    is_own_class = isinstance(found, type) and found.__module__.partition(".")[0] in _LIBRARIES
    return is_own_class or name in _FUNCTIONS


def _foreign_types(data: bytes) -> list[str]:
    names = skops.io.get_untrusted_types(data=data)
    return [name for name in names if not _is_library_type(name)]


def _dumped(estimator: Any) -> bytes:
    try:
        return skops.io.dumps(estimator, compression=zipfile.ZIP_DEFLATED, compresslevel=1)
    except (TypeError, skops.io.exceptions.UnsupportedTypeException) as error:
        raise DbtorchError(
            f"Can't save {type(estimator).__name__} without pickle: {error} Use a regressor "
            "that skops supports."
        ) from None


def _loaded(data: bytes, own_types: Collection[str] = ()) -> Any:
    if strangers := sorted(set(_foreign_types(data)) - set(own_types)):
        raise DbtorchError(
            f"The saved regressor needs {strangers}, and a file never imports code. Pass the "
            "regressor that it was trained with as `net=`."
        )
    return skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data))


def save_fitted(estimator: Any) -> np.ndarray:
    return np.frombuffer(_dumped(copy.copy(estimator)), np.uint8)


def load_fitted(saved: np.ndarray, like: Any) -> Any:
    """Beside the libraries' types, it may hold those of `like`, which the user has given."""
    return _loaded(saved.tobytes(), skops.io.get_untrusted_types(data=_dumped(like)))


def describe(estimator: Any) -> str | None:
    """The unfitted estimator as text. None if it holds the user's own code."""
    data = _dumped(clone(estimator))
    return None if _foreign_types(data) else base64.b64encode(data).decode()


def rebuild(description: str) -> Any:
    return _loaded(base64.b64decode(description))
