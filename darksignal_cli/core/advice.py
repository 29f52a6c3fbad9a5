"""What to do next: a sentence, and the commands that do it.

Advice names only the options that change. The command line adds the user's own, and prints each command whole.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

RUN = " Run: "


class NewFile(str):
    """A file that one command of the advice writes, and a later one may read. It is given a name that is free."""


class Needed(str):
    """A value that only the user knows, such as COUNTS. Their own replaces it, if they gave that option."""


@dataclass(frozen=True)
class Command:
    """`changes` are options by keyword, where None drops the user's own.

    A command that stands `alone` takes none of the user's options.
    """

    name: str
    changes: Mapping[str, Any] = field(default_factory=dict)
    alone: bool = False

    def __str__(self) -> str:
        said = [
            f"{key}={value}" if isinstance(value, Needed) else f"{key}={value!r}" for key, value in self.changes.items()
        ]
        return f"{self.name}({', '.join(said if self.alone else ['…', *said])})"


class Advice(str):
    """As a string it reads as a Python user needs it: "Cut the scales. Run: audit(…, lmin=10)"."""

    sentence: str
    commands: tuple[Command, ...]

    def __new__(cls, sentence: str, *commands: Command) -> Self:
        advice = super().__new__(cls, sentence + (RUN + ", then ".join(map(str, commands)) if commands else ""))
        advice.sentence, advice.commands = sentence, commands
        return advice

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.sentence, *self.commands


def prefixed(prefix: str, line: str) -> str:
    """`line` after `prefix`, still with its commands if it is advice."""
    return Advice(prefix + line.sentence, *line.commands) if isinstance(line, Advice) else prefix + line


def correct_then_audit(method: str | None = None, **changes: Any) -> tuple[Command, Command]:
    """Make weights with `changes` to the inputs, and grade them on the same inputs."""
    weights, both = NewFile("weights.fits"), {"data": Needed("COUNTS"), **changes}
    both |= {"method": method} if method else {}
    return Command("correct", both | {"out": weights}), Command("audit", {"weights": weights} | both)


def grade_method(sentence: str, method: str, **changes: Any) -> Advice:
    """Run the controls on `method`, with the same inputs."""
    return Advice(sentence, Command("controls", {"method": method, **changes}))
