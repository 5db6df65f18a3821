"""A study's ranking as a page."""

from typing import Any

from dbtorch.ranking import rank
from dbtorch.report.cost_figure import cost_figure
from dbtorch.report.rank_page import rank_page
from dbtorch.study.analysis.to_policy import Market
from dbtorch.study.engines.fitting import Fitter
from dbtorch.study.io.exporting import LENGTHS, WEIGHT, as_shares, log_frame

Names = list[str]


def ranking_page(
    fitter: Fitter, by: str | None, cluster: Names, control: Names, rater: str | None, costs: Any
) -> str:
    store = fitter.store
    log = log_frame(store).infer_objects()
    log["winner"] = as_shares(log.winner)
    sides: Any = {"first": "first", "second": "second", "winner": "winner", "outcomes": [1, 0]}
    # The page allows for what the study's model does.
    own, control = store.config.control, list(control)
    control += ["side"] * ("side" in own)
    if LENGTHS[0] in log:
        log[list(LENGTHS)] = log[list(LENGTHS)].fillna(0)
        control += [":".join(LENGTHS)] * (
            "length" in own and log[LENGTHS[0]].ne(log[LENGTHS[1]]).any().item()
        )
    if rater is None and "rater" in own and log.rater.nunique(dropna=False) > 1:
        rater = "rater"
    cluster = [*cluster, *["id"] * (1 < log.id.nunique() < len(log))]
    weight = WEIGHT if WEIGHT in log else "none"
    ranking = rank(
        log, by=by, weight=weight, cluster=cluster, control=control, rater=rater, **sides
    )
    caution = (
        "The study chose these pairs by their context, so each arm was mostly tried where it does "
        "well. The ratings ignore that. The study's status and recommendations allow for it."
    )
    notes = (caution,) if store.context_kinds() else ()
    figure = None
    if costs is not None:
        market = Market.of(fitter, store.snapshot(), costs)
        figure = cost_figure(market.frontier(), market.single_arms())
    return rank_page(ranking, f"Ranking of {store.path.name}", notes, figure)
