"""The only code that knows an old format. All other code reads and writes today's."""

from collections.abc import Callable

from dbtorch.storage.migrations import format1, format2
from dbtorch.storage.trees import State

# By format: the steps to the next one. Each changes a policy, a checkpoint or a study's model in
# place, and leaves alone a state that has no part for it.
MIGRATIONS: dict[int, list[Callable[[State], None]]] = {
    1: [format1.oracles, format1.online_regressors],
    2: [
        format2.policy,
        format2.problem,
        format2.oracle_learners,
        format2.oracles,
        format2.compiled_networks,
        format2.regressors,
    ],
}
FORMAT = max(MIGRATIONS) + 1


def migrate(state: State, version: int) -> None:
    """Bring a state of format `version` to today's, in place."""
    for older in range(version, FORMAT):
        for step in MIGRATIONS[older]:
            step(state)
