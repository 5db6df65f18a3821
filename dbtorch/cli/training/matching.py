"""Whether a stored run is the one that a command asks for, and what the command takes from it."""

import copy
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from dbtorch.cli.training.choices import defaults_of
from dbtorch.cli.training.run_config import RunConfig
from dbtorch.errors import DbtorchError
from dbtorch.oracles.training import LOCAL_OPTIONS
from dbtorch.storage import State
from dbtorch.storage.runs import StoredConfig, contents, digest

_COMMANDS = ("out", "resume", "overwrite")
# The keys that can't change a result.
_INCIDENTAL = {*_COMMANDS, "logger", "device", "progress", *(f"trainer.{k}" for k in LOCAL_OPTIONS)}


def affects_results(key: str) -> bool:
    return key not in _INCIDENTAL and key.partition(".")[0] not in _INCIDENTAL


def dotted(config: Mapping[str, Any]) -> State:
    """The top-level keys and the groups' options, by their dotted keys."""
    flat: State = {}
    for group, value in config.items():
        if isinstance(value, dict):
            flat |= {f"{group}.{option}": part for option, part in value.items()}
        else:
            flat[group] = value
    return flat


def with_values(config: State, values: Mapping[str, Any]) -> State:
    """A copy of `config`, with these values at their dotted keys."""
    config = copy.deepcopy(config)
    for key, value in values.items():
        group, option = key.split(".", 1)
        config[group][option] = value
    return config


def job_name(job: StoredConfig) -> str:
    """A name for a new job's folder: a label, and a hash that keeps it apart from other jobs'."""
    settings = {key: contents(value) for key, value in dotted(job.config).items()}
    settings = {key: value for key, value in settings.items() if affects_results(key)}
    names = (job.get(f"{group}.name") for group in ("env", "learner", "model", "schedule"))
    return "-".join([*filter(None, names), digest(settings | (job.files or {}))])


def _default(run: StoredConfig, key: str) -> Any:
    group, _, option = key.partition(".")
    if not option:
        return getattr(RunConfig, key, None)
    return defaults_of(group, run.get(f"{group}.name")).get(option)


def _unequal(stored: StoredConfig, job: StoredConfig) -> Iterator[str]:
    """The keys whose values differ. One that has been added since counts as at its default."""
    for group in job.config | stored.config:
        parts = [{group: run.config[group]} if group in run.config else {} for run in (stored, job)]
        if group in _INCIDENTAL or parts[0] == parts[1]:
            continue
        then, now = map(dotted, parts)
        for key in now | then:
            if key in _INCIDENTAL or key in (job.files or ()):
                continue
            old, new = (flat[key] if key in flat else _default(job, key) for flat in (then, now))
            if old != new and contents(old) != contents(new):
                yield key


def _was_asked(stored: StoredConfig, key: str, value: Any) -> bool:
    """Whether `value` is the name that the stored run was given for `key`, and so means its value.

    A folder's name doesn't: that means whatever the folder now holds.
    """
    held = stored.get(key)
    return stored.requested.get(key, held) == value and contents(held) == held


def _asked_alike(stored: StoredConfig, job: StoredConfig, key: str) -> bool:
    return _was_asked(stored, key, job.requested.get(key, job.get(key)))


def _has_default(run: StoredConfig, key: str) -> bool:
    group, _, option = key.partition(".")
    return bool(option) and option in defaults_of(group, run.get(f"{group}.name"))


def _is_inherited(stored: StoredConfig, job: StoredConfig, key: str, keep_defaults: bool) -> bool:
    """For a key that differs: whether both gave it one name, or both left it to its default."""
    left = key not in (*stored.given, *job.given, *job.requested) and _has_default(job, key)
    return _asked_alike(stored, job, key) or (keep_defaults and left)


def conflict(stored: StoredConfig, job: StoredConfig, keep_defaults: bool = False) -> str | None:
    """The first key that makes `job` another run, apart from the contents of files."""
    keys = _unequal(stored, job)
    return next((key for key in keys if not _is_inherited(stored, job, key, keep_defaults)), None)


def inherited(stored: StoredConfig, job: StoredConfig, keep_defaults: bool) -> State:
    """The values that `job` takes from `stored`: what its names came to, and its defaults."""
    return {
        key: stored.get(key)
        for key in _unequal(stored, job)
        if (key in job.requested or _has_default(job, key))
        and _is_inherited(stored, job, key, keep_defaults)
    }


def pins_from(others: Iterable[StoredConfig], job: StoredConfig) -> State:
    """What the names that `job` resolved came to for other jobs, where that is something else."""
    pins: State = {}
    for other in others:
        for key in job.requested.keys() & other.requested.keys():
            if _asked_alike(other, job, key):
                pins.setdefault(key, other.get(key))
    return {key: value for key, value in pins.items() if value != job.get(key)}


def has_earlier_defaults(run: StoredConfig) -> bool:
    return any(
        _has_default(run, key) and value != _default(run, key)
        for key, value in dotted(run.config).items()
        if affects_results(key) and key not in (*run.given, *run.requested)
    )


def contradiction(folder: Path | str, key: str, stored: Any, wanted: Any) -> DbtorchError:
    if contents(stored) != stored and contents(wanted) != wanted:
        return DbtorchError(
            f"{folder} holds a run whose text model has changed: {key} was {stored}. Restore "
            "that folder, or choose another out=."
        )
    return DbtorchError(
        f"{folder} holds a run with {key}={stored}, not {wanted}. Resume it with that value, "
        "or choose another out=."
    )


def resumed(keys: State, given: Collection[str], stored: StoredConfig) -> State:
    """The stored config, with the keys that the user set now. `conflict` then judges those."""
    merged = dict(keys)
    for group, value in stored.config.items():
        if not isinstance(value, dict):
            if group not in (*_COMMANDS, *given):
                merged[group] = value
            continue
        chosen, name = keys.get(group, {}), value.get("name")
        if f"{group}.name" in given and chosen.get("name") != name:
            if affects_results(group):
                raise contradiction(keys["out"], group, name, chosen.get("name"))
            continue
        own = {
            option: part
            for option, part in chosen.items()
            if (key := f"{group}.{option}") in given and not _was_asked(stored, key, part)
        }
        # The launcher that started a run may not be the one that resumes it.
        value = {option: part for option, part in value.items() if option != "num_nodes"}
        merged[group] = _merged(copy.deepcopy(defaults_of(group, name)) | value, own)
    return merged


def _merged(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {key: _merged(under.get(key), value) for key, value in over.items()}
