"""Keeping the guessed kinds of a study's columns true to the values that it has had."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dbtorch.errors import DbtorchError
from dbtorch.study.encoding import Encoding, EncodingChanged
from dbtorch.study.engines.fitting import Fitter
from dbtorch.study.store import queries
from dbtorch.study.store.transaction import Transaction

# Guessing again reads every question, so asking does it only as the duels grow by this factor.
GROWTH = 1.1


@dataclass(frozen=True)
class Reencoding:
    """The encoding for some new questions. It is found with no lock on the file."""

    fitter: Fitter
    before: Encoding | None
    encoding: Encoding
    features: dict[int, np.ndarray] = field(default_factory=dict)  # by stored question, if changed

    @classmethod
    def of(
        cls,
        fitter: Fitter,
        before: Encoding | None,
        contexts: Sequence[Any],
        candidates: Sequence[Any],
        repeats: Sequence[int],
    ) -> "Reencoding":
        """For new `contexts` that will be in `repeats` duels each, with all their `candidates`."""
        if before is None:
            return cls(fitter, None, fitter.guess_encoding(contexts, candidates, repeats))
        if before.suits(contexts) and (before.is_settled or not _is_due(fitter, sum(repeats))):
            return cls(fitter, before, before)
        stored = queries.stored_contexts(fitter.store)
        earlier = [each.context for each in stored]
        counts = [*(each.duels for each in stored), *repeats]
        if (encoding := fitter.revised(before, [*earlier, *contexts], counts)) == before:
            return cls(fitter, before, before)
        _check(fitter, before, encoding)
        vectors = zip(stored, fitter.vectors(earlier, encoding), strict=True)
        return cls(fitter, before, encoding, {each.question: vector for each, vector in vectors})

    def store(self, transaction: Transaction) -> None:
        """Write any change, with all the questions' new vectors."""
        if transaction.encoding() != self.before:
            raise EncodingChanged
        if self.encoding == self.before:
            return
        transaction.set_encoding(self.encoding)
        if self.before is not None:
            meanwhile = transaction.contexts_after(max(self.features, default=0))
            vectors = self.fitter.vectors(list(meanwhile.values()), self.encoding)
            transaction.set_features(self.features | dict(zip(meanwhile, vectors, strict=True)))


def _check(fitter: Fitter, before: Encoding, after: Encoding) -> None:
    """The user's own network may take only the width that it has had."""
    try:
        fitter.check(after, len(fitter.store.snapshot().arms))
    except DbtorchError as error:
        kinds = {name: column.kind for name, column in after.columns.items()}
        changed = [name for name in kinds if kinds[name] != before.columns[name].kind]
        raise DbtorchError(
            f"The values of {changed} show another kind than was guessed, which doesn't suit the "
            f"model. {error} Start a study with the kinds declared, as in context={kinds}, and "
            "import this one's export."
        ) from None


def _is_due(fitter: Fitter, added: int) -> bool:
    with fitter.store.transaction() as transaction:
        duels = transaction.last("duels")
    return int(math.log(1 + duels, GROWTH)) < int(math.log(1 + duels + added, GROWTH))
