"""Tab, pressed in real shells."""

import contextlib
import os
import pty
import select
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "train.py"
# Each shell's command, and its way to load a hook.
SHELLS = {
    "bash": ("bash --norc -i", 'eval "$({})"'),
    "zsh": ("zsh -f -i", 'autoload compinit; compinit -u -D; eval "$({})"'),
    "fish": ("fish -N -i", "{} | source"),
}
# What is typed, and the line that the tabs make of it.
LINES = {
    "dbtorch tr\tmodel=ml\tmodel.wi\t4": "dbtorch train model=mlp model.width=4",
    "dbtorch train -m -cd mine model=nar\tenv.path=vot\t": (
        "dbtorch train -m -cd mine model=narrow env.path=votes.csv"
    ),
    "dbtorch ran\tvot\t": "dbtorch rank votes.csv",
    f"python {SCRIPT} +exp=linear1\t": f"python {SCRIPT} +exp=linear10",
    "python train.py vot\t": "python train.py votes.csv",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_train_and_leaves_other_commands_their_files(shell, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"{shell} isn't installed")
    (tmp_path / "mine/model").mkdir(parents=True)
    for name in ("called", "votes.csv", "train.py", "mine/model/narrow.yaml"):
        (tmp_path / name).touch()
    (programs := tmp_path / "bin").mkdir()
    for name in ("dbtorch", "python"):  # these only note how they were called
        (programs / name).write_text(f'#!/bin/sh\necho {name} "$@" >> {tmp_path}/called\n')
        (programs / name).chmod(0o755)
    command, load = SHELLS[shell]
    typed = [load.format(f"{sys.executable} {SCRIPT} -sc install={shell}"), *LINES, "exit\n"]
    variables = {"PATH": f"{programs}:{os.environ['PATH']}", "HOME": str(tmp_path), "TERM": "xterm"}
    keyboard, terminal = pty.openpty()
    process = subprocess.Popen(
        command.split(),
        cwd=tmp_path,
        env=os.environ | variables,
        preexec_fn=lambda: os.login_tty(terminal),
    )
    os.close(terminal)
    os.write(keyboard, "\n".join(typed).encode())
    screen = b""
    with contextlib.suppress(OSError):  # raised once the shell has gone
        while select.select([keyboard], [], [], 60)[0] and (shown := os.read(keyboard, 4096)):
            screen += shown
    os.close(keyboard)
    process.kill()
    process.wait()
    # zsh's own completion of python asks for its version.
    called = (tmp_path / "called").read_text().replace("python --version\n", "")
    assert called.splitlines() == list(LINES.values()), screen.decode()


def test_uninstalling_gives_python_its_own_completion_back():
    hook = f'eval "$({sys.executable} {SCRIPT} -sc {{}}=bash)"'
    steps = ["complete -F mine python", *map(hook.format, ("install", "uninstall")), "complete -p"]
    done = subprocess.run(["bash", "-c", "; ".join(steps)], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("complete -F mine python\n", "")


def test_another_shell_is_refused(capsys):
    from dbtorch.cli.main import main

    assert main(["train", "-sc", "install=powershell"]) == 1
    assert "bash, zsh, fish" in capsys.readouterr().err
