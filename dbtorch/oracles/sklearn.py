"""An oracle made of any scikit-learn regressor, such as a forest or boosted trees."""

import warnings
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline

from dbtorch.core.actions import HeadName, Problem
from dbtorch.core.duels import Duels, Rounds
from dbtorch.errors import DbtorchError
from dbtorch.oracles.base import Committee, FitFailed
from dbtorch.oracles.heads import HEADS
from dbtorch.oracles.inputs import Inputs
from dbtorch.oracles.regressions import REGRESSIONS, Regression
from dbtorch.storage import State, estimators

_TRIAL_ROWS = 64
# No duel calls for a larger utility. One that was extrapolated would feed back on itself.
_LARGEST_VALUE = 4.0
_RISK_DUELS = 2048
_DOUBTED_WEIGHTS = 16
_BLOCK_NUMBERS = 2**22


class RegressorOracle(Committee):
    """`copies` of the estimator. The duels are dealt into folds, and each copy omits one."""

    def __init__(self, estimator: Any, copies: int, sweeps: int) -> None:
        self.estimator, self.copies, self.sweeps = estimator, copies, sweeps

    def start(self, problem: Problem, head: HeadName, seed: int) -> None:
        super().start(problem, head, seed)
        self.inputs = Inputs(problem, head)
        # A linear regressor would miss how the best action depends on the context, so it is also
        # given their products.
        self.regression: Regression = REGRESSIONS[head](problem, self.outputs, self._is_linear())
        self.members: tuple[Any, ...] = ()
        self._saved: tuple[tuple[Any, ...], list[np.ndarray]] = (), []
        self.squared_error = self.estimated_risk = 0.0

    def __deepcopy__(self, memo: dict[int, Any]) -> "RegressorOracle":
        """A fit replaces the members and the inputs, so copies may share them."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def _is_linear(self) -> bool:
        """Whether the regressor is linear, by a trial fit, which also shows a bad option early."""
        name, rng = type(self.estimator).__name__, np.random.default_rng(0)
        if not hasattr(self.estimator, "get_params") or is_classifier(self.estimator):
            raise DbtorchError(
                f"model=sklearn needs a scikit-learn regressor, and {name} isn't one. If it is a "
                "classifier, use the regressor of the same name."
            )
        actions = self.problem.actions
        rows = rng.normal(
            size=(_TRIAL_ROWS, self.problem.context_dim + (actions.dim or self.outputs))
        )
        try:
            trial = self._fitted(rows, rng.normal(size=_TRIAL_ROWS), 0)
        except (TypeError, ValueError) as error:
            raise DbtorchError(f"{name} can't be fitted: {error}") from error
        alone = trial.steps[-1][1] if isinstance(trial, Pipeline) else trial
        return hasattr(alone, "coef_")

    def _fitted(self, rows: np.ndarray, targets: np.ndarray, seed: int) -> Any:
        estimator = clone(self.estimator)
        unseeded = [
            name
            for name, value in estimator.get_params().items()
            if name.endswith("random_state") and value is None
        ]
        return estimator.set_params(**dict.fromkeys(unseeded, seed)).fit(rows, targets)

    def _outputs(self, member: Any, inputs: Inputs, rounds: Rounds) -> np.ndarray:
        """[B, O]."""
        width = HEADS[self.head].width(self.problem.actions, rounds)
        size = 1 + _BLOCK_NUMBERS // (width * self.regression.row_width)
        parts = [np.empty((0, width))]
        for row in range(0, len(rounds), size):
            some = rounds[row : row + size]
            offered = some.candidates if self.head == "reward" else None
            candidates = None if offered is None else inputs.actions(offered)
            contexts = inputs.contexts(some.contexts)
            parts.append(self.regression.outputs(_predictor(member), contexts, candidates))
        return np.concatenate(parts) / inputs.output_scale

    def _chances(self, logits: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.head == "pairwise":
            return super()._chances(logits, variances)
        # These regressions take 2 P - 1 to be half the logit.
        return (0.5 + logits / 4).clip(0, 1), np.full_like(logits, 1 / 4)

    def opinions(self, rounds: Rounds) -> np.ndarray:
        return np.stack([self._outputs(one, self.inputs, rounds) for one in self.members], 1)

    def _scaled(self, duels: Duels, inputs: Inputs) -> Duels:
        first, second = inputs.actions(duels.first), inputs.actions(duels.second)
        return Duels(inputs.contexts(duels.contexts), first, second, duels.outcome)

    def fit(self, duels: Duels) -> None:
        regression, inputs = self.regression, Inputs(self.problem, self.head)
        inputs.adapt(duels.contexts, duels)
        rows = regression.rows(scaled := self._scaled(duels, inputs))
        folds = self._folds(len(duels)).repeat(len(rows) // len(duels))
        values = np.zeros(len(rows))
        try:
            if self.members and regression.builds_on_last_fit:
                values = self._out_of_fold(regression.rows(self._scaled(duels, self.inputs)), folds)
                if self.head == "embedding":  # phi's units follow the actions'
                    values *= np.tile(inputs.output_scale / self.inputs.output_scale, len(duels))
            self.inputs = inputs
            for _ in range(self.sweeps if regression.builds_on_last_fit else 1):
                targets = regression.targets(values.clip(-_LARGEST_VALUE, _LARGEST_VALUE), scaled)
                samples = ((folds != copy) | (len(duels) == 1) for copy in range(self.copies))
                self.members = tuple(
                    self._fitted(rows[sample], targets[sample], (self.seed + copy) % 2**31)
                    for copy, sample in enumerate(samples)
                )
                values = self._out_of_fold(rows, folds)
        except ValueError as error:  # such as fewer rows than neighbours
            raise FitFailed(f"{type(self.estimator).__name__} said: {error}") from None
        if not np.isfinite(values).all():
            raise FitFailed(f"{type(self.estimator).__name__} predicted NaN or infinity.")
        errors = expit(regression.logits(values, scaled)) - duels.outcome
        self.squared_error, self.evidence = float(np.mean(errors**2)), regression.evidence(duels)
        self.estimated_risk = len(duels) * self._mean_risk(scaled[:: 1 + len(duels) // _RISK_DUELS])

    def _folds(self, size: int) -> np.ndarray:
        """Even, stable as duels are added, and out of step with any cycle in the contexts."""
        shuffles = np.random.default_rng(0).random((1 + size // self.copies, self.copies))
        return shuffles.argsort(1).ravel()[:size]

    def _out_of_fold(self, rows: np.ndarray, folds: np.ndarray) -> np.ndarray:
        """Each row's prediction by the copy that never saw it. A deep tree echoes its target."""
        values = np.zeros(len(rows))
        for copy in np.unique(folds):
            values[folds == copy] = _predictor(self.members[copy])(rows[folds == copy])
        return values

    def _mean_risk(self, scaled: Duels) -> float:
        """The variance of the copies' mean 2 P - 1, averaged over some duels.

        The jackknife's formula would count a randomised regressor's own noise many times over.
        """
        rows = self.regression.rows(scaled)
        logits = [self.regression.logits(_predictor(one)(rows), scaled) for one in self.members]
        return float(np.var(2 * expit(logits), 0, ddof=1).mean() / self.copies)

    def shared_doubt(self) -> np.ndarray:
        """A small linear model's variance. The copies can agree about an arm they hardly saw."""
        weights = min(self.problem.context_dim + 1, _DOUBTED_WEIGHTS)
        return 4 * weights / (self.evidence + weights) / self.inputs.output_scale**2

    def inflation(self, members: int) -> float:
        """The jackknife's: the copies share most of their duels, so they differ too little."""
        return (members - 1) / members

    def risk(self) -> float:
        return self.estimated_risk

    def metrics(self) -> dict[str, float]:
        return {"oracle_loss": self.squared_error}

    def state(self) -> State:
        # Dumping is slow, and stamps the time into the bytes.
        if self._saved[0] is not self.members:
            self._saved = self.members, [estimators.save_fitted(one) for one in self.members]
        return {
            "inputs": self.inputs.state(),
            "regressors": self._saved[1],
            "evidence": self.evidence,
            "loss": self.squared_error,
            "risk": self.estimated_risk,
        }

    def restore(self, state: State) -> None:
        self.inputs.restore(state["inputs"])
        self.evidence = state["evidence"]
        like = clone(self.estimator)
        self.members = tuple(estimators.load_fitted(one, like) for one in state["regressors"])
        self.squared_error, self.estimated_risk = state["loss"], state["risk"]


def _predictor(member: Any) -> Any:
    def predict(rows: np.ndarray) -> np.ndarray:
        with warnings.catch_warnings():
            # LightGBM names the columns itself, and then misses the names.
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            return np.asarray(member.predict(rows), float).reshape(len(rows))

    return predict
