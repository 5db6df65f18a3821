"""One fit on several devices of one machine, by Lightning's DDP."""

import os
import socket
from pathlib import Path

import torch.distributed
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy

from dbtorch.oracles.neural.trainer import silence_lightning


class _NoPort(LightningEnvironment):
    """Lightning would look for a free port on every interface."""

    @property
    def main_port(self) -> int:
        return int(os.environ.get("MASTER_PORT", 29500))


class LocalDDP(DDPStrategy):
    """Starts processes for one fit. They meet through a file, and talk on loopback only.

    Lightning's plain `ddp` would start the whole script again, bandit loop and all.
    """

    def __init__(self, name: str, scratch: str) -> None:
        super().__init__(
            start_method="fork" if name in ("ddp_fork", "ddp_notebook") else "spawn",
            cluster_environment=_NoPort(),
            find_unused_parameters=True,
        )
        self.meeting_point = Path(scratch, "processes").as_uri()

    def setup_distributed(self) -> None:
        silence_lightning()
        for _, name in socket.if_nameindex():
            if name in ("lo", "lo0"):
                os.environ.update(GLOO_SOCKET_IFNAME=name, NCCL_SOCKET_IFNAME=name)
        self.set_world_ranks()
        torch.distributed.init_process_group(
            "nccl" if self.root_device.type == "cuda" else "gloo",
            self.meeting_point,
            rank=self.global_rank,
            world_size=self.world_size,
        )
        super().setup_distributed()
