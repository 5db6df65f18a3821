"""What a log says of each vote besides its result: its clusters, its rater and its style."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from dbtorch.data.votes.log import Votes
from dbtorch.data.votes.tallies import count_pairs

SIDE, BLANK = "side", "(blank)"


@dataclass(frozen=True)
class Covariates:
    """What a fit allows for besides the arms. Each array has a value for each of N votes.

    Attributes:
        clusters: By column, codes of votes that aren't independent.
        controls: By name, amounts that may favour the first side where they are above 0.
        rater: Places in `raters`. With them, careless and reversed raters are found.
        raters: The raters' names.
        topic: Codes of groups in which arms may truly differ. Raters are compared within them.
        prompt: Codes of prompts. If raters share those, they are compared on them as well.
        equal_say: Codes of raters, by default `rater`. If they differ, each counts about equally.
        equal_mix: Codes of topics. If pairs depend on them, each pair is given the same mix.
    """

    clusters: dict[str, np.ndarray] = field(default_factory=dict)
    controls: dict[str, np.ndarray] = field(default_factory=dict)
    rater: np.ndarray | None = None
    raters: Sequence[str] = ()
    topic: np.ndarray | None = None
    prompt: np.ndarray | None = None
    equal_say: np.ndarray | None = None
    equal_mix: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Covariates":
        clusters, controls = (
            {name: values[rows] for name, values in part.items()}
            for part in (self.clusters, self.controls)
        )
        optional = (self.rater, self.topic, self.prompt, self.equal_say, self.equal_mix)
        rater, *rest = (None if each is None else each[rows] for each in optional)
        return Covariates(clusters, controls, rater, self.raters, *rest)

    def topics(self, count: int) -> np.ndarray:
        """`topic`, or one topic for all `count` votes: [N]."""
        return np.zeros(count, np.intp) if self.topic is None else self.topic


def can_tell_side(votes: Votes) -> bool:
    """Whether the votes can tell the effect of the side shown from the arms' strengths.

    That takes a pair in both orders, and a win for each side: else the order may be the result.
    """
    shown = count_pairs(votes) > 0
    each_side_won = (votes.outcome > 0.5).any() and (votes.outcome < 0.5).any()
    return bool(votes.ordered and each_side_won and (shown & shown.T).any())


def contrast(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(a - b) / (a + b), and 0 where both are 0."""
    return (first - second) / np.where(first + second > 0, first + second, 1)
