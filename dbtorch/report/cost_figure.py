"""Quality against cost: what a router reaches, beside the single arms."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, PercentFormatter, StrMethodFormatter

from dbtorch.report.style import paper_style, plain

_MAX_LABELS = 20
# From this ratio of the dearest price to the cheapest on, the axis of costs is logarithmic.
_WIDE_PRICES = 10


@paper_style()
def cost_figure(frontier: np.ndarray, arms: Mapping[str, tuple[float, float]]) -> Figure:
    """Each of `arms` is a mean cost and a mean quality.

    So is a row of `frontier` [N, 4], followed by the ends of the quality's interval.
    """
    figure = Figure(figsize=(6, 3.8))
    axes = figure.add_subplot()
    spent, reached, low, high = frontier.T
    axes.plot(spent, reached, color="#0072B2", label="a router", marker=".", markevery=[0, -1])
    axes.fill_between(spent, low, high, color="#0072B2", alpha=0.15, linewidth=0)
    costs, qualities = zip(*arms.values(), strict=True)
    axes.scatter(costs, qualities, color="#333333", s=14, label="a single arm")
    # Names at one cost keep a line's distance from each other.
    line = np.ptp([*low, *high, *qualities]) / 22
    lowest: dict[float, float] = defaultdict(lambda: np.inf)
    for name, (cost, quality) in sorted(arms.items(), key=lambda arm: -arm[1][1])[:_MAX_LABELS]:
        lowest[cost] = min(quality, lowest[cost] - line)
        beside: Any = {"xytext": (5, 0), "textcoords": "offset points", "va": "center"}
        axes.annotate(
            plain(name[:40]), (cost, lowest[cost]), size=7, annotation_clip=False, **beside
        )
    _scale_costs(axes, costs)
    axes.set(xlabel="Mean cost", ylabel="Mean win rate against all arms")
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.legend(loc="lower center")
    return figure


def _scale_costs(axes: Axes, costs: Sequence[float]) -> None:
    least = min((cost for cost in costs if cost > 0), default=np.inf)
    if max(costs) < _WIDE_PRICES * least:
        return
    if min(costs) > 0:
        axes.set_xscale("log")
    else:
        axes.set_xscale("symlog", linthresh=least)
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
