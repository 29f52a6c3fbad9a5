"""A document as one self-contained page: no scripts, and nothing to fetch."""

import base64
import io
import json
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import jinja2

from darksignal_cli.reports.document import Document, Figure
from darksignal_cli.reports.plots import narrow_page, with_plain_ticks


def render_html(document: Document, content: Mapping[str, Any]) -> str:
    """`content` is the result as JSON, from which the page takes its provenance and what was tested."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"kind": lambda section: type(section).__name__, "png": _png, "compact": _compact}
    template = environment.from_string((files(__package__) / "report.html").read_text(encoding="utf-8"))
    return template.render(document=document, provenance=content.get("provenance"), tested=content.get("tested"))


def _png(figure: Figure, narrow: bool = False) -> str:
    buffer, token = io.BytesIO(), narrow_page.set(narrow)
    try:
        with_plain_ticks(figure.draw()).savefig(buffer, format="png", dpi=130 if narrow else 110)
    finally:
        narrow_page.reset(token)
    return base64.b64encode(buffer.getvalue()).decode()


def _compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
