"""When a study's raters disagree too much for any verdict."""

from collections.abc import Mapping
from typing import Any


def is_disputed(status: Mapping[str, Any]) -> bool:
    """Whether raters who vote against the majority of raters cast half of the votes or more."""
    raters = status["raters"]
    against = sum(rater["votes"] for rater in raters if rater["flag"] == "reversed")
    return against > 0 and 2 * against >= sum(rater["votes"] for rater in raters)
