"""Which of a log's votes are new to a study, which it knows, and which correct a stored one."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dbtorch.data.io.table import joint_codes
from dbtorch.data.text.chats import chat_text, is_chat
from dbtorch.errors import DbtorchError
from dbtorch.study.io import overlap
from dbtorch.study.io.identity import ALL_NEW, WHOLE_ROW, Identity
from dbtorch.study.io.incoming import Incoming
from dbtorch.study.questions import Question
from dbtorch.study.records import Name, key_of, vote_id_of
from dbtorch.study.store import queries
from dbtorch.study.store.rows import KnownDuel, LogRow, Snapshot, StoredVote
from dbtorch.study.store.store import Store

_OWN_ID = re.compile(r"q[0-9]+-[a-z]+(-[0-9a-f]+)?")
_CHOICES = (
    f"Name the column that identifies a vote with `id`. Or give id={ALL_NEW!r} if each row is a "
    f"new vote, or id={WHOLE_ROW!r} if equal rows are the same vote."
)


class Matching:
    """Compares N incoming votes with the stored ones.

    `rows` has a row for each incoming vote that repeats no other, under its place in the log.
    Its `duel` numbers the stored duel with its id, or is 0. Its `place` is that of the same vote in
    `stored`, or -1, and `unnamed` marks those that were stored with less to know them by.
    """

    def __init__(
        self,
        votes: Incoming,
        identity: Identity,
        store: Store,
        snapshot: Snapshot,
        logs: dict[int, LogRow],
    ) -> None:
        self._votes, self._identity, self._store, self._salt = votes, identity, store, snapshot.salt
        questions = np.array([key_of(*question.stored()) for question in votes.questions])
        rows = pd.DataFrame(
            {
                "vote_id": pd.Series(identity.ids, dtype=object),
                "rater": pd.Series(identity.raters, dtype=object),
                "first": pd.Series(votes.first, dtype=object),
                "second": pd.Series(votes.second, dtype=object),
                "question_key": questions[votes.question_of],
                "outcome": votes.outcome,
                "weight": 1.0 if votes.weight is None else votes.weight,
                "time": np.floor(identity.seconds),
                "row_key": identity.row_keys,
            }
        ).assign(duel=0, place=-1, unnamed=False)
        self.rows = self._without_repeats(rows)
        stored = pd.DataFrame(queries.stored_votes(store), columns=StoredVote._fields, dtype=object)
        numbers = dict.fromkeys(
            ["number", "duel", "log", "row_key", "time", "question_key"], np.int64
        )
        types = numbers | {"outcome": float, "weight": float, "retracted": bool, "imported": bool}
        self.stored = stored.astype(types)
        self.stored["layout"] = self._of_logs({number: log.layout for number, log in logs.items()})
        self.stored["timed"] = (
            self._of_logs({number: log.timed for number, log in logs.items()}) > 0
        )
        if identity.rule != ALL_NEW:
            self._match_ids()
            self._match_rows()
            self._match_contents()
            self._match_altered_texts()

    def _of_logs(self, values: dict[int, int]) -> np.ndarray:
        by_number = np.zeros(max(values, default=0) + 1, np.int64)
        by_number[list(values)] = list(values.values())
        return by_number[self.stored.log]

    def changed(self) -> pd.DataFrame:
        """The `rows` whose stored vote has another verdict or weight."""
        rows = self.rows[self.rows.place >= 0]
        then, now = (part[["outcome", "weight"]] for part in (self.stored.iloc[rows.place], rows))
        return rows.loc[np.any(~np.isclose(then, now, rtol=1e-9, atol=1e-9), axis=1)]

    def _without_repeats(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Of one rater's rows under one id, the latest counts."""
        named = rows[rows.vote_id != ""]
        if named.vote_id.is_unique:
            return rows[(rows.vote_id != "") | ~self._identity.repeats].copy()
        named = named.iloc[np.argsort(self._identity.seconds[named.index], kind="stable")]
        distinct = named.drop_duplicates(["vote_id", "rater", "row_key"], keep="last")
        latest = distinct.drop_duplicates(["vote_id", "rater"], keep="last")
        self._check_corrections(len(distinct) - len(latest), len(latest))
        others = rows[(rows.vote_id == "") & ~self._identity.repeats]
        return pd.concat([latest, others]).sort_index()

    def _check_corrections(self, changed: int, among: int) -> None:
        """An id that we guessed may be a question's or a row's, and not a vote's."""
        if self._identity.id_is_guessed and changed > max(1, among / 10):
            raise DbtorchError(
                f"{self._votes.table.source}: {changed:,} of {among:,} ids in "
                f"{self._identity.id_column!r} come again with other cells. If those are "
                f"corrections, give id={self._identity.id_column!r}. Otherwise: {_CHOICES}"
            )

    def _duels_by_id(self) -> pd.DataFrame:
        fields = list(KnownDuel._fields)
        named = self.stored[self.stored.vote_id != ""].drop_duplicates("vote_id")
        duels = named.assign(id="", time=0)[fields].set_index("vote_id").assign(own=False)
        if any(map(_OWN_ID.fullmatch, self.rows.vote_id)):
            own = pd.DataFrame(queries.known_duels(self._store), columns=fields, dtype=object)
            ids = [vote_id_of(*duel, self._salt) for duel in zip(own.id, own.time, strict=True)]
            own = own.assign(own=True)
            duels = pd.concat([duels, own.set_axis(ids), own.set_axis(own.id)])
        return duels[~duels.index.duplicated()]

    def _match_ids(self) -> None:
        if not self._identity.id_column:
            return
        duels = self._duels_by_id()
        found = duels.index.get_indexer(pd.Index(self.rows.vote_id))
        rows, duels = self.rows[found >= 0], duels.iloc[found[found >= 0]]
        duels = duels.set_axis(rows.index)
        same, swapped = self._compare(rows, duels)
        if not (same | swapped).all():
            row = rows.index[int(np.argmin(same | swapped))]
            raise DbtorchError(
                f"{self._votes.table.where(row)}: the study has another duel with the "
                f"{self._identity.id_column} {rows.vote_id[row]!r:.60}. {_CHOICES}"
            )
        self.rows.loc[rows.index, "duel"] = duels.duel.astype(np.int64)
        self.rows.loc[rows.index[~same], "outcome"] = 1 - rows.outcome[~same]
        # An answer that was given again since its retraction comes first.
        answers = self.stored.drop_duplicates(["duel", "rater"])[["duel", "rater"]]
        pairs = self.rows.loc[rows.index, ["duel", "rater"]]
        places = pairs.merge(answers.assign(at=answers.index), how="left")["at"]
        self.rows.loc[rows.index, "place"] = places.fillna(-1).to_numpy(np.int64)
        self._match_blank_raters()
        known = self.rows[self.rows.place >= 0]
        stored = self.stored.iloc[known.place].set_axis(known.index)
        is_later = stored.timed & known.time.notna() & (stored.time != known.time)
        self._check_corrections(len(self.changed().index.union(known.index[is_later])), len(known))

    def _match_blank_raters(self) -> None:
        """A log may have gained or lost its column of raters."""
        rows = self.rows[self.rows.duel > 0].drop_duplicates("duel", keep=False)
        if (rows := rows[rows.place < 0]).empty:
            return
        stored = self.stored.drop_duplicates("duel", keep=False)
        stored = stored[stored.imported & (stored.layout != self._identity.layout)]
        places = pd.Index(stored.duel).get_indexer(pd.Index(rows.duel))
        is_blank = np.append(stored.rater == "", False)[places] | (rows.rater == "").to_numpy()
        self._note(rows, stored, np.where(is_blank, places, -1), True)

    def _compare(self, rows: pd.DataFrame, duels: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Whether each row has its stored duel's sides in their order, or in the other."""
        votes, own = self._votes, duels.own.to_numpy(bool) | (self._votes.ids is not None)
        sides, stored = (part[["first", "second"]].to_numpy(object) for part in (rows, duels))
        if votes.has_candidates:  # whose ids a CSV turns into texts
            sides, stored = sides.astype(str), stored.astype(str)
        same, swapped = (sides == stored).all(1), (sides[:, ::-1] == stored).all(1)
        keys = duels.question_key.to_numpy(np.int64)
        if votes.has_candidates:
            asked = (votes.questions[place] for place in votes.question_of[rows.index])
            swapped = same & (keys == [key_of(*_swapped(each).stored()) for each in asked])
        if votes.has_candidates or self._identity.id_is_guessed:
            blank = key_of("null", "null")
            now = rows.question_key.to_numpy()
            same &= own | (keys == now) | (keys == blank) | (now == blank)
        same |= rows.row_key.isin(self.stored.row_key).to_numpy() & ~swapped
        # A judge is often shown each pair in both orders, under the pair's id.
        return same, swapped & ~(votes.ordered and self._identity.id_is_guessed)

    def _open(self, candidates: pd.Series, has_id: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The unmatched rows with or without an id, and the stored `candidates` they could be."""
        rows, stored = self.rows, self.stored
        rows = rows[(rows.place < 0) & (rows.duel == 0) & ((rows.vote_id != "") == has_id)]
        if has_id:
            candidates = candidates & (stored.vote_id == "") & stored.imported
        free = candidates & ~stored.index.isin(self.rows.place)
        return rows, stored[free].sort_values("number")

    def _note(
        self, rows: pd.DataFrame, stored: pd.DataFrame, places: np.ndarray, unnamed: bool
    ) -> None:
        found = rows.index[places >= 0]
        self.rows.loc[found, "place"] = stored.index[places[places >= 0]]
        self.rows.loc[found, "unnamed"] = unnamed

    def _match_rows(self) -> None:
        """Against the votes of logs with the same columns."""
        identity = self._identity
        for has_id in (False, True):
            rows, stored = self._open(self.stored.layout == identity.layout, has_id)
            keys = stored.row_key.to_numpy(), rows.row_key.to_numpy()
            if has_id or identity.has_clock or identity.rule == WHOLE_ROW:
                self._note(rows, stored, overlap.paired(*keys), has_id)
                continue
            places, doubtful = overlap.overlap(keys[0], stored.log.to_numpy(), keys[1])
            if doubtful:
                raise DbtorchError(
                    f"{self._votes.table.source}: {doubtful:,} of its rows equal votes that were "
                    f"imported before, and no id or time tells if they are the same. {_CHOICES}"
                )
            self._note(rows, stored, places, False)

    def _match_contents(self) -> None:
        """Against votes that came with other columns, or before a study kept its rows' keys."""
        other = self.stored.layout != self._identity.layout
        timed = self.stored.timed & bool(np.isfinite(self._identity.seconds).any())
        for has_id in (False, True):
            for with_time in (True, False):
                rows, stored = self._open(other & (timed == with_time), has_id)
                if len(rows) and len(stored):
                    self._note(rows, stored, self._by_content(rows, stored, with_time), True)

    def _match_altered_texts(self) -> None:
        """Up to format 3, an import trimmed responses, and left their prompts in them."""
        for has_id in (False, True) if self._votes.has_candidates else ():
            rows, stored = self._open((self.stored.log == 0) & self.stored.imported, has_id)
            if len(rows) and len(stored):
                earlier = queries.imported_candidates(self._store)
                asked = (self._votes.questions[at] for at in self._votes.question_of[rows.index])
                then = np.array([_last_words(earlier[duel]) for duel in stored.duel])
                now = np.array([_last_words(question.candidates or {}) for question in asked])
                self._note(rows, stored, overlap.runs(then, stored.time.to_numpy(), now), True)

    def _by_content(self, rows: pd.DataFrame, stored: pd.DataFrame, with_time: bool) -> np.ndarray:
        def keys(*columns: str) -> list[np.ndarray]:
            cells = (np.append(stored[name], rows[name]) for name in columns)
            codes = joint_codes([pd.factorize(each, use_na_sentinel=False)[0] for each in cells])
            # Scrambled, so that no run of their bytes can match out of step.
            return np.split(pd.util.hash_array(codes + 1), [len(stored)])

        duel = ["first", "second", "question_key", *["time"] * with_time]
        duel += ["rater"] * bool((stored.rater != "").any() and (rows.rater != "").any())
        then, now = keys(*duel, "outcome", "weight")
        if self._identity.rule == WHOLE_ROW or (with_time and self._identity.has_clock):
            return overlap.paired(then, now)
        logs = np.where(stored.log > 0, -stored.log, stored.time)
        if (places := overlap.aligned(then, now)).max() < 0:
            return overlap.overlap(then, logs, now)[0]
        then, now = keys(*duel)
        return np.where(then[places] == now, places, -1)


def _last_words(candidates: dict[Name, Any]) -> int:
    texts = (chat_text(each) if is_chat(each) else str(each) for each in candidates.values())
    return key_of(*("".join(text.split()[-1:]) for text in texts))


def _swapped(question: Question) -> Question:
    assert question.candidates is not None
    sides = zip(question.candidates, reversed(question.candidates.values()), strict=True)
    return replace(question, candidates=dict(sides))
