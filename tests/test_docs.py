"""The manual's examples run and print what it shows, and its links lead somewhere. manual.py has the conventions."""

import ast
import re
import shlex
from importlib.metadata import metadata

import manual
import pytest

import support
from tabby_grammar.cli import _parser

README = support.ROOT / "README.md"
PAGES = [README, *sorted((support.ROOT / "docs").rglob("*.md"))]
NEEDS_TABBYAPI = support.ROOT / "docs/how-to/tabbyapi.md"  # tests/tabby runs it
FENCED = re.compile(r"^ *```.*?^ *```$|`[^`\n]*`", re.MULTILINE | re.DOTALL)
SLOW = re.compile(r"AutoModel|pipeline\(|tabby-grammar (generate|serve|compare)")


def name_of(page):
    return page.relative_to(support.ROOT).as_posix()


def with_marks(page):
    is_run = [
        block.code
        for block in manual.blocks(page)
        if block.mark == "server" or (block.language != "sh" and not block.mark)
    ]
    return pytest.param(page, marks=[pytest.mark.slow] if any(map(SLOW.search, is_run)) else [])


def links(page):
    prose = FENCED.sub("", page.read_text(encoding="utf-8"))
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", [with_marks(page) for page in PAGES if page != NEEDS_TABBYAPI], ids=name_of)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual.run(page)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_what_is_not_run_is_well_formed(page):
    for block in manual.blocks(page):
        if block.language == "python":
            block.compiled(block.code, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        elif block.language == "sh":
            for command in re.findall(r"^(?:\S*/)?tabby-grammar ((?:.*\\\n)*[^>\n]*)", block.code, re.MULTILINE):
                _parser().parse_args(shlex.split(command.replace("\\\n", ""), comments=True))
    extras = re.findall(r'pip install [^"\n]*"[^"\[\n]*\[([\w,]+)\]', page.read_text(encoding="utf-8"))
    assert {name for names in extras for name in names.split(",")} <= set(
        metadata("tabby-grammar").get_all("Provides-Extra")
    )


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists(), target
        if anchor and target.suffix == ".md":
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_leads_to_every_page():
    assert {page.resolve() for page in PAGES[1:]} <= {target for target, _ in links(README)}


@pytest.mark.parametrize(
    "example", ["```python\nprint(1)\n```\n\n```text\n2\n```\n", "```console\n$ echo 2\n2\n$ echo 1\n2\n```\n"]
)
def test_output_that_is_out_of_date_is_noticed(example, tmp_path):
    (page := tmp_path / "page.md").write_text(example)
    with pytest.raises(AssertionError, match="prints\n1"):
        manual.run(page)
