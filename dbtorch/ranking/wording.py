"""A ranking in words, for the terminal and the page alike."""

from dbtorch.ranking.results import Agreement, Cycle, Ranking, Rater

MAX_NAMED_RATERS = 10


def headline(ranking: Ranking) -> str:
    votes = "1 vote" if ranking.votes == 1 else f"{ranking.votes:,} votes"
    clusters = "".join(
        f", {count:,} clusters of {name}" for name, count in ranking.clusters.items()
    )
    ties = ranking.ties / max(ranking.votes, 1)
    return f"{votes}, {len(ranking.ratings):,} arms, {ties:.0%} ties{clusters}"


def upset(ranking: Ranking) -> list[str]:
    """What to say before the ratings, if the top one doesn't mark the arm to choose."""
    leader = ranking.ratings[0].arm
    if cycles := [cycle for cycle in ranking.cycles if leader in cycle.arms]:
        reason = f"The votes go in a cycle, which ratings can't show: {_cycle(cycles[0])}."
    elif ranking.challengers:
        rival = max(ranking.challengers, key=lambda each: each.win_rate)
        reason = (
            f"The top rating doesn't mark a winner: {rival.arm} wins {rival.win_rate:.0%} of its "
            f"{rival.votes:,} votes against {leader}, more than the ratings allow."
        )
    else:
        return []
    return [reason, f"Recommended, as no arm beats it on average: {_mixture(ranking.von_neumann)}."]


def _top_rating(ranking: Ranking) -> list[str]:
    if len(ranking.ratings) < 2:
        return []
    (leader, second), chance = ranking.ratings[:2], ranking.chance_better[0, 1]
    if upset(ranking):
        return [f"{leader.arm}, which isn't shown to beat every other arm"]
    line = f"{leader.arm}, with {_chance(chance)} chance of being better than {second.arm}"
    return [
        line + ", but not surely the best of all" * (ranking.best is None and bool(chance > 0.95))
    ]


def _ranks(best: int, worst: int) -> str:
    return str(best) if best == worst else f"{best} to {worst}"


def rating_rows(ranking: Ranking) -> list[dict[str, str]]:
    """Each arm's cells by their headings, with the name last."""
    votes, rows = ranking.pair_votes.sum(1), []
    for place, each in enumerate(ranking.ratings):
        row = {
            "#": str(place + 1),
            "ranks": _ranks(*ranking.rank_ranges[place]),
            "rating": f"{each.rating:.0f}",
        }
        row["95% interval"] = f"{each.low:.0f} to {each.high:.0f}"
        if ranking.plain_ratings:
            row["plain rating"] = f"{ranking.plain_ratings[place]:.0f}"
        rows.append(row | {"votes": f"{votes[place]:,}", "arm": each.arm})
    return rows


def findings(ranking: Ranking) -> dict[str, list[str]]:
    """Lines of text under their headings."""
    if advantage := ranking.first_advantage:
        first = (
            f"wins {advantage.win_rate:.1%} (95% interval {advantage.low:.1%} to "
            f"{advantage.high:.1%}), from {advantage.votes:,} votes on pairs seen in both orders"
        )
    else:
        first = "advantage unknown, since no pair is recorded in both orders"
    found = {
        "Top rating": _top_rating(ranking),
        "Von Neumann winner": [_mixture(ranking.von_neumann)],
        "Notable cycles": [_cycle(cycle) for cycle in ranking.cycles] or ["none beyond chance"],
        "Shown first": [first],
        "Effects, in rating points": [
            f"{each.control}: {each.points:+.0f} (95% interval {each.low:+.0f} to {each.high:+.0f})"
            for each in ranking.effects
        ],
        "Raters": flagged(ranking.raters) if ranking.raters else [],
        "Agreement": [_agreement(each) for each in ranking.agreement],
    }
    return {heading: lines for heading, lines in found.items() if lines}


def flagged(raters: list[Rater]) -> list[str]:
    """A count of the flagged raters, then a line for each of those who voted most."""
    bad = [rater for rater in raters if rater.flag]
    named = sorted(bad, key=lambda rater: -rater.votes)[:MAX_NAMED_RATERS]
    more = f", of whom these {len(named)} voted most" if len(bad) > len(named) else ""
    return [f"{len(bad) or 'none'} of {len(raters):,} flagged{more}"] + [
        f"{one.rater} is {one.flag}: reliability {one.reliability:.2f} over {one.votes:,} votes"
        for one in named
    ]


def _chance(chance: float) -> str:
    if chance > 0.99:
        return "over a 99%"
    return f"{'an' if 0.795 <= chance < 0.895 else 'a'} {chance:.0%}"


def _mixture(shares: dict[str, float]) -> str:
    """The von Neumann winner. It avoids percentages, which would read as chances of being best."""
    if len(shares) == 1:
        return f"{next(iter(shares))} alone, as estimated from these votes"
    mixture = sorted(shares.items(), key=lambda item: -item[1])
    return "a mix, in parts per 100: " + ", ".join(
        f"{arm} ({100 * share:.0f})" for arm, share in mixture
    )


def _agreement(found: Agreement) -> str:
    who = "two raters" if found.between == "raters" else f"{found.between} and a vote"
    decided = "" if found.without_ties is None else f", and {found.without_ties:.0%} without ties"
    return f"{who} agree in {found.rate:.0%} of {found.comparisons:,} comparisons{decided}"


def _cycle(cycle: Cycle) -> str:
    edges = zip(cycle.win_rates, cycle.votes, strict=True)
    evidence = ", ".join(f"{rate:.0%} of {votes:,}" for rate, votes in edges)
    return f"{' > '.join([*cycle.arms, cycle.arms[0]])} ({evidence})"
