"""A study's stored answers, as the duels that a learner takes."""

import numpy as np

from dbtorch.core.actions import Arms, Candidates, HeadName, Problem
from dbtorch.core.contexts import Contexts, ContextSpec
from dbtorch.core.duels import Duels
from dbtorch.errors import DbtorchError
from dbtorch.study.encoding import Encoding, EncodingChanged
from dbtorch.study.store import queries
from dbtorch.study.store.rows import VECTOR, Snapshot
from dbtorch.study.store.store import Store


class Renamed(DbtorchError):
    def __init__(self) -> None:
        super().__init__("An arm was renamed meanwhile. Try again.")


def problem_of(encoding: Encoding | None, arms: int, head: HeadName = "utility") -> Problem:
    if encoding and encoding.candidate:
        return Problem(
            Candidates(encoding.candidate.dim, 2), head="embedding", contexts=encoding.spec
        )
    return Problem(Arms(arms), head=head, contexts=encoding and encoding.spec)


def with_codes(store: Store, snapshot: Snapshot) -> Encoding | None:
    """The study's encoding, with codes for the categories in the `snapshot`'s answers."""
    if snapshot.encoding is None or not snapshot.encoding.needs_codes:
        return snapshot.encoding
    features, weights = bytearray(), []
    for context, weight in queries.answered_features(store, snapshot.last_answer):
        features += context
        weights.append(weight)
    contexts = _contexts_in(store, features, len(weights), snapshot)
    return snapshot.encoding.fitted(contexts, np.array(weights, float))


def _contexts_in(store: Store, features: bytearray, count: int, snapshot: Snapshot) -> np.ndarray:
    """[count, D], from a long read that another caller may have re-encoded half of."""
    encoding, numbers = snapshot.encoding, np.frombuffer(features, VECTOR)
    size = encoding.size if encoding else 0
    if len(numbers) != count * size or (count and store.snapshot().encoding != encoding):
        raise EncodingChanged
    return numbers.reshape(count, size)


def stored_duels(store: Store, snapshot: Snapshot, encoding: Encoding | None, after: int) -> Duels:
    """The `snapshot`'s answers `after` that number, as they were given."""
    rows = queries.encoded_answers(store, snapshot.last_answer, after)
    places = {name: place for place, name in enumerate(snapshot.arms)}
    contexts, actions, sides, outcomes, known = bytearray(), bytearray(), [], [], []
    weights = []
    for features, first, second, vectors, outcome, weight in rows:
        weights.append(weight)
        contexts += features
        known.append(bool(features))
        outcomes.append(outcome)
        if places:
            if first not in places or second not in places:
                raise Renamed
            sides += [places[first], places[second]]
        else:
            actions += vectors or b""
    pairs: np.ndarray
    problem = problem_of(encoding, len(places))
    if isinstance(problem.actions, Arms):
        pairs = np.array(sides, np.intp).reshape(-1, 2)
    else:
        pairs = np.frombuffer(actions, VECTOR).reshape(-1, 2, problem.actions.dim)
    stored = _contexts_in(store, contexts, sum(known), snapshot)
    inputs = encoding.inputs(stored) if encoding else stored
    filled = _filled(inputs, np.array(known, bool), problem.spec)
    played = filled, pairs[:, 0], pairs[:, 1], np.array(outcomes, float)
    if all(weight == 1 for weight in weights):
        return Duels(*played)
    return Duels(*played, np.array(weights, float))


def _filled(contexts: np.ndarray, known: np.ndarray, spec: ContextSpec) -> Contexts:
    """N contexts. A vote that was imported without one counts for the average, or for no text."""
    if known.all():
        return spec.unflatten(contexts)
    usual = contexts.mean(0) if known.any() and spec.is_vector else np.zeros(spec.size)
    filled = np.tile(usual, (len(known), 1))
    filled[known] = contexts
    return spec.unflatten(filled)
