"""Where a job's log goes: wandb, a table, or TensorBoard."""

import netrc
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from dbtorch.config.options import flattened
from dbtorch.errors import warn

_WANDB_DEFAULTS = {
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_SILENT": "true",
    "WANDB_CONSOLE": "off",
    "WANDB_INIT_TIMEOUT": "30",
}
_ROWS_BETWEEN_SAVES = 100


class Sink(ABC):
    """One job's log. `log` is called many times, then `summarise`, and last `close`."""

    @abstractmethod
    def __init__(self, config: Mapping[str, Any], folder: Path, group: str | None) -> None: ...

    @abstractmethod
    def log(self, row: dict[str, float], axis: str) -> None:
        """Log the row's values against `row[axis]`, such as the round."""

    @abstractmethod
    def summarise(self, summary: Mapping[str, Any], figure: Path) -> None: ...

    @abstractmethod
    def close(self, failed: bool) -> None: ...


def wandb_mode() -> str:
    """wandb's own choice, from its variables and settings files. With no login, never online."""
    import wandb

    settings = wandb.setup().settings
    # `wandb.login(prompt=False)` would connect, so this looks where its documentation says it does.
    if settings.mode not in ("online", "shared") or settings.api_key:
        return settings.mode
    hosts = [urlsplit(settings.base_url).netloc]
    if settings.base_url == wandb.Settings().base_url:
        hosts.append("api.wandb.ai")  # a login for this name holds for the default host too
    return settings.mode if settings.identity_token_file or _in_netrc(hosts) else "offline"


def _in_netrc(hosts: list[str]) -> bool:
    for name in [os.environ["NETRC"]] if os.environ.get("NETRC") else ["~/.netrc", "~/_netrc"]:
        with suppress(OSError, netrc.NetrcParseError):
            return any(map(netrc.netrc(Path(name).expanduser()).authenticators, hosts))
    return False


def _run_options(config: Mapping[str, Any], folder: Path, group: str | None) -> dict[str, Any]:
    """Arguments for `wandb.init`: by the `logger` keys, else by wandb's settings, else ours."""
    import wandb

    logger, settings = config["logger"], wandb.setup().settings
    names = [config[key]["name"] for key in ("env", "learner", "model") if key in config]
    tags = logger["tags"] or filter(None, settings.run_tags or ())
    options = {
        "project": logger["project"] or settings.project or "dbtorch",
        "entity": logger["entity"],
        "group": logger["group"] or settings.run_group or group,
        "tags": list(dict.fromkeys([*tags, *names])),
        "name": settings.run_name or folder.resolve().name,
        "dir": os.environ.get("WANDB_DIR") or folder.resolve(),
        "config": dict(config),
    }
    if settings.run_id and group is not None:
        # With one id, the jobs of a multirun would all log to one run.
        options["id"] = f"{settings.run_id}-{folder.resolve().name}"
    if settings.sweep_id:
        for key in ("project", "entity"):
            if logger[key] not in (None, getattr(settings, key)):
                warn(f"logger.{key} has no effect, because a wandb sweep chooses its runs' {key}.")
            del options[key]
        # The sweep's own `model: mlp` would replace a whole group, but stands beside `model.width`.
        options["config"] = flattened(config)
    return options


class Wandb(Sink):
    """Online where the user is logged in, else offline, and never with a prompt."""

    def __init__(self, config: Mapping[str, Any], folder: Path, group: str | None) -> None:
        for name, value in _WANDB_DEFAULTS.items():
            os.environ.setdefault(name, value)
        import wandb

        options = _run_options(config, folder, group)
        # The machine monitor can query a cloud's metadata address.
        unmonitored = wandb.Settings(x_disable_stats=True, x_disable_machine_info=True)

        def begin(mode: Any) -> Any:
            return wandb.init(**options, mode=mode, reinit="create_new", settings=unmonitored)

        try:
            self.run = begin(wandb_mode())
        except wandb.Error as error:
            warn(
                f"wandb can't start online ({error}), so it logs offline. Upload with `wandb sync`."
            )
            self.run = begin("offline")
        self.defined: set[str] = set()

    def log(self, row: dict[str, float], axis: str) -> None:
        for name in row.keys() - self.defined - {axis}:
            self.run.define_metric(name, step_metric=axis)
        self.defined.update(row)
        self.run.log(row)

    def summarise(self, summary: Mapping[str, Any], figure: Path) -> None:
        import wandb

        self.run.summary.update({**summary, "figure": wandb.Image(str(figure))})

    def close(self, failed: bool) -> None:
        self.run.finish(exit_code=int(failed))


def _new_version(folder: Path) -> Path:
    """A new `version_N` in `folder`, as Lightning's loggers would make.

    Those write nothing where a variable such as SLURM_PROCID isn't 0, even for a job that has
    nothing to do with the other ranks. So the sinks use the writers beneath them.
    """
    numbers = [path.name.removeprefix("version_") for path in folder.glob("version_*")]
    number = max(map(int, filter(str.isdecimal, numbers)), default=-1) + 1
    return folder / f"version_{number}"


class Csv(Sink):
    """`csv/version_N/metrics.csv`, with a new N each time that the job is started."""

    def __init__(self, config: Mapping[str, Any], folder: Path, group: str | None) -> None:
        from lightning.pytorch.loggers.csv_logs import ExperimentWriter

        self.writer = ExperimentWriter(str(_new_version(folder / "csv")))
        self.writer.log_hparams(dict(config))
        self.rows = 0

    def log(self, row: dict[str, float], axis: str) -> None:
        self.writer.log_metrics(row, int(row[axis]))
        self.rows += 1
        if self.rows % _ROWS_BETWEEN_SAVES == 0:
            self.writer.save()

    def summarise(self, summary: Mapping[str, Any], figure: Path) -> None:
        """Nothing to do: the summary and the figure are already in the run's folder."""

    def close(self, failed: bool) -> None:
        self.writer.save()


class TensorBoard(Sink):
    def __init__(self, config: Mapping[str, Any], folder: Path, group: str | None) -> None:
        from torch.utils.tensorboard import SummaryWriter

        version = _new_version(folder / "tensorboard")
        self.writer = SummaryWriter(version)
        text = yaml.safe_dump(dict(config), sort_keys=False, allow_unicode=True)
        (version / "hparams.yaml").write_text(text, "utf-8")

    def log(self, row: dict[str, float], axis: str) -> None:
        for name in row.keys() - {axis}:
            self.writer.add_scalar(name, row[name], int(row[axis]))

    def summarise(self, summary: Mapping[str, Any], figure: Path) -> None:
        from matplotlib.image import imread

        self.writer.add_image("figure", imread(figure), dataformats="HWC")

    def close(self, failed: bool) -> None:
        self.writer.close()


SINKS: dict[str, type[Sink]] = {"wandb": Wandb, "csv": Csv, "tensorboard": TensorBoard}
