"""What is chosen when a study is created, and the learner that it describes."""

import copy
import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from dbtorch.errors import DbtorchError, warn
from dbtorch.learners import LEARNERS, Learner, OracleLearner
from dbtorch.learners.saving import describe_learner, left_out, pin_source, rebuild_learner
from dbtorch.storage import State

Control = Literal["side", "length", "rater"]
DEFAULT_LEARNER = "thompson"
# A study has no horizon. Learners that need one to set their rates are told this.
HORIZON = 100_000
# An answer costs far more than a fit, so epochs are shorter than in a simulation.
SCHEDULE = {"name": "practical", "min_epoch": 8, "growth": 0.1}
# By `distinct`. Where an arm may meet itself, a random pair takes the place of a duel with no
# regret at all, so fewer are affordable.
FLOORS = {True: 0.1, False: 0.03}


@dataclass(frozen=True)
class StudyConfig:
    seed: int
    distinct: bool
    floor: float
    auto_refit: bool
    learner: State
    context: dict[str, str] | None  # the columns and their kinds, if they were declared
    text: str
    control: Sequence[str] = ()
    space: State | None = None

    @property
    def window(self) -> int | None:
        return self.learner.get("schedule", {}).get("window")


@dataclass(frozen=True)
class Runtime:
    """What a file can't hold: the user's network or whole learner, and this process's choices."""

    net: Any = None
    learner: Learner | None = None
    device: str | None = None  # this process's, in place of the stored one
    waits_for_training: bool = True  # if not, only `refit` does

    def device_for(self, description: State) -> str:
        own = self.learner.device if isinstance(self.learner, OracleLearner) else None
        return self.device or own or description.get("device", "auto")

    def build(self, description: State) -> Learner:
        """A learner that has not been started."""
        if description["name"] == "custom" and self.learner is not None:
            learner = copy.deepcopy(self.learner)
            if "@" in (source := description.get("model", {}).get("source", "")):
                pin_source(learner, source)
        else:
            learner = rebuild_learner(description, self.net)
        if isinstance(learner, OracleLearner):
            learner.device = self.device_for(description)
        return learner

    def check(self, description: State) -> None:
        """Raise if code that `description` needs is missing."""
        if {description["name"], description.get("model", {}).get("name")} & {"custom", "sklearn"}:
            self.build(description)


def describe_choice(
    learner: Any, model: Any, distinct: bool, window: int | None
) -> tuple[State, Runtime]:
    """`Study.create`'s arguments, as what can be stored and what can't."""
    if isinstance(learner, Learner):
        if model is not None:
            raise DbtorchError("This learner is already built. Give `model` to make_learner.")
    else:
        learner = _named(DEFAULT_LEARNER if learner is None else learner, model, distinct)
    if window is not None:
        if not isinstance(learner, OracleLearner):
            raise DbtorchError("`window` needs a learner with an oracle, such as thompson.")
        OracleLearner.__post_init__(learner := copy.copy(learner))
        learner.schedule = dataclasses.replace(learner.schedule, window=window)
    description = describe_learner(learner)
    if description["name"] == "custom":
        return description, Runtime(learner=learner)
    if description.get("schedule", SCHEDULE)["growth"] is None:
        raise DbtorchError("That schedule needs a horizon, and a study has none. Set its growth.")
    if lost := left_out(learner):
        warn(f"A study's file can't hold {', '.join(lost)}, so its fits go without.")
    if not isinstance(learner, OracleLearner):
        return description, Runtime()
    return description, Runtime(learner.model.custom_code(), device=learner.device)


def _named(choice: Any, model: Any, distinct: bool) -> Learner:
    options = dict(choice) if isinstance(choice, Mapping) else {"name": choice}
    factory: Any = LEARNERS.factory(options.get("name", ""))
    if any(field.name == "schedule" for field in dataclasses.fields(factory)):
        options.setdefault("schedule", SCHEDULE)
    if distinct and options["name"] == "thompson":
        # Every duel has a challenger anyway, and narrowed draws would overlook the true one.
        options.setdefault("width", 1.0)
    if options["name"] == "planner":
        options.setdefault("known_horizon", False)
    return LEARNERS.make(options if model is None else options | {"model": model})


def first_epoch(learner: Learner) -> int:
    """The number of answers before the first fit."""
    schedule: Any = getattr(learner, "schedule", None)
    return schedule.epoch_end(1, 0, HORIZON) if hasattr(schedule, "epoch_end") else 1
