"""Texts as token ids, for a model that reads them itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np

from dbtorch.core.contexts import ContextSpec, Field
from dbtorch.data.text.hub import full_name, is_folder, quiet_transformers, revision_of
from dbtorch.data.text.sentences import UNREADABLE_SHARE, unread_shares, warn_of_unreadable
from dbtorch.errors import DbtorchError, warn


def from_hub(kind: str, source: str, **options: Any) -> Any:
    """Load a Hugging Face model or tokenizer, without running any code that comes with it.

    `kind` is AutoModel or AutoTokenizer. `source` is a folder, NAME or NAME@REVISION.
    """
    name, _, revision = (source, "", "") if is_folder(source) else source.partition("@")
    try:
        loader = getattr(quiet_transformers(), kind)
    except ImportError:
        raise DbtorchError(
            "model=pretrained needs the `text` extra: pip install '.[text]'."
        ) from None
    try:
        return loader.from_pretrained(
            name, revision=revision or "main", trust_remote_code=False, **options
        )
    except Exception as error:  # the hub's client has no one class for its errors
        reason = str(error).strip().partition("\n")[0]
        raise DbtorchError(
            f"Can't load model.source={source} ({reason}). Check its name and your connection."
        ) from None


@cache
def _tokenizer(source: str) -> Any:
    return from_hub("AutoTokenizer", source)


@dataclass(frozen=True)
class Tokenizer:
    """The first `length` tokens, as the Hugging Face model `source` reads them."""

    source: str
    length: int

    @classmethod
    def of(cls, source: str, length: int) -> Self:
        """A tokenizer whose `source` is pinned: a folder's absolute path, or NAME@REVISION."""
        source = full_name(source)
        if not is_folder(source) and "@" not in source and (revision := revision_of(source)):
            source = f"{source}@{revision}"
        return cls(source, length)

    def spec(self, numbers: int) -> ContextSpec:
        """The shapes and types that `encode` gives, with this many `numbers` beside the texts."""
        fields = {
            "attention_mask": Field((self.length,), "bool", 2),
            "input_ids": Field((self.length,), "int32", len(_tokenizer(self.source))),
        }
        return ContextSpec(
            fields | ({"numbers": Field((numbers,), "float64", None)} if numbers else {})
        )

    def encode(
        self, columns: Sequence[Sequence[str]], numbers: np.ndarray
    ) -> dict[str, np.ndarray]:
        """B contexts from columns of B texts, which share the length, and other numbers [B, D]."""
        ids = np.zeros((len(numbers), self.length), np.int32)
        filled = np.zeros(len(numbers), int)
        share = self.length // len(columns)
        for texts in columns if len(numbers) else ():
            for row, tokens in enumerate(self._tokens(list(texts), share)):
                ids[row, filled[row] : filled[row] + len(tokens)] = tokens
                filled[row] += len(tokens)
        contexts = {"attention_mask": np.arange(self.length) < filled[:, None], "input_ids": ids}
        return contexts | ({"numbers": numbers} if numbers.shape[1] else {})

    def _tokens(self, texts: list[str], limit: int) -> list[list[int]]:
        tokenizer = _tokenizer(self.source)
        found = tokenizer(texts, truncation=True, max_length=limit, return_offsets_mapping=True)
        shares = zip(texts, unread_shares(texts, found, tokenizer.unk_token_id), strict=True)
        warn_of_unreadable(
            self.source, [text for text, share in shares if share > UNREADABLE_SHARE]
        )
        tokens = [ids[:limit] for ids in found["input_ids"]]
        if any(len(ids) == limit for ids in tokens):
            warn(
                f"The model reads only a text's first {limit} tokens. For more, raise model.length."
            )
        return tokens
