"""A study behind HTTP, with pages for its raters and its owner. It needs the `serve` extra."""

from dbtorch.server.app import serve
from dbtorch.server.assignments import Booth
from dbtorch.server.auth import Door
from dbtorch.server.display import Display

__all__ = ["Booth", "Display", "Door", "serve"]
