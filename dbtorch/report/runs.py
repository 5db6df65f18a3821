"""Finding the folders that `dbtorch train` wrote, and reading them."""

import csv
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import yaml
from pydantic import BaseModel, Field

from dbtorch.config.options import flattened
from dbtorch.errors import DbtorchError, warn
from dbtorch.storage.runs import StoredConfig, digest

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
    stored: StoredConfig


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
    return _comparable(runs)


def read_run(folder: Path) -> Run:
    if not (folder / "summary.json").exists():
        raise DbtorchError(f"{folder} is unfinished. Run its command again to finish it.")
    summary = read_summary(folder)
    seeds, curves = read_curves(folder)
    if seeds != sorted(summary.seeds) or curves.rounds[-1] != summary.rounds:
        raise _damaged(folder / "regret.csv")
    stored = StoredConfig.read(folder)
    return Run(folder, *_flat_config(stored), summary, curves, stored)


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
    return _flat_config(StoredConfig.read(folder))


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


def _comparable(runs: list[Run]) -> list[Run]:
    """The runs, with equal settings written alike, whichever release wrote them."""
    rate = "trainer.learning_rate"
    # Where some runs of a model set a rate, the others' is shown too, if a config tells it.
    varied = {run.learner.get("model.name") for run in runs if rate in run.learner}
    rates = {
        run.learner.get("model.name"): {rate: run.stored.requested[rate]}
        for run in runs
        if rate in run.stored.requested and run.learner.get("model.name") in varied
    }
    envs = _without_new_nulls([run.env for run in runs])
    learners = _without_new_nulls([run.learner for run in runs])
    files = {json.dumps(run.stored.files): run.stored for run in runs if run.stored.files}
    return [
        replace(
            run,
            env=env,
            learner=rates.get(learner.get("model.name"), {}) | learner,
            summary=run.summary.model_copy(update={"instance": _instance(run, files.values())}),
        )
        for run, env, learner in zip(runs, envs, learners, strict=True)
    ]


def _without_new_nulls(configs: list[FlatConfig]) -> list[FlatConfig]:
    """Drop a null if a config with the same choice lacks its key, and so predates the option."""

    def choice(config: FlatConfig, key: str) -> tuple[str, object]:
        return (group := key.partition(".")[0]), config.get(f"{group}.name")

    shared: dict[object, set[str]] = {}
    for config in configs:
        for made in {choice(config, key) for key in config}:
            shared[made] = shared.get(made, set(config)) & config.keys()
    return [
        {k: v for k, v in config.items() if v is not None or k in shared[choice(config, k)]}
        for config in configs
    ]


def _instance(run: Run, others: Iterable[StoredConfig]) -> str:
    """The run's instance by today's hash. Files that are unknown may be those of `others`."""
    stored = run.stored
    if stored.files is not None:
        return str(stored.with_instance().instance)
    for other in (replace(stored, files={}), *others):
        env_files = {k: v for k, v in (other.files or {}).items() if k.startswith("env.")}
        if stored.read_same_files(replace(other, files=env_files)):
            return str(replace(stored, files=env_files).with_instance().instance)
    if "env.text" in stored.requested:
        return digest([run.summary.instance, stored.get("env.text")])
    return run.summary.instance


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
    except (ValueError, LookupError, TypeError, csv.Error):
        raise _damaged(path) from None


def _damaged(path: Path) -> DbtorchError:
    return DbtorchError(f"{path} is damaged. Run its command again with overwrite=true.")


def _flat_config(stored: StoredConfig) -> tuple[FlatConfig, FlatConfig]:
    learner = _flat_groups(stored.config, LEARNER_GROUPS)
    # A `trainer` option that nobody set would say nothing in a label.
    unset = [key for key, value in learner.items() if value is None and key.startswith("trainer.")]
    return _flat_groups(stored.config, ["env"]), {k: learner[k] for k in learner if k not in unset}


def _flat_groups(config: dict[str, Any], groups: Sequence[str]) -> FlatConfig:
    flat = flattened({group: config[group] for group in groups if config.get(group) is not None})
    return {key: _hashable(value) for key, value in flat.items()}


def _hashable(value: Any) -> str | float | bool | None:
    """A number or a text as it is, and a list as its YAML text."""
    if isinstance(value, str | int | float | None):
        return value
    return yaml.safe_dump(value, default_flow_style=True, allow_unicode=True).strip()
