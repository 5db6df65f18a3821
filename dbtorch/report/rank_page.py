"""A ranking in words, as a heat map, and as a self-contained page."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from dbtorch.ranking import Ranking
from dbtorch.ranking.wording import findings, headline, rating_rows, upset
from dbtorch.report.pages import render
from dbtorch.report.style import embed, paper_style, plain

MAX_MAPPED_ARMS = 60
MAX_COMPARED_ARMS = 15
MAX_LISTED_RATERS = 200
_MAX_NUMBERED_ARMS = 20
_MAX_LABEL = 40


def rank_page(
    ranking: Ranking, title: str, notes: tuple[str, ...] = (), costs: Figure | None = None
) -> str:
    """The page's HTML. `notes` are paragraphs for its top, and `costs` draws quality by cost."""
    groups = [{"title": name, **_section(part)} for name, part in ranking.groups.items()]
    return render(
        "rank.html",
        title,
        notes=notes,
        overall=_section(ranking),
        groups=groups,
        by_category=_by_category(ranking),
        leaders=[rating.arm for rating in ranking.ratings[:MAX_COMPARED_ARMS]],
        chances=ranking.chance_better[:MAX_COMPARED_ARMS, :MAX_COMPARED_ARMS].tolist(),
        image=embed(heat_map(ranking)),
        costs=costs and embed(costs),
        raters=ranking.raters[:MAX_LISTED_RATERS],
        rater_count=len(ranking.raters),
    )


def _section(ranking: Ranking) -> dict[str, Any]:
    return {
        "headline": headline(ranking),
        "upset": upset(ranking),
        "warnings": ranking.warnings + ranking.notes,
        "rows": rating_rows(ranking),
        "findings": findings(ranking),
    } | _forest(ranking)


def _forest(ranking: Ranking) -> dict[str, Any]:
    """Each interval's ends and rating, and the axis's ticks, in percent of the axis."""
    marks = np.array([[each.low, each.rating, each.high] for each in ranking.ratings])
    least, length = marks.min(), max(np.ptp(marks), 1)
    ticks = MaxNLocator(4).tick_values(least, least + length)
    places = 100 * (ticks - least) / length
    return {
        "bars": (100 * (marks - least) / length).round(1).tolist(),
        "ticks": [
            (f"{tick:g}", round(at, 1))
            for tick, at in zip(ticks, places, strict=True)
            if 0 <= at <= 100
        ],
    }


def _by_category(ranking: Ranking) -> dict[str, list[dict[str, str] | None]]:
    """Each arm's overall row, then that in each category."""
    parts = [
        {row["arm"]: row for row in rating_rows(part)}
        for part in (ranking, *ranking.groups.values())
    ]
    return {arm: [part.get(arm) for part in parts] for arm in parts[0]}


@paper_style()
def heat_map(ranking: Ranking) -> Figure:
    """Observed win rates of row against column, best arm first."""
    names = [_label(rating.arm) for rating in ranking.ratings[:MAX_MAPPED_ARMS]]
    count = len(names)
    rates = ranking.win_rates[:count, :count]
    numbered = count <= _MAX_NUMBERED_ARMS
    side = max(2.2, count * (0.32 if numbered else 0.15))
    # The cells get a fixed size, and the saved picture grows around them to hold the labels.
    figure = Figure(figsize=(side, side))
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1))
    colours = colormaps["RdBu"].with_extremes(bad="#BBBBBB")
    image = axes.imshow(rates, cmap=colours, vmin=0, vmax=1, interpolation="none")
    slant = 45 if numbered else 90
    axes.set_xticks(
        range(count), names, rotation=slant, ha="right", va="center", rotation_mode="anchor"
    )
    axes.set_yticks(range(count), names)
    axes.tick_params(length=0)
    axes.grid(False)
    axes.spines[:].set_visible(False)
    shown = f" (best {count} of {len(ranking.ratings)})" if count < len(ranking.ratings) else ""
    axes.set_title(f"Win rate of row against column{shown}")
    if numbered:
        for row, column in np.argwhere(~np.isnan(rates)):
            rate = rates[row, column]
            ink = "white" if abs(rate - 0.5) > 0.28 else "black"
            axes.text(column, row, f"{100 * rate:.0f}", ha="center", va="center", c=ink, size=7.5)
    scale = axes.inset_axes((1 + 0.15 / side, 0, 0.14 / side, 1))
    label = "A tie counts half. Grey: no votes"
    figure.colorbar(image, scale, format=PercentFormatter(1), label=label).outline.set_visible(
        False
    )
    return figure


def _label(name: str) -> str:
    """Long names lose their middle, since versions of one model differ at the end."""
    half = _MAX_LABEL // 2
    return plain(name if len(name) <= _MAX_LABEL else f"{name[: half - 1]}…{name[-half:]}")
