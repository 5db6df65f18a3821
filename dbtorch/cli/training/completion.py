"""Tab completion. Hydra finds the words, but its own hooks can't call a subcommand."""

import argparse
import contextlib
import io
import os
import re
import shlex
import sys
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader

from dbtorch.errors import DbtorchError, suggest

FLAGS = ("-sc", "--shell-completion")
SHELLS = ("bash", "zsh", "fish")


def respond(
    arguments: Sequence[str],
    commands: Collection[str],
    path_keys: Collection[str],
    hydra: Callable[[Sequence[str]], None],
) -> None:
    """Carry out `-sc install=SHELL`, `uninstall=SHELL` or `query=SHELL`.

    `hydra` runs Hydra's command line. A query's words follow `--`, and the last is being typed.
    """
    request, *rest = [argument for argument in arguments if argument not in FLAGS] or [""]
    action, _, shell = request.partition("=")
    if action not in ("install", "uninstall", "query"):
        raise DbtorchError("-sc needs install=SHELL or uninstall=SHELL, such as install=bash.")
    if shell not in SHELLS:
        raise DbtorchError(f"There is no completion for {shell!r}. {suggest(shell, SHELLS)}")
    if action == "query":
        print(*_candidates(rest[1:] or [""], path_keys, hydra), sep="\n", end="")
        return
    templates = Environment(loader=FileSystemLoader(Path(__file__).with_name("hooks")))
    program = Path(sys.argv[0]).resolve()
    is_script = program.suffix == ".py" and program.name != "__main__.py"
    hook = templates.get_template(f"{shell}.jinja").render(
        install=action == "install",
        commands=" ".join(commands),
        # -P keeps a module in the working folder from being run by a press of Tab.
        query=f"{shlex.quote(sys.executable)} -P -m dbtorch train -sc query={shell} --",
        script=shlex.quote(str(program)) if is_script else None,
    )
    print(hook)


def _candidates(
    words: Sequence[str], path_keys: Collection[str], hydra: Callable[[Sequence[str]], None]
) -> list[str]:
    """Whole words for the last of `words`. With none, the shell offers files."""
    *before, word = words
    key, equals, _ = word.partition("=")
    if word.startswith("-") or (equals and key in path_keys):
        return []
    parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
    parser.add_argument("--config-dir", "-cd")
    try:
        flags, others = parser.parse_known_args(before)
    except argparse.ArgumentError:  # the word is the folder's name
        return []
    own = ["--config-dir", str(Path(flags.config_dir).expanduser())] if flags.config_dir else []
    # Only the groups' choices decide which keys there are. A sweep's first stands for them all.
    chosen = [one.split(",")[0] for one in others if re.match(r"\+?\w+=[\w,.-]+$", one)]
    os.environ["COMP_LINE"] = " ".join(["dbtorch", *chosen, word])
    with contextlib.redirect_stdout(io.StringIO()) as found:
        hydra([*own, "-sc", "query=fish"])
    return found.getvalue().split()
