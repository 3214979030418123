"""Other people's text on a terminal or a page. It gets into a page through `tag` alone, which escapes it."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_STYLE = """
:root { color-scheme: light dark }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 76rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; display: block; overflow-x: auto }
th, td { padding: .25rem .8rem; border-bottom: 1px solid #8884; text-align: left; vertical-align: top }
code { font-size: 13px; overflow-wrap: anywhere; white-space: pre-wrap }
"""


def printable(text: str) -> str:
    """The text with control characters and stray bytes escaped, so that it cannot steer a terminal or hide."""

    def escaped(char: str) -> str:
        return f"\\x{ord(char) - 0xDC00:02x}" if "\udc80" <= char <= "\udcff" else ascii(char)[1:-1]

    return "".join(char if char.isprintable() else escaped(char) for char in text)


class Markup(str):
    """Text that is HTML already."""


def tag(name: str, *children: str, **attributes: object) -> Markup:
    pairs = "".join(f' {key.strip("_").replace("_", "-")}="{escape(str(value))}"' for key, value in attributes.items())
    inside = "".join(child if isinstance(child, Markup) else escape(printable(child)) for child in children)
    return Markup(f"<{name}{pairs}>{inside}</{name}>")


def table(header: Iterable[str], rows: Iterable[Iterable[str]], **attributes: object) -> Markup:
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("table", tag("tr", *(tag("th", cell) for cell in header)), *body, **attributes)


def page(title: str, style: str, *children: str) -> str:
    """A whole document, which loads nothing and runs no script."""
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"{tag('title', title)}<style>{_STYLE}{style}</style></head>{tag('body', tag('h1', title), *children)}</html>\n"
    )
