"""Compare engines on one constraint or a corpus: correctness, speed, memory and where their masks differ.

Each engine runs in a process of its own. A case without example texts gets them from random walks, which an
independent validator judges.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

from ..limits import Limits
from .options import (
    DEFAULT_MODEL,
    Once,
    add_constraint_arguments,
    comma_separated,
    constraint_from,
    limit_setting,
    positive,
    schema_options,
)

if TYPE_CHECKING:
    from ..compare import Case, Report
    from ..compare.run import Progress

_SHOWN = 10
_SECONDS_BETWEEN_LINES = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("corpus", nargs="?", help="JSON Lines (may be gzipped), or a folder of schemas and grammars")
    add(
        "--engines",
        metavar="NAME[,NAME...]",
        type=comma_separated,
        action="extend",
        help="the first is the reference for masks (default: all installed)",
    )
    add("--tokenizer", help=f"model folder, tokenizer file or hub name (default: --model, else {DEFAULT_MODEL})")
    add("--every", metavar="N", type=positive, default=1, help="take every Nth case")
    add("--first", metavar="N", type=positive, help="then take the first N")
    add("--seconds", type=float, default=10, help="processor time for one engine on one case (default: 10)")
    add("--memory", metavar="MB", type=positive, default=4096, help="memory for the same (default: 4096)")
    add(
        "--limit",
        metavar="NAME=VALUE",
        type=limit_setting,
        action="append",
        default=[],
        help="change a field of Limits",
    )
    add("--lenient", action="store_true", help="let engines leave out what they cannot enforce")
    add("--walks", metavar="N", type=int, default=3, help="per engine, for a case without texts (default: 3)")
    add("--seed", type=int, default=0, help="of the walks, and of the first generation")
    add("--model", help="also compare real generations of this transformers model")
    add("--generations", metavar="N", type=positive, default=3, help="per engine and case (default: 3)")
    add("--max-tokens", metavar="N", type=positive, default=200, help="of one generation (default: 200)")
    add("--json", metavar="FILE", type=Path, help="write every finding as JSON")
    add("--html", metavar="FILE", type=Path, help="write a page with plots")
    add_constraint_arguments(parser, required=False)
    texts = parser.add_argument_group("examples for a single constraint").add_argument
    texts("--valid", metavar="TEXT", action="append", default=[], help="a text that satisfies it")
    texts("--invalid", metavar="TEXT", action="append", default=[], help="a text that does not")
    texts("--prompt", action=Once, help="for --model")


def run(args: argparse.Namespace) -> int:
    if not find_spec("rich"):
        raise ImportError("compare needs the extra tabby-grammar[compare]")
    from ..compare import compare

    cases = _cases(args)
    for path in filter(None, (args.json, args.html)):
        path.touch()  # Fails now, and not after the run.
    with _progress() as progress:
        report = compare(
            cases,
            args.tokenizer or args.model or DEFAULT_MODEL,
            args.engines,
            seconds=args.seconds,
            memory=args.memory << 20,
            walks=args.walks,
            seed=args.seed,
            model=args.model,
            generations=args.generations,
            max_tokens=args.max_tokens,
            limits=Limits(**dict(args.limit)),
            lenient=args.lenient,
            progress=progress,
        )
    if args.json:
        args.json.write_text(report.to_json(), encoding="utf-8")
    if args.html:
        args.html.write_text(report.to_html(), encoding="utf-8")
    _show(report)
    return 0


@contextmanager
def _progress() -> Iterator[Progress]:
    """A bar on a terminal. A log gets a line as each stage begins, and more during a long one."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    if console.is_terminal:
        columns = (*progress.Progress.get_default_columns(), progress.MofNCompleteColumn())
        with progress.Progress(*columns, console=console, transient=True, refresh_per_second=2) as bar:
            task = bar.add_task("reading the tokenizer", total=None)

            def draw(stage: str, done: int, total: int) -> None:
                (bar.update if done else bar.reset)(task, description=stage, completed=done, total=total)

            yield draw
        return
    latest = monotonic()

    def log(stage: str, done: int, total: int) -> None:
        nonlocal latest
        if not done or monotonic() - latest > _SECONDS_BETWEEN_LINES:
            print(f"{stage}: {done}/{total}", file=sys.stderr, flush=True)
            latest = monotonic()

    yield log


def _cases(args: argparse.Namespace) -> list[Case]:
    from ..compare import Case, load_corpus

    single = any(value is not None for value in (args.schema, args.regex, args.regex_file, args.choice, args.grammar))
    if single == (args.corpus is not None):
        raise ValueError("give either a corpus or one of --schema, --regex, --choice and --grammar")
    if single:
        valid, invalid = tuple(args.valid), tuple(args.invalid)
        return [Case("constraint", constraint_from(args), valid=valid, invalid=invalid, prompt=args.prompt)]
    if any((args.valid, args.invalid, args.prompt, args.dialect)):
        raise ValueError("a corpus gives each case's texts, prompt and dialect itself")
    return load_corpus(args.corpus, **schema_options(args))[:: args.every][: args.first]


def _show(report: Report) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from ..compare import wording
    from ..explain.markup import printable

    verdict = report.verdict()
    print(verdict.headline, *verdict.reasons, sep="\n  ")
    for warning in verdict.warnings:
        print(f"Warning: {warning}")
    summary = report.summary()
    columns = (Column(engine, justify="right", overflow="fold") for engine in summary)
    table = Table(Column("", overflow="fold"), *columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for row in wording.figure_rows(summary):
        table.add_row(*row)
    Console(markup=False, width=None if Console().is_terminal else 200).print(table)
    print(*wording.GLOSSARY, wording.TIMING_CAVEAT, sep="\n", end="\n\n")
    faults = [
        f"{printable(name)}: {engine} {result.outcome}: {wording.reason(result)}"
        for name, engine, result in wording.not_passed(report.cases)
    ]
    differences = [
        f"{printable(case.id)}: {' and '.join(found.engines)}, token {found.position}, "
        f"after «{wording.ending(found.text_so_far, 60)}»"
        + "".join(f"\n    {line}" for line in wording.disagreement(found))
        for case in report.cases
        for found in case.differences
    ]
    for title, entries in (("Cases not passed", faults), ("First difference between masks", differences)):
        if entries:
            print(f"{title}:", *entries[:_SHOWN], sep="\n  ")
            print(f"  and {len(entries) - _SHOWN} more: see --html or --json\n" if len(entries) > _SHOWN else "")
    for line in wording.folded_differences(report.cases):
        print(line)
