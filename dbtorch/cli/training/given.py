"""Which keys the user set: on the command line, in a preset, or in a config file of their own."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml

from dbtorch.cli.training.choices import CHOICES, CONF, defaults_of
from dbtorch.cli.training.matching import dotted
from dbtorch.storage import State


def given_keys(keys: State, typed: Iterable[str], hydra: Any) -> set[str]:
    """The dotted keys of the composed `keys` that were set, even if to their defaults.

    `typed` are the command line's. Choosing a group's file sets its `name`. Hydra doesn't tell
    where a value came from, so the files that it chose are read again.
    """
    folders = [Path(one.path) for one in hydra.runtime.config_sources if one.schema == "file"]
    given = {key.lstrip("~").partition("@")[0] for key in typed}
    given.update(_set_by(hydra.job.config_name, "", folders))
    for group, choice in hydra.runtime.choices.items():
        group, _, package = group.partition("@")
        given.update(_set_by(f"{group}/{choice}", package or group, folders))
    given.update(_changed(keys))
    return {f"{key}.name" if key in CHOICES else ".".join(key.split(".")[:2]) for key in given}


def _set_by(name: str, package: str, folders: list[Path]) -> Iterator[str]:
    """The keys and groups that a file sets, with the files that it includes."""
    name = f"{name.removesuffix('.yaml')}.yaml"
    file = next((folder / name for folder in folders if (folder / name).is_file()), None)
    if file is None or file == CONF / "config.yaml" or file.parent in map(CONF.joinpath, CHOICES):
        return
    text = file.read_text("utf-8")
    if header := re.search(r"^#\s*@package\s+(\S+)", text, re.MULTILINE):
        package = header[1].removeprefix("_global_").lstrip(".")
    content = yaml.safe_load(text) or {}
    for entry in content.pop("defaults", ()):
        if isinstance(entry, dict):
            yield from (key.split()[-1].lstrip("/") for key in entry)
        elif entry != "_self_":
            included = Path("/", name).parent / entry.partition("@")[0]
            yield from _set_by(included.as_posix().lstrip("/"), package, folders)
    yield from dotted({package: content} if package else content)


def _changed(keys: State) -> Iterator[str]:
    """The keys that aren't at their defaults, wherever they were set."""
    root = yaml.safe_load((CONF / "config.yaml").read_text("utf-8"))
    flat = dotted(keys)
    chosen = [entry for entry in root["defaults"] if isinstance(entry, dict)]
    for group, choice in (item for entry in chosen for item in entry.items()):
        root[group] = {"name": choice, **defaults_of(group, str(flat.get(f"{group}.name")))}
    defaults = dotted(root)
    return (key for key, value in flat.items() if value != defaults.get(key))
