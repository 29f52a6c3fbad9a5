"""Showing a document in a terminal."""

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from darksignal_cli.reports.document import Document, Figure, Table, printable

STYLES = {"PASS": "bold green", "FAIL": "bold red", "INCONCLUSIVE": "bold yellow"}


def show(document: Document, console: Console, verbose: bool = False) -> bool:
    """Returns whether any detail was left out."""
    verdict = (f"{document.verdict}: ", STYLES[document.verdict]) if document.verdict else ""
    console.print(Text.assemble(verdict, _text(document.headline)), soft_wrap=True)
    sections = [each for each in document.sections if not isinstance(each, Figure)]
    sections = [each for each in sections if (each.rows if isinstance(each, Table) else each.lines)]
    for section in sections:
        if section.detail and not verbose:
            continue
        console.print()
        console.print(_text(section.title), style="bold")
        if isinstance(section, Table):
            console.print(_table(section))
            if section.caption:
                console.print(_text(section.caption), style="dim", soft_wrap=True)
        else:
            for line in section.lines:
                console.print(_text(f"- {line}"), soft_wrap=True)
    if verbose and document.methods:
        console.print("\nFor your paper's methods", style="bold")
        console.print(_text(document.methods), soft_wrap=True)
    return not verbose and bool(document.methods or any(each.detail for each in sections))


def _table(section: Table) -> rich.table.Table:
    table = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in section.columns:
        table.add_column(_text(name), overflow="fold")
    for row in section.rows:
        table.add_row(*map(_text, row))
    return table


def _text(content: str) -> Text:
    """Names come from users' files, so neither Rich's markup nor the terminal's may act on them."""
    return Text(printable(content), style=STYLES.get(content, ""))
