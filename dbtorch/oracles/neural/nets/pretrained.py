"""The encoder of `model=pretrained`: a Hugging Face model, fine-tuned or frozen."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from dbtorch.core.contexts import Contexts, ContextSpec, each, flatten, take
from dbtorch.core.devices import pick_device, to_tensor
from dbtorch.data.text.tokens import from_hub
from dbtorch.errors import DbtorchError
from dbtorch.oracles.neural.nets.sequences import PooledEncoder, checked_ids, holds_tokens

_BATCH = 32
_MAX_REMEMBERED = 2**17


class TextEncoder(PooledEncoder):
    def __init__(self, source: str, spec: ContextSpec) -> None:
        super().__init__(spec)
        if not holds_tokens(self.field):
            raise DbtorchError(
                "model=pretrained reads text, and these contexts have none. Name a column of "
                "texts with env.context, or give token ids as `input_ids` and `attention_mask`."
            )
        # On a GPU, transformers would otherwise fetch compiled kernels from the hub, and run them.
        model = from_hub("AutoModel", source, dtype=torch.float32, use_kernels=False)
        config = model.config
        self.model = model.get_encoder() if config.is_encoder_decoder else model
        self.vocabulary, self.padding = config.vocab_size, config.pad_token_id
        if (length := self.field.shape[0]) > getattr(config, "max_position_embeddings", length):
            raise DbtorchError(
                f"{source} reads up to {config.max_position_embeddings} tokens, and the contexts "
                f"have {length}. Shorten them, or lower model.length."
            )
        self._checked(torch.tensor((self.field.levels or 1) - 1))
        self.width = config.hidden_size + self.others_width

    def _checked(self, ids: Tensor) -> Tensor:
        return checked_ids(ids, self.vocabulary, "Use the tokenizer of model.source.")

    def default_mask(self, sequence: Tensor) -> Tensor:
        return sequence.long() != (-1 if self.padding is None else self.padding)

    def encode(self, sequence: Tensor, mask: Tensor | None) -> Tensor:
        assert mask is not None
        # Places that the whole batch leaves empty would only cost time.
        length = int(mask.any(0).nonzero().max()) + 1
        ids, mask = self._checked(sequence[:, :length]), mask[:, :length]
        return self.model(input_ids=ids, attention_mask=mask.long()).last_hidden_state


class FrozenEncoder:
    """Encodes each context once. It never changes, so an oracle's copies share it."""

    def __init__(self, source: str, spec: ContextSpec, device: str) -> None:
        self.device = pick_device(device)
        self.encoder = TextEncoder(source, spec).to(self.device).eval()
        self.width = self.encoder.width
        self.remembered: dict[bytes, np.ndarray] = {}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    @torch.no_grad()
    def __call__(self, contexts: Contexts) -> np.ndarray:
        """[B, width]."""
        if len(self.remembered) > _MAX_REMEMBERED:
            self.remembered = {}
        known, keys = self.remembered, [row.tobytes() for row in flatten(contexts)]
        new = np.array(
            list({key: row for row, key in enumerate(keys) if key not in known}.values())
        )
        for start in range(0, len(new), _BATCH):
            rows = new[start : start + _BATCH]
            tensors = each(lambda x: to_tensor(x, self.device, torch.float32), take(contexts, rows))
            vectors = self.encoder(tensors).cpu().numpy()
            known.update(zip((keys[row] for row in rows), vectors, strict=True))
        return np.array([known[key] for key in keys], float).reshape(len(keys), self.width)
