"""Fill the templates that ship with the package. HTML is escaped, so users' text stays text."""

import re
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape


def markdown_literal(text: str) -> str:
    """Escape a user's text, so that Markdown shows it as it is."""
    return re.sub(r"[^\w ,.:'=()/+-]|(?<!\w)_|_(?!\w)|:(?=/)", lambda found: f"&#{ord(found[0])};", text)


def render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("hf_astra"),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["percent"] = lambda share: "–" if share is None or share != share else f"{100 * share:.1f}"
    environment.filters["literal"] = markdown_literal
    return environment.get_template(template).render(**values)
