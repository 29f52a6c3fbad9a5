"""The help pages: commands and options are listed by the job that they do."""

from collections import defaultdict
from typing import Any

from typer.core import TyperCommand, TyperGroup

JOBS = {
    "Learn": ("example",),
    "Check your inputs": ("inspect", "vet"),
    "Make weights": ("correct", "evaluate"),
    "Grade weights or a method": ("audit", "controls", "run"),
    "Measure the effect on your result": ("impact", "transfer"),
    "Bring your own code": ("new", "methods", "check", "export", "grade"),
    "Look inside a method": ("simulate", "inject", "decompose", "crossfit", "ensemble"),
    "Reproduce the paper": ("study", "case-study"),
}


class CommandsByJob(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """Each with the whole first paragraph of its help, which Typer would cut to one line."""
        listed = {name for names in JOBS.values() for name in names}
        for job, names in (*JOBS.items(), ("From plugins", sorted(self.commands.keys() - listed))):
            rows = [(name, _summary(self.commands[name].help)) for name in names if name in self.commands]
            _write_section(formatter, job, rows)


class OptionsByJob(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        """An option's heading is its `rich_help_panel`, or else that of its group."""
        of_groups = getattr(self.callback, "headings", {})
        sections: dict[str, list[tuple[str, str]]] = defaultdict(list, {"Arguments": [], "Options": []})
        for each in self.get_params(ctx):
            usual = "Arguments" if each.param_type_name == "argument" else "Options"
            if row := each.get_help_record(ctx):
                sections[getattr(each, "rich_help_panel", None) or of_groups.get(each.name) or usual].append(row)
        for heading, rows in sections.items():
            _write_section(formatter, heading, rows)


def _summary(text: str | None) -> str:
    return " ".join((text or "").partition("\n\n")[0].split())


def _write_section(formatter: Any, heading: str, rows: list[tuple[str, str]]) -> None:
    if rows:
        with formatter.section(heading):
            formatter.write_dl(rows)
