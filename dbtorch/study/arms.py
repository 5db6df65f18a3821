"""The names of a study's arms."""

from collections.abc import Iterable, Sequence
from typing import Any

from dbtorch.core.names import as_list, caseless, check_distinct
from dbtorch.data.limits import check_limit
from dbtorch.errors import DbtorchError
from dbtorch.study.store.rows import Snapshot


def arm_names(names: Any) -> list[str]:
    """One name or several, none blank and none twice."""
    if not isinstance(names, Iterable | None):
        raise DbtorchError(f'Give the arms as a list of names, such as ["a", "b"]; got {names!r}.')
    names = as_list(names)
    if not all(name.strip() for name in names):
        raise DbtorchError("An arm's name is blank. Name it, or leave it out.")
    check_limit("The study", len(names), "arms", "Use fewer.")
    check_distinct(names, lambda _: "The arms")
    return names


def as_spelled(names: Sequence[str], snapshot: Snapshot) -> list[str]:
    """`names`, in the study's own spelling where it has the arm. Raises if it can't take them."""
    if snapshot.encoding and snapshot.encoding.candidate:
        raise DbtorchError("This study compares candidates, not named arms. Create another.")
    known = snapshot.aliases | {arm: arm for arm in snapshot.arms}
    spellings = {caseless(name): arm for name, arm in known.items()}
    names = [spellings.get(caseless(name), name) for name in names]
    check_limit("The study", len({*snapshot.arms, *names}), "arms", "Use fewer.")
    return names
