"""The `--key=value` arguments that `wandb agent` passes, as Hydra's overrides."""

import ast
import re
from collections.abc import Iterator
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString

from dbtorch.cli.training.choices import CHOICES, choices_of


def as_overrides(argument: str) -> list[str]:
    """The overrides that `--key=value` stands for. Any other argument stays as it is."""
    found = re.fullmatch(r"--(\+{0,2}[\w.]+)=(.*)", argument, re.DOTALL)
    # Hydra's other flags with a value have a hyphen in their name.
    if not found or found[1] in ("cfg", "package", "info"):
        return [argument]
    key, text = found.groups()
    if key not in CHOICES and choices_of(key):
        key = f"+{key}"  # a preset, which isn't in the defaults list
    try:
        # The agent writes Python's `str` of the value.
        value = ast.literal_eval(text) if re.match(r"None$|[\[{]", text) else text
    except (ValueError, SyntaxError):
        return [f"{key}={text}"]
    return list(_overrides(key, value))


def _overrides(key: str, value: Any) -> Iterator[str]:
    if key in CHOICES and isinstance(value, dict):  # a sweep's nested parameters
        for name, part in value.items():
            yield f"{key}={part}" if name == "name" else f"{key}.{name}={_written(part)}"
    elif isinstance(value, str) and re.fullmatch(r"[\w.+/-]+", value, re.ASCII):
        yield f"{key}={value}"  # perhaps a number, which Hydra reads
    else:
        yield f"{key}={_written(value)}"


def _written(value: Any) -> str:
    """`value` in Hydra's grammar."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{name}:{_written(part)}" for name, part in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_written, value))}]"
    if isinstance(value, str):
        return QuotedString(value, Quote.single).with_quotes()
    return "null" if value is None else str(value)
