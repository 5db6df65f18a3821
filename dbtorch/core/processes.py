"""The processes that play one run together, when `torchrun` or `srun` has started several."""

import atexit
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from dbtorch.errors import DbtorchError

if TYPE_CHECKING:
    from lightning.pytorch.plugins.environments import ClusterEnvironment

T = TypeVar("T")


class Processes:
    """One process, which always agrees with itself."""

    is_main = True
    # What Lightning knows of the launcher, if there is one.
    environment: "ClusterEnvironment | None" = None

    def broadcast(self, value: T) -> T:
        """The main process's `value`. Every process must make this call."""
        return value

    def gather(self, value: T) -> list[T]:
        """Each process's `value`, in the order of their ranks."""
        return [value]

    def on_main(self, function: Callable[[], T]) -> T:
        """What `function` gives in the main process, which alone calls it. A refusal ends all."""
        return function()


@dataclass
class LaunchedProcesses(Processes):
    environment: "ClusterEnvironment"
    is_main: bool

    def broadcast(self, value: T) -> T:
        import torch.distributed

        torch.distributed.broadcast_object_list(box := [value])
        return box[0]

    def gather(self, value: T) -> list[T]:
        import torch.distributed

        values = [value] * self.environment.world_size()
        torch.distributed.all_gather_object(values, value)
        return values

    def on_main(self, function: Callable[[], T]) -> T:
        result: Any = None
        try:
            result = function() if self.is_main else None
        except (DbtorchError, OSError) as error:
            result = error
        if isinstance(result := self.broadcast(result), Exception):
            raise result
        return result


def join_processes(nodes: int | None, devices: Any) -> Processes:
    """For `trainer.num_nodes` and `trainer.devices`. The process group lasts until the exit.

    A launcher also starts independent jobs, so it takes one of those options to join them.
    """
    is_torchrun = "TORCHELASTIC_RUN_ID" in os.environ
    if nodes is None and not (is_torchrun and devices not in (None, 1)):
        return Processes()
    from lightning.pytorch.plugins.environments import SLURMEnvironment, TorchElasticEnvironment

    nodes = nodes or 1
    if not is_torchrun and not SLURMEnvironment.detect():
        if nodes == 1:
            return Processes()
        raise DbtorchError(
            f"trainer.num_nodes={nodes} needs a launcher. Start the same command on each machine "
            "with torchrun or srun."
        )
    try:
        # dbtorch's own checkpoints resume a run, and Lightning's would resume one fit.
        environment = TorchElasticEnvironment() if is_torchrun else SLURMEnvironment(False)
        size = environment.world_size()
        if size == nodes == 1:
            return Processes()
        environment.validate_settings(size // nodes, nodes)
    except (RuntimeError, ValueError) as error:
        raise DbtorchError(f"trainer.num_nodes={nodes} doesn't fit the launcher. {error}") from None
    local = int(os.environ.get("LOCAL_WORLD_SIZE", size // nodes))
    wanted = len(devices) if isinstance(devices, list) else devices
    if local * nodes != size or (isinstance(wanted, int) and wanted not in (-1, local)):
        raise DbtorchError(
            f"The launcher started {size} processes, {local} of them on this machine. Set "
            f"trainer.num_nodes={size // local}, and leave trainer.devices out."
        )
    _connect(environment, devices)
    return LaunchedProcesses(environment, is_main=environment.global_rank() == 0)


@contextmanager
def as_rank_zero() -> Iterator[None]:
    """Lightning's loggers write only in a launcher's first task, though its tasks may be unrelated.

    Where they do fit together, the strategy sets each one's true rank inside this block.
    """
    from lightning.pytorch.utilities import rank_zero_only

    holder: Any = rank_zero_only
    rank, holder.rank = holder.rank, 0
    try:
        yield
    finally:
        holder.rank = rank


def _connect(environment: "ClusterEnvironment", devices: Any) -> None:
    import torch.distributed

    if torch.distributed.is_initialized():
        return
    if torch.cuda.is_available():
        # So that `device=auto` is the GPU that Lightning gives this process.
        gpus = devices if isinstance(devices, list) else range(torch.cuda.device_count())
        torch.cuda.set_device(gpus[environment.local_rank() % len(gpus)])
    os.environ.update(MASTER_ADDR=environment.main_address, MASTER_PORT=str(environment.main_port))
    torch.distributed.init_process_group(
        "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo",
        rank=environment.global_rank(),
        world_size=environment.world_size(),
    )
    atexit.register(torch.distributed.destroy_process_group)
