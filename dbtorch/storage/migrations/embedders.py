"""Format 2 knew a folder's embedder by one hash of all the files there, a README too."""

import hashlib
from functools import cache
from pathlib import Path

from dbtorch.errors import warn


def warn_if_changed(folder: str, revision: str) -> None:
    """Such a hash can't tell whether the model itself has changed, so it refuses nothing."""
    files = sorted(file for file in Path(folder).rglob("*") if file.is_file())
    if revision != _hash(tuple((file, file.stat().st_mtime_ns) for file in files)):
        warn(
            f"The text model in {folder} has changed since it was first used here, so its "
            "vectors may no longer match what was learned. Restore it, or start afresh."
        )


@cache
def _hash(files: tuple[tuple[Path, int], ...]) -> str:
    digest = hashlib.sha256()
    for path, _ in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]
