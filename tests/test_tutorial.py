"""The tutorial and the README print what they show."""

import re
import shlex

import pytest
from support import ROOT

NUMBER = re.compile(r"-?\d[\d,]*\.?\d*")
STATUSES = {"PASS:": 0, "FAIL:": 1, "INCONCLUSIVE:": 3}


def steps(page):
    for block in re.findall(r"```console\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        for step in block.replace("\\\n", "").split("$ darksignal ")[1:]:
            command, *shown = step.strip().splitlines()
            yield command, [line for line in shown if line.strip()]


def is_like(shown, printed):
    """The same words, and numbers within what another processor's rounding can do to a fit. … stands for more."""
    start, more, _ = shown.partition("…")
    shown_words, words = (NUMBER.sub("#", " ".join(each.split())) for each in (start, printed))
    numbers, wanted = ([float(n.replace(",", "")) for n in NUMBER.findall(each)] for each in (printed, start))
    same_words = words.startswith(shown_words) if more else words == shown_words
    return same_words and numbers[: len(wanted)] == pytest.approx(wanted, rel=0.1, abs=0.03)


def test_the_tutorial_gives_the_output_that_it_shows(cli, tmp_path):
    (tmp_path / "audit.toml").write_text(
        re.search(r"```toml\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)[1]
    )
    for command, shown in steps("docs/tutorial.md"):
        ran = cli(*shlex.split(command))
        assert ran.status == STATUSES.get(shown[0].split()[0], 0), ran.err
        printed = iter(ran.out.splitlines())
        for line in shown:
            assert any(is_like(line, each) for each in printed), f"{line}\nis not in\n{ran.out}"


def test_the_readme_shows_a_step_of_the_tutorial():
    tutorial = dict(steps("docs/tutorial.md"))
    (command, shown), *_ = steps("README.md")
    assert set(shown) <= set(tutorial[command])
