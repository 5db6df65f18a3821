"""The classes for writing your own environment. `dbtorch.make_env` gives the built-in ones."""

from typing import Any

from dbtorch.config.registry import Registry
from dbtorch.core.actions import Arms, Ball, Box, Candidates, Problem
from dbtorch.core.duels import Rounds
from dbtorch.envs.base import Environment
from dbtorch.envs.truth import Embeddings, Matrices, Scores, Utilities

__all__ = [
    "Arms",
    "Ball",
    "Box",
    "Candidates",
    "Embeddings",
    "Environment",
    "Matrices",
    "Problem",
    "Rounds",
    "Scores",
    "Utilities",
]

ENVS: Registry[Environment] = Registry(
    "env",
    {
        "inst1": "dbtorch.envs.features:Inst1",
        "inst2": "dbtorch.envs.features:Inst2",
        "box5": "dbtorch.envs.features:Box5",
        "candidates": "dbtorch.envs.features:RandomCandidates",
        "base20": "dbtorch.envs.fixed:base20",
        "hard20": "dbtorch.envs.fixed:hard20",
        "worst40": "dbtorch.envs.fixed:worst40",
        "five_arms": "dbtorch.envs.fixed:five_arms",
        "rps": "dbtorch.envs.fixed:rps",
        "rps_skewed": "dbtorch.envs.fixed:rps_skewed",
        "switching": "dbtorch.envs.fixed:Switching",
        "square": "dbtorch.envs.rewards:SquareReward",
        "cosine": "dbtorch.envs.rewards:CosineReward",
        "linear10": "dbtorch.envs.contextual:LinearUtilities",
        "cyclic8": "dbtorch.envs.contextual:Cyclic",
        "finite_class": "dbtorch.envs.contextual:AffineHypotheses",
        "digits": "dbtorch.envs.contextual:Digits",
        "routing": "dbtorch.envs.scores:ScoreTable",
        "scores": "dbtorch.envs.scores:ScoreTable",
        "labels": "dbtorch.envs.labels:Labels",
        "choices": "dbtorch.envs.choices:Choices",
        "battles": "dbtorch.envs.battles:Battles",
        "matrix": "dbtorch.envs.matrix:matrix_file",
    },
)


def as_env(choice: Any) -> Environment:
    """An environment as it is, or a built-in from a name or a mapping of `name` and options."""
    return choice if isinstance(choice, Environment) else ENVS.make(choice)


def make_env(name: str, **options: Any) -> Environment:
    """Make a built-in environment, to pass to `run`.

    Args:
        name: An instance, such as "inst2" or "linear10", or a reader of your own data: "scores",
            "battles", "labels", "choices" or "matrix".
        options: Its config keys under `env`, such as `arms=5` or `path="scores.csv"`.

    Returns:
        An `Environment`.

    Raises:
        DbtorchError: If the name or an option is unknown or invalid, or a file can't be read.
    """
    return ENVS.make({"name": name, **options})
