"""The classes for writing your own offline regression oracle. They need no torch."""

from dbtorch.oracles.base import Oracle, Posterior

__all__ = ["Oracle", "Posterior"]
