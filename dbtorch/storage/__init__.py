"""What dbtorch writes to disk, and how it reads what earlier releases wrote."""

from dbtorch.storage.atomic import replacing, sync_folder, write_text
from dbtorch.storage.migrations import FORMAT
from dbtorch.storage.npz import decoding, from_bytes, load, save, to_bytes
from dbtorch.storage.trees import State

__all__ = [
    "FORMAT",
    "State",
    "decoding",
    "from_bytes",
    "load",
    "replacing",
    "save",
    "sync_folder",
    "to_bytes",
    "write_text",
]
