"""Options as a message spells them, so that they can be pasted into a shell."""

import shlex


def flag(name: str, value: str) -> str:
    return f"--{name} {shlex.quote(value)}"
