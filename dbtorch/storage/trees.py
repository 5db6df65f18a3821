"""Saved state in memory: dicts and lists, with JSON values and arrays as their leaves."""

from collections.abc import Iterator
from typing import Any

State = dict[str, Any]


def dicts_with(tree: Any, *keys: str) -> Iterator[State]:
    """Every dict in `tree`, at any depth, that has all the `keys`. The caller may change it."""
    if isinstance(tree, dict):
        if tree.keys() >= set(keys):
            yield tree
        tree = list(tree.values())
    for branch in tree if isinstance(tree, list) else ():
        yield from dicts_with(branch, *keys)
