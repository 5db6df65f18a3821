"""A study behind HTTP, with pages for its raters and its owner. It needs the `serve` extra."""

from dbtorch.server.app import serve
from dbtorch.server.assignments import Assignments
from dbtorch.server.auth import Auth
from dbtorch.server.display import Display

__all__ = ["Assignments", "Auth", "Display", "serve"]
