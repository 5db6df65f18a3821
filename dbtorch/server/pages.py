"""The two pages, and the parts that keep the owner's one current."""

import threading

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from dbtorch.server.templating import render
from dbtorch.study import Study
from dbtorch.study.analysis import wording


def pages(study: Study) -> APIRouter:
    router = APIRouter(default_response_class=HTMLResponse, include_in_schema=False)
    drawing = threading.Lock()  # matplotlib's settings are global

    @router.get("/")
    def vote() -> str:
        return render("vote.html")

    @router.get("/results")
    def results() -> str:
        return render("results.html")

    @router.get("/results/status")
    def status() -> str:
        found, kind = study.status(), study.describe()
        lines = [*wording.counts(found), *wording.advice(found), *wording.topics(found)]
        judged = {rater["rater"]: rater for rater in found["raters"]}
        flagged = wording.flagged_raters(found, kind)[:1]
        return render("status.html", status=found, lines=lines + flagged, judged=judged)

    @router.get("/results/report")
    def report() -> str:
        with drawing:
            return study.report()

    return router
