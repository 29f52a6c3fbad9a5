"""Running the product's advice as a user would: by pasting it into a shell."""

import os
import shlex
import subprocess
from contextlib import chdir

RUN = " Run: "
# A shell function in the program's place, so that a real shell splits the words and the test's process runs them.
RECORDER = r"""darksignal() { printf '%s\0' "$PWD" "$@"; printf '\1'; }"""


def printed(text):
    """The shell lines that a report, or a list of next steps, tells the user to run."""
    lines = text.splitlines() if isinstance(text, str) else text
    return [line.partition(RUN)[2] for line in lines if RUN in line]


def follow(cli, script, **own):
    """The result of each command in `script`. `own` fills its placeholders, such as COUNTS."""
    for placeholder, value in own.items():
        script = script.replace(f" {placeholder}", f" {shlex.quote(str(value))}")
    shell = subprocess.run(["sh", "-c", f"{RECORDER}\n{script}"], capture_output=True, check=True)
    results = []
    for call in shell.stdout.split(b"\1")[:-1]:
        folder, *words = map(os.fsdecode, call.split(b"\0")[:-1])
        with chdir(folder):
            results.append(ran := cli(*words))
        assert ran.status in (0, 1, 3), f"darksignal {shlex.join(words)}\n{ran.err}"
    assert results, script
    return results
