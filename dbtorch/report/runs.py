"""Finding the folders that `dbtorch train` wrote, and reading them."""

import csv
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import yaml
from pydantic import BaseModel, Field

from dbtorch.config.options import flattened
from dbtorch.errors import DbtorchError, warn

FORMAT = 1
LEARNER_GROUPS = ("learner", "model", "schedule", "trainer", "solver")

# Part of a config, flattened: {"model.name": "mlp", "model.width": 64}.
FlatConfig = dict[str, str | float | bool | None]


class Summary(BaseModel):
    """What a report needs of `summary.json`."""

    rounds: int = Field(ge=1)
    seeds: list[int] = Field(min_length=1)
    regret_is_upper_bound: bool
    oracle_fits: float
    loop_seconds: float
    instance: str


@dataclass(frozen=True)
class Curves:
    """Cumulative regret for S seeds at R rounds: `rounds` is [R], and the others are [S, R]."""

    rounds: np.ndarray
    regret: np.ndarray
    uniform: np.ndarray


@dataclass(frozen=True)
class Run:
    """One finished folder. The rows of `curves` follow the seeds, in rising order."""

    folder: Path
    env: FlatConfig
    learner: FlatConfig
    summary: Summary
    curves: Curves


def find_runs(folders: Sequence[Path]) -> list[Run]:
    """The finished runs at any depth under `folders`. The others are left out with a warning."""
    for folder in folders:
        if not folder.is_dir():
            raise DbtorchError(f"{folder} is not a folder. Give the `out` of a run or a sweep.")
    runs = []
    for folder in _run_folders(folders):
        try:
            runs.append(read_run(folder))
        except DbtorchError as error:
            warn(f"Left out a run. {error}")
    if not runs:
        raise DbtorchError(
            f"There is no finished run under {', '.join(map(str, folders))}. "
            "Give the `out` of a run or a sweep of `dbtorch train`."
        )
    return runs


def read_run(folder: Path) -> Run:
    if not (folder / "summary.json").exists():
        raise DbtorchError(f"{folder} is unfinished. Run its command again to finish it.")
    summary = read_summary(folder)
    seeds, curves = read_curves(folder)
    if seeds != sorted(summary.seeds) or curves.rounds[-1] != summary.rounds:
        raise _damaged(folder / "regret.csv")
    return Run(folder, *read_config(folder), summary, curves)


def read_summary(folder: Path) -> Summary:
    with _reading(folder / "summary.json") as file:
        fields = json.load(file)
        if (version := fields["format"]) > FORMAT:
            raise DbtorchError(
                f"{folder} has format {version}, and this dbtorch reads up to {FORMAT}. Upgrade it."
            )
        return Summary.model_validate(fields)


def read_config(folder: Path) -> tuple[FlatConfig, FlatConfig]:
    """The environment's keys, and the learner's. The rest of a config doesn't affect regret."""
    with _reading(folder / "config.yaml") as file:
        config = yaml.safe_load(file)
        return _flat_groups(config, ["env"]), _flat_groups(config, LEARNER_GROUPS)


def read_curves(folder: Path) -> tuple[list[int], Curves]:
    """The seeds in rising order, and their curves."""
    by_seed: dict[int, list[tuple[str, ...]]] = {}
    with _reading(path := folder / "regret.csv") as file:
        for row in csv.DictReader(file):
            record = row["round"], row["regret"], row["uniform_regret"]
            by_seed.setdefault(int(row["seed"]), []).append(record)
        seeds = sorted(by_seed)
        table = np.array([by_seed[seed] for seed in seeds], dtype=float)
        rounds, regret, uniform = table.transpose(2, 0, 1)
    if not np.isfinite(table).all() or np.any(rounds != rounds[0]):
        raise _damaged(path)
    return seeds, Curves(rounds[0].astype(int), regret, uniform)


def _run_folders(roots: Sequence[Path]) -> Iterator[Path]:
    """The folders that look like a run's. Each comes once, even if roots overlap or links loop."""
    seen: set[Path] = set()
    for root in roots:
        for name, children, files in os.walk(root, followlinks=True):
            if (real := Path(name).resolve()) in seen:
                children.clear()
                continue
            seen.add(real)
            # wandb and Hydra keep a config.yaml of their own.
            children[:] = sorted(set(children) - {"wandb", ".hydra"})
            if "config.yaml" in files or "regret.csv" in files:
                yield Path(name)


@contextmanager
def _reading(path: Path) -> Iterator[TextIO]:
    """An open file. Whatever fails while it is read becomes an error that names it."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except DbtorchError:
        raise
    except OSError as error:
        raise DbtorchError(f"Can't read {path}: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError, csv.Error, yaml.YAMLError):
        raise _damaged(path) from None


def _damaged(path: Path) -> DbtorchError:
    return DbtorchError(f"{path} is damaged. Run its command again with overwrite=true.")


def _flat_groups(config: dict[str, Any], groups: Sequence[str]) -> FlatConfig:
    """These groups of a config. The first must be there, and the rest may be."""
    flat = {f"{groups[0]}.name": config[groups[0]]["name"]}
    flat |= flattened({group: config[group] for group in groups if config.get(group) is not None})
    return {key: _hashable(value) for key, value in flat.items()}


def _hashable(value: Any) -> str | float | bool | None:
    """A number or a text as it is, and a list as its YAML text."""
    if isinstance(value, str | int | float | None):
        return value
    return yaml.safe_dump(value, default_flow_style=True, allow_unicode=True).strip()
