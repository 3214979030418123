"""The Python blocks of each page run in order, in one namespace. `<!-- not run -->` above a block exempts it."""

import ast
import re
import sys
import textwrap
from types import ModuleType

import pytest

import support

PAGES = [support.ROOT / "README.md", *sorted((support.ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?P<exempt><!-- not run -->\s*?\n)?^ *```python\n(?P<code>.*?)^ *```$", re.MULTILINE | re.DOTALL)
FENCED = re.compile(r"^ *```.*?^ *```$|`[^`\n]*`", re.MULTILINE | re.DOTALL)


def blocks(page):
    """Each block compiled with its own line numbers, and whether to run it."""
    text = page.read_text(encoding="utf-8")
    for block in BLOCK.finditer(text):
        source = "\n" * text.count("\n", 0, block.start("code")) + textwrap.dedent(block["code"])
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT if block["exempt"] else 0
        yield compile(source, str(page), "exec", flags), not block["exempt"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    module = ModuleType("docs_page")  # dataclasses and pydantic look their class's module up
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.chdir(tmp_path)
    for code, is_run in blocks(page):
        if is_run:
            exec(code, vars(module))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    prose = FENCED.sub("", page.read_text(encoding="utf-8"))
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor and target.suffix == ".md":
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
