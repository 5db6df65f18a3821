"""Loading a Hugging Face model so that all the weights in use are its checkpoint's."""

import itertools
from pathlib import Path
from typing import Any

from dbtorch.data.text.folders import is_folder
from dbtorch.errors import DbtorchError


def has_decoder(model: Any) -> bool:
    """Its config may deny it, if only the encoder was saved."""
    return {"encoder", "decoder"} <= dict(model.named_children()).keys()


def load_whole(kind: Any, name: str, **options: Any) -> Any:
    """`kind.from_pretrained`, which by itself makes up any weights that the checkpoint lacks.

    Only a pooler and a decoder may be lacking, since neither is ever run. They become zeros.
    """
    model, report = kind.from_pretrained(
        name, output_loading_info=True, ignore_mismatched_sizes=True, **options
    )
    misshapen = {key if isinstance(key, str) else key[0] for key in report["mismatched_keys"]}
    lacking = {*report["missing_keys"], *misshapen}
    unused = ("pooler.", "decoder.") if has_decoder(model) else ("pooler.",)
    if needed := sorted(key for key in lacking if not key.startswith(unused)):
        fault = "has another shape" if needed[0] in misshapen else "is missing"
        extra = [f", and it has {key}" for key in sorted(report["unexpected_keys"])[:1]]
        raise _unfit(
            name,
            f"{len(needed)} of the weights of its {type(model).__name__} would be made up: "
            f"{needed[0]} {fault}{''.join(extra)}",
        )
    weights = model.state_dict()
    for key in lacking & weights.keys():
        weights[key].zero_()
    return model


def copy_into_memory(model: Any) -> None:
    """Loaded weights map their file, and would change if it were overwritten."""
    for tensor in itertools.chain(model.parameters(), model.buffers()):
        tensor.data = tensor.data.clone()


def _unfit(name: str, reason: str) -> DbtorchError:
    return DbtorchError(
        f"The checkpoint in {name} doesn't fit the architecture in its config. {reason}. Save the "
        "bare model again with save_pretrained, outside any wrapper, or choose another."
    )


def load_failure(name: str, error: Exception, otherwise: str = "") -> DbtorchError:
    """What a library's `error` in loading `name` means. `otherwise` is a further remedy."""
    if isinstance(error, DbtorchError):
        return error
    reason = str(error).strip().partition("\n")[0]
    if "ignore_mismatched_sizes" in reason or "state_dict" in reason:
        return _unfit(name, "Some of its weights have other names or shapes")
    moved = "If it was a folder that has moved, put it or a link to it where it was"
    if is_folder(name):
        advice = f"({reason}). Check the folder's files"
    elif Path(name).is_absolute() or name.startswith((".", "~")):
        advice = f"(there is no such folder). {moved}"
    else:
        advice = f"({reason}). {moved}. If not, check its name and your connection"
    return DbtorchError(f"Can't load the text model {name} {advice}{otherwise}.")
