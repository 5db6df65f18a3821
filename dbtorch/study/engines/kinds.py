"""The engine for each kind of study."""

from dbtorch.study.engines.base import Engine
from dbtorch.study.engines.learners import LearnerEngine
from dbtorch.study.engines.space import SpaceEngine


def engine_for(space: object) -> type[Engine]:
    return LearnerEngine if space is None else SpaceEngine
