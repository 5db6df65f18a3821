"""A run's folder. `config.yaml` is written first, and `summary.json` marks it finished."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from dbtorch import storage
from dbtorch.cli.training.run_config import result_keys
from dbtorch.config.options import flattened
from dbtorch.errors import DbtorchError
from dbtorch.policy import POLICY_FILE

SUMMARY_FORMAT = 1
# The summary goes first when a run is cleared, so that a half-cleared one never looks finished.
_FILES = ("summary.json", "regret.csv", "regret.png", POLICY_FILE, "config.yaml")
_CLEARED_BY = ".cleared-by"


class RunFolder:
    """`instance` is the hash of the run's environment. Stored results must have the same."""

    def __init__(self, path: Path, instance: str) -> None:
        self.path = path
        self.instance = instance
        self.checkpoints = path / "checkpoints"

    @contextmanager
    def claimed(
        self, config: Mapping[str, Any], resume: bool, overwrite: bool, wait: bool
    ) -> Iterator[None]:
        """Lock the folder, and begin, resume or replace the run in it.

        An earlier run is refused unless `resume` or `overwrite` says what to do with it. If another
        process has the lock, `wait` waits for it instead of refusing.
        """
        if self.path.is_file():
            raise DbtorchError(f"out={self.path} is a file. Give a folder.")
        self._refuse_foreign_files()
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(blocking=wait)
        except Timeout:
            raise DbtorchError(
                f"Another run is writing to {self.path}. Choose another out=."
            ) from None
        with lock:
            if overwrite and not (resume := self._cleared_before_requeue()):
                self._clear()
            if any((self.path / name).exists() for name in _FILES):
                self._check_resumable(config, resume)
            else:
                text = yaml.safe_dump(dict(config), sort_keys=False, allow_unicode=True)
                storage.write_text(self.path / "config.yaml", text)
            yield

    def began_with(self, config: Mapping[str, Any]) -> bool:
        """Whether the folder holds a run that `config` could resume."""
        try:
            self._check_resumable(config, resume=True)
        except DbtorchError:
            return False
        return True

    def _refuse_foreign_files(self) -> None:
        """Refuse a folder where a file has the name of a run's file, but is the user's own."""
        present = [name for name in _FILES if (self.path / name).exists()]
        if (
            not present
            or {"regret.csv", POLICY_FILE} <= set(present)
            or any(self.checkpoints.glob("seed-*.npz"))
        ):
            return
        with suppress(DbtorchError):
            if {"env", "learner", "seeds", "overwrite"} <= self._read("config.yaml").keys():
                return
        if foreign := [name for name in present if name != POLICY_FILE]:
            raise DbtorchError(
                f"{self.path / foreign[0]} isn't part of a run, and was left alone. Choose "
                "another out=."
            )

    def _cleared_before_requeue(self) -> bool:
        """Whether Slurm has started this job again, after its `overwrite` was carried out."""
        marker, job = self.path / _CLEARED_BY, os.environ.get("SLURM_JOB_ID")
        restarts = int(os.environ.get("SLURM_RESTART_COUNT", 0))
        return marker.is_file() and marker.read_text() in [f"{job} {n}" for n in range(restarts)]

    def _clear(self) -> None:
        for name in _FILES:
            (self.path / name).unlink(missing_ok=True)
        self._drop_checkpoints()
        if job := os.environ.get("SLURM_JOB_ID"):
            restarts = os.environ.get("SLURM_RESTART_COUNT", 0)
            storage.write_text(self.path / _CLEARED_BY, f"{job} {restarts}")

    def _check_resumable(self, config: Mapping[str, Any], resume: bool) -> None:
        if not resume:
            raise DbtorchError(
                f"{self.path} already holds a run. Choose another out=, or add resume=true to go "
                "on with it, or overwrite=true to replace it."
            )
        stored = flattened(result_keys(self._read("config.yaml")))
        wanted = flattened(result_keys(config))
        for key in wanted | stored:
            # A missing key counts as null, which is the default of any key added since.
            if stored.get(key) != wanted.get(key) and key not in ("env.path", "env.join"):
                raise DbtorchError(
                    f"{self.path} holds a run with {key}={stored.get(key)}, not {wanted.get(key)}. "
                    "Resume it with the same keys, or choose another out=."
                )

    def _read(self, name: str) -> dict[str, Any]:
        try:
            text = (self.path / name).read_text("utf-8")
            return dict(json.loads(text) if name.endswith(".json") else yaml.safe_load(text))
        except (OSError, ValueError, TypeError, yaml.YAMLError):
            raise DbtorchError(
                f"{self.path / name} is missing or damaged. Add overwrite=true to run afresh."
            ) from None

    def _same_instance(self, stored: dict[str, Any]) -> dict[str, Any]:
        if stored.get("instance") != self.instance:
            raise DbtorchError(
                f"{self.path} holds a run on other data: the environment's files have changed. "
                "Restore them, or choose another out=."
            )
        return stored

    def summary(self) -> dict[str, Any] | None:
        finished = (self.path / "summary.json").exists()
        return self._same_instance(self._read("summary.json")) if finished else None

    def checkpoint(self, seed: int) -> storage.State:
        """A seed's `simulation` in progress or its `record` once done. Empty if it never began."""
        path = self.checkpoints / f"seed-{seed}.npz"
        return self._same_instance(storage.load(path)) if path.exists() else {}

    def any_checkpoint(self) -> storage.State:
        path = next(self.checkpoints.glob("seed-*.npz"), None)
        return storage.load(path) if path else {}

    def save_checkpoint(self, seed: int, **state: Any) -> None:
        self.checkpoints.mkdir(exist_ok=True)
        storage.save(self.checkpoints / f"seed-{seed}.npz", state | {"instance": self.instance})

    def finish(self, curves_csv: str, summary: dict[str, Any]) -> None:
        from dbtorch.report.figures import save_run_figure

        storage.write_text(self.path / "regret.csv", curves_csv)
        save_run_figure(self.path, upper_bound=summary["regret_is_upper_bound"])
        whole = {"format": SUMMARY_FORMAT, **summary, "instance": self.instance}
        storage.write_text(self.path / "summary.json", json.dumps(whole, indent=2) + "\n")
        self._drop_checkpoints()

    def _drop_checkpoints(self) -> None:
        for pattern in ("seed-*.npz", ".seed-*.partial"):
            for file in self.checkpoints.glob(pattern):
                file.unlink()
        if self.checkpoints.is_dir() and not any(self.checkpoints.iterdir()):
            self.checkpoints.rmdir()
