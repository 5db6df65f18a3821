"""The jobs in a sweep's `out`, found by their stored configs."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from dbtorch import storage
from dbtorch.cli.training.folder import RunFolder
from dbtorch.cli.training.matching import conflict, job_name, pins_from, with_values
from dbtorch.errors import DbtorchError
from dbtorch.storage import State
from dbtorch.storage.runs import CONFIG_FILE, FORMAT, StoredConfig

# A cache of the parsed configs. Without it each job, perhaps a process of its own, would parse all.
_INDEX = f".jobs-{FORMAT}.json"
_JOB_NAME = re.compile(r".+-[0-9a-f]{10}")


class SweepFolder:
    """`subdir` is the job's folder, if the user names it.

    With `overwrite`, a job replaces only a folder that a sweep named, and takes today's defaults.
    """

    def __init__(self, out: Path, subdir: str | None, overwrite: bool) -> None:
        self.out, self.subdir, self.overwrite = out, subdir, overwrite

    def pins(self, job: StoredConfig) -> State:
        """What the names that `job` resolved, such as `auto`, came to for the jobs before it."""
        if not (job.requested and self.out.is_dir()):
            return {}
        with self._lock():
            return pins_from(self._jobs().values(), job)

    def find(self, job: StoredConfig) -> RunFolder | None:
        """The folder where `job` has begun, if any."""
        if (own := RunFolder(self.out / (self.subdir or job_name(job)))).has_config():
            return own
        if self.subdir or not self.out.is_dir():
            return None
        with self._lock():
            return self._among(self._jobs(), job)

    def add(self, job: StoredConfig) -> RunFolder:
        """Begin a folder for `job`, where its names mean what they do for the other jobs."""
        RunFolder(self.out).create()
        with self._lock():
            jobs = self._jobs()
            if not self.subdir and (found := self._among(jobs, job)):
                return found  # another sweep has just begun it
            # Another job may have resolved a name since `pins` was asked.
            config = with_values(job.config, pins_from(jobs.values(), job))
            job = replace(job, config=config).with_instance()
            folder = RunFolder(self.out / (self.subdir or job_name(job)))
            folder.begin(job)
            return folder

    def _lock(self) -> FileLock:
        return FileLock(self.out / ".jobs.lock")

    def _among(self, jobs: dict[str, StoredConfig], job: StoredConfig) -> RunFolder | None:
        job = StoredConfig(**json.loads(json.dumps(vars(job))))  # with the types that the index has
        for keep_defaults in (False,) if self.overwrite else (False, True):
            for name, stored in jobs.items():
                if self.overwrite and not _JOB_NAME.fullmatch(name):
                    continue
                if not conflict(stored, job, keep_defaults) and stored.read_same_files(job):
                    return RunFolder(self.out / name)
        return None

    def _jobs(self) -> dict[str, StoredConfig]:
        """The readable configs, by folder. Only a file that has changed is parsed again."""
        cached, entries = {}, {}
        with suppress(OSError, ValueError):
            cached = json.loads((self.out / _INDEX).read_bytes())
        depth = len(Path(self.subdir).parts) if self.subdir else 1
        for file in sorted(self.out.glob("*/" * depth + CONFIG_FILE)):
            name = file.parent.relative_to(self.out).as_posix()
            with suppress(OSError, DbtorchError):
                status = file.stat()
                stamp = [status.st_ino, status.st_size, status.st_mtime_ns]
                if name in cached and cached[name][0] == stamp:
                    entries[name] = cached[name]
                else:
                    fields = json.dumps(vars(StoredConfig.read(file.parent)), default=str)
                    entries[name] = [stamp, json.loads(fields)]
        if entries != cached:
            storage.write_text(self.out / _INDEX, json.dumps(entries))
        return {name: StoredConfig(**fields) for name, (_, fields) in entries.items()}
