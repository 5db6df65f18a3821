"""The raters' routes. Nothing that they return names an arm or tells a result."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import APIRouter, HTTPException
from pydantic import AfterValidator, Field

from dbtorch.core.names import tidy
from dbtorch.errors import ConflictError, DbtorchError, NotFoundError
from dbtorch.server.assignments import Assignments, Choice, Turn
from dbtorch.server.schemas import Body


def _name(text: str) -> str:
    if not (name := tidy(text)):
        raise ValueError("it is blank")
    return name


class RaterRequest(Body):
    rater: Annotated[str, Field(max_length=100), AfterValidator(_name)]


class TurnRequest(RaterRequest):
    skipped: set[str] = Field(default_factory=set)


class Ballot(RaterRequest):
    ballot: str


class Vote(Ballot):
    choice: Choice


@contextmanager
def _hiding_errors() -> Iterator[None]:
    """Keep the study's own errors from a rater, since they name arms."""
    try:
        yield
    except NotFoundError:
        raise HTTPException(404, "That comparison is no longer on offer.") from None
    except ConflictError:
        raise HTTPException(409, "You had already voted on that one. That vote stands.") from None
    except DbtorchError as error:
        logging.getLogger("uvicorn.error").error("%s", error)
        raise HTTPException(503, "The study has a problem, which its owner can see.") from None


def voting(assignments: Assignments) -> APIRouter:
    # They serve the page alone, and may change with it.
    router = APIRouter(prefix="/ballots", include_in_schema=False)

    @router.post("/next")
    def turn(request: TurnRequest) -> Turn:
        with _hiding_errors():
            return assignments.turn(request.rater, request.skipped)

    @router.post("/vote")
    def vote(vote: Vote) -> None:
        with _hiding_errors():
            assignments.vote(vote.rater, vote.ballot, vote.choice)

    @router.post("/undo")
    def undo(ballot: Ballot) -> None:
        with _hiding_errors():
            assignments.undo(ballot.rater, ballot.ballot)

    return router
