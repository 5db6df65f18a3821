"""Names and revisions of Hugging Face models, so that a stored name keeps its weights."""

import io
import logging
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from dbtorch.data.text.folders import Part, digest_of, is_folder

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def quiet_transformers() -> Any:
    """Import transformers with no banners or progress bars. It may raise ImportError."""
    with redirect_stdout(io.StringIO()):  # it prints a banner where WANDB_MODE is offline
        import transformers
    transformers.logging.disable_progress_bar()
    for library in ("transformers", "sentence_transformers", "huggingface_hub"):
        logging.getLogger(library).setLevel(logging.ERROR)
    return transformers


def full_name(model: str) -> str:
    """A folder's absolute path, or a hub model's name with the default model spelled in full."""
    if is_folder(model):
        return str(Path(model).expanduser().resolve())
    return DEFAULT_MODEL if model == Path(DEFAULT_MODEL).name else model


def revision_of(model: str, last: Part = Part.MODULES) -> str:
    """A hub model's commit, or a folder's digest up to `last`. Empty if there is no such model."""
    if is_folder(model):
        return digest_of(model, last)
    for name in (model, f"sentence-transformers/{model}"):
        for only_cached in (True, False):
            try:
                from huggingface_hub import hf_hub_download

                file = hf_hub_download(name, "config.json", local_files_only=only_cached)
            except Exception:  # the hub's client has no one class for its errors
                continue
            return Path(file).parent.name
    return ""
