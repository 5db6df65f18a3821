"""How often two verdicts on the same duel are the same."""

from collections.abc import Sequence

import numpy as np

from dbtorch.data.columns import ITEM_COLUMNS, TURN_COLUMNS
from dbtorch.data.io.table import Table, joint_codes
from dbtorch.data.votes.log import Votes
from dbtorch.ranking.reading import cluster_codes
from dbtorch.ranking.results import Agreement


def same_duels(table: Table, votes: Votes, more: Sequence[np.ndarray]) -> np.ndarray | None:
    """A code for each vote, [N], which votes share if they have the same pair of arms and prompt.

    `more` holds further codes [N] that tell prompts apart. The result is None if nothing does.
    """
    columns = table.find_all(ITEM_COLUMNS + TURN_COLUMNS)
    if not (prompts := [*more, *(cluster_codes(table, column) for column in columns)]):
        return None
    return joint_codes([*prompts, *np.sort([votes.first, votes.second], 0)])


def among_raters(
    votes: Votes, duels: np.ndarray, rater: np.ndarray
) -> tuple[Agreement | None, np.ndarray]:
    """How often two raters agree on one duel: overall, and for each rater ([R], or NaN).

    `duels` [N] comes from `same_duels`, and `rater` [N] says who cast each vote.
    """
    verdicts = 1 + _verdicts(votes.outcome) * np.where(votes.first < votes.second, 1, -1)

    def counts_within(groups: np.ndarray) -> np.ndarray:
        """For each vote, the losses, ties and wins in its group: [N] -> [N, 3]."""
        counts = np.bincount(3 * groups + verdicts, votes.weight, 3 * groups.max() + 3)
        return counts.reshape(-1, 3)[groups]

    by_others = counts_within(duels) - counts_within(joint_codes([duels, rater]))
    others = votes.weight[:, None] * by_others.clip(0)
    alike, compared = (
        np.bincount(rater, each)
        for each in (others[np.arange(len(votes)), verdicts], others.sum(1))
    )
    table = np.stack([np.bincount(verdicts, column, 3) for column in others.T])
    return _summary("raters", table / 2), alike / np.where(compared > 0, compared, np.nan)


def with_judge(name: str, votes: Votes, judged: np.ndarray) -> Agreement | None:
    """How often the votes match a judge's outcomes [N], which are NaN where it gave none."""
    known = ~np.isnan(judged)
    cells = 3 * _verdicts(votes.outcome[known]) + _verdicts(judged[known]) + 4
    return _summary(name, np.bincount(cells, votes.weight[known], 9).reshape(3, 3))


def _verdicts(outcome: np.ndarray) -> np.ndarray:
    """-1 for a loss, 0 for a tie and 1 for a win."""
    return np.sign(outcome - 0.5).astype(np.intp)


def _summary(name: str, table: np.ndarray) -> Agreement | None:
    """`table` [3, 3] counts the pairs of verdicts, each a loss, a tie or a win."""
    if (total := table.sum()) <= 0:
        return None
    rate, decided = np.trace(table) / total, table[::2, ::2]
    without_ties = float(np.trace(decided) / decided.sum()) if decided.any() else None
    return Agreement(name, float(rate), without_ties, round(total))
