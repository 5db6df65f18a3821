"""Texts as token ids, for a model that reads them itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np

from dbtorch.core.contexts import ContextSpec, Field
from dbtorch.data.text.folders import Part, is_digest, is_folder, locate
from dbtorch.data.text.hub import full_name, quiet_transformers, revision_of
from dbtorch.data.text.sentences import UNREADABLE_SHARE, unread_shares, warn_of_unreadable
from dbtorch.data.text.weights import copy_into_memory, has_decoder, load_failure, load_whole
from dbtorch.errors import DbtorchError, warn

_NO_WEIGHTS = "#config"


def pinned_source(source: str) -> str:
    """`source` as FOLDER@DIGEST, with an absolute path, or as NAME@REVISION."""
    source = full_name(source)
    if is_folder(source) or not ("@" in source or source.endswith(_NO_WEIGHTS)):
        revision = revision_of(source, Part.WEIGHTS)
        return f"{source}@{revision}" if revision else source
    return source


def without_weights(source: str) -> str:
    """A source that gives only `source`'s architecture, for weights that are stored elsewhere."""
    return pinned_source(source).removesuffix(_NO_WEIGHTS) + _NO_WEIGHTS


def name_and_revision(source: str) -> tuple[str, str]:
    source = source.removesuffix(_NO_WEIGHTS)
    name, at, revision = source.rpartition("@")
    return (name, revision) if at and not is_folder(source) else (source, "")


def from_hub(kind: str, source: str, **options: Any) -> Any:
    """Load a Hugging Face model or tokenizer, without running any code that comes with it.

    `kind` is AutoModel or AutoTokenizer. `source` is a folder, a name, or what `pinned_source` or
    `without_weights` gave.
    """
    try:
        transformers = quiet_transformers()
    except ImportError:
        raise DbtorchError(
            "model=pretrained needs the `text` extra: pip install '.[text]'."
        ) from None
    loader, (name, revision) = getattr(transformers, kind), name_and_revision(source)
    reads_weights = kind != "AutoTokenizer" and not source.endswith(_NO_WEIGHTS)
    if is_digest(revision):
        name, revision = locate(name, revision, Part.WEIGHTS if reads_weights else Part.CONFIG), ""
    where = {"revision": revision or "main", "trust_remote_code": False}
    try:
        if kind == "AutoTokenizer":
            return loader.from_pretrained(name, **where, **options)
        if reads_weights:
            copy_into_memory(model := load_whole(loader, name, **where, **options))
        else:
            config = transformers.AutoConfig.from_pretrained(name, **where)
            model = loader.from_config(config, dtype=options.get("dtype"), trust_remote_code=False)
            model.eval()
    except Exception as error:  # the hub's client has no one class for its errors
        raise load_failure(name, error) from None
    if has_decoder(model):
        model.config.is_encoder_decoder = True
    return model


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
        """A tokenizer whose `source` is pinned, so that it always means the same files."""
        return cls(pinned_source(source), length)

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
            name_and_revision(self.source)[0],
            [text for text, share in shares if share > UNREADABLE_SHARE],
        )
        tokens = [ids[:limit] for ids in found["input_ids"]]
        if any(len(ids) == limit for ids in tokens):
            warn(
                f"The model reads only a text's first {limit} tokens. For more, raise model.length."
            )
        return tokens
