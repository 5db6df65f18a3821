"""Long reads that give one value for each answer, in the order received."""

from collections.abc import Iterator

from dbtorch.study.records import key_of, vote_id_of
from dbtorch.study.store.queries import scan
from dbtorch.study.store.rows import Snapshot
from dbtorch.study.store.store import Store

_DUELS = "answers JOIN duels ON duels.number = duel"
_SO_FAR = "answers.number <= ?"


def answer_keys(store: Store, snapshot: Snapshot, last: int) -> Iterator[int]:
    """A digest of each vote's id and rater, which is the same in a copy or an imported export."""
    rows = scan(store, "vote_id, id, duels.time, rater", _DUELS, _SO_FAR, last)
    for vote_id, duel_id, time, rater in rows:
        yield key_of(vote_id or vote_id_of(duel_id, time, snapshot.salt), rater)


def offer_sizes(store: Store, last: int) -> Iterator[int]:
    """How many arms or candidates each pair was drawn from."""
    tables = f"{_DUELS} JOIN questions ON questions.number = duels.question"
    return (offered.count(1) for (offered,) in scan(store, "offered", tables, _SO_FAR, last))
