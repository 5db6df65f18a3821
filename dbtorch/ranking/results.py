"""What a ranking holds."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

FORMAT = 1


@dataclass(frozen=True)
class Rating:
    """An arm's Bradley-Terry rating on the Elo scale.

    Attributes:
        arm: The arm's name.
        rating: The mean over arms is 1000, and a lead of 400 means odds of ten to one.
        low: The lower end of the rating's 95% interval.
        high: Its upper end.
    """

    arm: str
    rating: float
    low: float
    high: float


@dataclass(frozen=True)
class Effect:
    """How much one control, such as the side shown or length, sways the votes.

    Attributes:
        control: The control's name.
        points: The rating points that the first side gains where the control is 1.
        low: The lower end of the effect's 95% interval.
        high: Its upper end.
    """

    control: str
    points: float
    low: float
    high: float


@dataclass(frozen=True)
class Rater:
    """How closely one rater's votes follow the ratings.

    Attributes:
        rater: The rater's name.
        reliability: 1 for a typical good rater, 0 for votes at random, and -1 for reversed ones.
        low: The lower end of the reliability's 95% interval.
        high: Its upper end.
        votes: How many votes they cast.
        flag: "careless" or "reversed" if they have under a 20% chance of being good, or else None.
        agreement: The share of other raters' votes on the same duels that match theirs. None if
            there are no such votes.
    """

    rater: str
    reliability: float
    low: float
    high: float
    votes: int
    flag: str | None
    agreement: float | None


@dataclass(frozen=True)
class Agreement:
    """How often two verdicts on one duel are the same.

    Attributes:
        between: "raters" for two raters' votes, or the column of a judge that is compared with
            the votes.
        rate: The share of the pairs of verdicts that are the same.
        without_ties: That share among the pairs in which neither is a tie, or None if there are
            no such pairs.
        comparisons: The number of pairs of verdicts.
    """

    between: str
    rate: float
    without_ties: float | None
    comparisons: int


@dataclass(frozen=True)
class Cycle:
    """Three arms that beat each other in a circle, by more than chance explains.

    Attributes:
        arms: Each beats the next, and the last beats the first.
        win_rates: The rates of those three wins, after any corrections. A tie is half a win.
        votes: The number of votes behind each rate.
    """

    arms: list[str]
    win_rates: list[float]
    votes: list[int]


@dataclass(frozen=True)
class Challenger:
    """An arm against which the top-rated one does surely worse than rated, and doesn't surely win.

    Attributes:
        arm: The arm's name.
        win_rate: Its rate against the top-rated arm, after any corrections.
        votes: The number of votes between the two.
    """

    arm: str
    win_rate: float
    votes: int


@dataclass(frozen=True)
class FirstAdvantage:
    """How often the arm shown first wins, among pairs that were shown in both orders.

    Attributes:
        win_rate: The first side's win rate. It is 1/2 if the order makes no difference.
        low: The lower end of the rate's 95% interval.
        high: Its upper end.
        pairs: The number of pairs of arms that were shown in both orders.
        votes: The number of votes on those pairs.
    """

    win_rate: float
    low: float
    high: float
    pairs: int
    votes: int


@dataclass(frozen=True, eq=False)
class Ranking:
    """What `rank` finds in a log of votes on K arms.

    Whatever has an entry for each arm is in the order of `ratings`.

    Attributes:
        ratings: Each arm's `Rating`, best first.
        von_neumann: The mixture that no arm beats on average, as {arm: probability}. Arms
            outside the mixture are left out.
        cycles: Up to ten `Cycle`s, the surest first.
        first_advantage: A `FirstAdvantage`, or None if no pair was shown in both orders.
        votes: The number of votes, by weight and rounded.
        ties: How many of them are ties.
        warnings: Why some ratings rest on the prior, and not on the votes.
        win_rates: Observed rates of row against column, [K, K]. NaN if the two never met.
        pair_votes: The number of votes on each pair, [K, K].
        groups: With `by`, a `Ranking` for each category.
        rank_ranges: Each arm's best and worst rank. They hold for all arms at once, with 95%
            confidence.
        plain_ratings: If the ratings are corrected, each arm's rating without that.
        chance_better: The chance that the row's true rating is above the column's, [K, K].
        clusters: The number of clusters in each column.
        effects: An `Effect` for each control.
        raters: With `rater`, a `Rater` for each, the least reliable first.
        agreement: An `Agreement` for the raters, and one for each `judge`.
        notes: Why some figures are wide or missing.
        challengers: A `Challenger` for each arm that the top-rated one may well not beat.
    """

    ratings: list[Rating]
    von_neumann: dict[str, float]
    cycles: list[Cycle]
    first_advantage: FirstAdvantage | None
    votes: int
    ties: int
    warnings: list[str]
    win_rates: np.ndarray = field(repr=False)
    pair_votes: np.ndarray = field(repr=False)
    groups: dict[str, "Ranking"] = field(default_factory=dict)
    rank_ranges: list[list[int]] = field(default_factory=list)
    plain_ratings: list[float] = field(default_factory=list)
    chance_better: np.ndarray = field(default_factory=lambda: np.empty((0, 0)), repr=False)
    clusters: dict[str, int] = field(default_factory=dict)
    effects: list[Effect] = field(default_factory=list)
    raters: list[Rater] = field(default_factory=list, repr=False)
    agreement: list[Agreement] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    challengers: list[Challenger] = field(default_factory=list)

    @property
    def best(self) -> str | None:
        """The arm that is surely the best, or None if no arm is."""
        return self.ratings[0].arm if self.rank_ranges[:1] == [[1, 1]] else None

    def to_dict(self) -> dict[str, Any]:
        """The ranking as plain lists, dicts and numbers, as `dbtorch rank --json` prints it."""
        groups = {name: group.to_dict() for name, group in self.groups.items()}
        return {
            "format": FORMAT,
            "votes": self.votes,
            "ties": self.ties,
            "ratings": [asdict(rating) for rating in self.ratings],
            "von_neumann": self.von_neumann,
            "cycles": [asdict(cycle) for cycle in self.cycles],
            "first_advantage": self.first_advantage and asdict(self.first_advantage),
            "warnings": self.warnings,
            "win_rates": np.ma.masked_invalid(self.win_rates).tolist(),
            "pair_votes": self.pair_votes.tolist(),
            "groups": groups,
            "rank_ranges": self.rank_ranges,
            "plain_ratings": self.plain_ratings,
            "chance_better": self.chance_better.tolist(),
            "clusters": self.clusters,
            "effects": [asdict(effect) for effect in self.effects],
            "raters": [asdict(rater) for rater in self.raters],
            "agreement": [asdict(each) for each in self.agreement],
            "notes": self.notes,
            "challengers": [asdict(each) for each in self.challengers],
            "best": self.best,
        }
