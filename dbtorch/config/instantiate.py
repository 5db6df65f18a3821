"""Building an object from its config: as in Hydra, a mapping of `_target_` and arguments."""

import functools
import inspect
import pkgutil
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from dbtorch.errors import DbtorchError

# A stored file may name torch's layers, optimizers and schedulers, and nothing else.
_HARMLESS = re.compile(r"torch\.(nn|optim|optim\.lr_scheduler)\.[A-Z][A-Za-z0-9]*")


def import_target(target: str, key: str) -> Any:
    """The user's own class or function, named by a dotted path under config key `key`."""
    try:
        return pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise DbtorchError(
            f"Can't import {key}={target}: {error}. Give it as module.Name, with the module "
            "installed or in the working folder."
        ) from None


def as_config(choice: Any) -> Mapping[str, Any]:
    """A mapping as it is. A class, function or dotted path becomes a config with no arguments."""
    return choice if isinstance(choice, Mapping) else {"_target_": choice}


def target_of(config: Mapping[str, Any], key: str) -> Callable[..., Any]:
    """The class or function that `config` calls. Errors name the config key `key`."""
    if (target := config.get("_target_")) is None:
        raise DbtorchError(f"{key} needs your class: add {key}._target_=my_pkg.Name.")
    if not callable(target) and not callable(
        target := import_target(str(target), f"{key}._target_")
    ):
        raise DbtorchError(f"{key}._target_={config['_target_']} isn't a class or a function.")
    return target


def parameters_of(target: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """The parameters by name. Empty for a compiled callable, which has no signature."""
    try:
        return inspect.signature(target).parameters
    except ValueError:
        return {}


def prepare(config: Mapping[str, Any], key: str) -> functools.partial[Any]:
    """The target with its arguments bound. Nested configs are built unless `_recursive_` is off."""
    target = target_of(config, key)
    special = ("_target_", "_partial_", "_recursive_", "_convert_")
    arguments = {name: value for name, value in config.items() if name not in special}
    if config.get("_recursive_", True):
        arguments = _built(arguments, key)
    return functools.partial(target, *arguments.pop("_args_", ()), **arguments)


def instantiate(config: Mapping[str, Any], key: str, /, *args: Any, **given: Any) -> Any:
    """Call the config's target with its own arguments, and with `args` and `given` as well."""
    call = prepare(config, key)
    arguments = call.keywords | given
    try:
        inspect.signature(call.func).bind(*call.args, *args, **arguments)
    except TypeError as error:
        raise DbtorchError(
            f"Can't call {key}._target_ with ({', '.join(arguments)}): {error}."
        ) from None
    except ValueError:
        pass  # a compiled callable has no signature to check
    return call(*args, **given)


def _built(value: Any, key: str) -> Any:
    if isinstance(value, dict) and "_target_" in value:
        return prepare(value, key) if value.get("_partial_") else instantiate(value, key)
    if isinstance(value, dict):
        return {name: _built(part, f"{key}.{name}") for name, part in value.items()}
    return [_built(part, key) for part in value] if isinstance(value, list) else value


def _leaves(value: Any, name: Any = None) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, Mapping):
        for inner, part in value.items():
            yield from _leaves(part, inner)
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _leaves(part)
    else:
        yield name, value


def is_storable(value: Any) -> bool:
    """Whether `value` may go in a stored file: plain data, with only harmless `_target_`s."""
    return all(
        _HARMLESS.fullmatch(str(leaf))
        if name == "_target_"
        else isinstance(leaf, str | int | float | np.ndarray | np.generic | None)
        for name, leaf in _leaves(value)
    )
