"""The check that a command makes before it writes a file of the user's choosing."""

import os
from pathlib import Path

from dbtorch.errors import DbtorchError


def check_destination(path: Path, overwrite: bool, *inputs: Path | str | None) -> None:
    """Raise if the file `path` can't be written, is one of the `inputs`, or must be kept."""
    if not path.parent.is_dir() or path.is_dir():
        raise DbtorchError(f"Can't write {path}. Name a file in a folder that exists.")
    sources = [Path(source).expanduser() for source in inputs if source]
    if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
        raise DbtorchError(f"{path} is an input. Choose another name for the output.")
    if os.path.lexists(path) and not overwrite:
        raise DbtorchError(
            f"{path} exists. Choose another name, or add --overwrite (in Python, overwrite=True)."
        )


def check_folder(
    folder: Path, names: tuple[str, ...], overwrite: bool, *inputs: Path | str | None
) -> None:
    """The same for each of the files `names` in a `folder`, which needn't exist yet."""
    if folder.is_dir():
        for name in names:
            check_destination(folder / name, overwrite, *inputs)
    elif folder.exists():
        raise DbtorchError(f"{folder} is a file. Give --out a folder.")
