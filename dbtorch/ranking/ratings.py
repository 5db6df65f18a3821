"""The Elo scale, and warnings about ratings that the votes leave open."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy  # whose packages load on first use

from dbtorch.data.votes.tallies import Tally

# The Elo scale: 400 points are odds of ten to one.
MEAN_RATING = 1000
POINTS_PER_LOGIT = 400 / np.log(10)


def on_elo_scale(utilities: np.ndarray) -> np.ndarray:
    return MEAN_RATING + POINTS_PER_LOGIT * (utilities - utilities.mean())


def cautions(tally: Tally, arms: Sequence[str], shown: np.ndarray) -> list[str]:
    """Warnings about `shown` [S] arms that never met, lost or won, whose gap the prior decides."""
    arms = [arms[arm] for arm in shown]
    found = []
    components = pd.factorize(scipy.sparse.csgraph.connected_components(tally.met > 0)[1][shown])[0]
    if (count := components.max() + 1) > 1:
        groups = "; ".join(
            _listed(arms, components == component) for component in range(min(count, 4))
        )
        found.append(
            f"{count} groups of arms never met ({groups}{'; ...' if count > 4 else ''}). "
            "Compare ratings only within a group, or add votes between them."
        )
    scored = tally.points > 0
    _, tiers = scipy.sparse.csgraph.connected_components(scored, connection="strong")
    above = scored & (tiers[:, None] != tiers)
    won, lost = (np.isin(tiers, tiers[above.any(axis)])[shown] for axis in (1, 0))
    # Where one side of a divide is unbeaten the other is winless: name the smaller.
    sides = {"lost": won & ~lost, "won": lost & ~won}
    for verb, members in sides.items():
        if (
            members.any()
            and members.sum() < len(arms)
            and members.sum() <= max(len(arms) / 2, min(map(np.sum, sides.values())))
        ):
            found.append(
                f"{_listed(arms, members)} never {verb} against the rest, so the size of that gap "
                "comes from a prior. More votes would settle it."
            )
    return found


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 4} more" if len(names) > 4 else ""
    return ", ".join(map(repr, names[:4])) + more


def _listed(arms: Sequence[str], members: np.ndarray) -> str:
    return listed([arm for arm, member in zip(arms, members, strict=True) if member])
