"""Fuzzes the readers, the printers and the lowering: anything but a GrammarError is a fault.

python tests/syntax/fuzz_parsers.py -max_total_time=60    # needs atheris; takes libFuzzer's options
"""

from __future__ import annotations

import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

SEEDS = [
    r"(?ix) ^(?P<a>a|\x41{2,3}?) [^\d\]a-f[:alpha:]]*+ (?=b$)(?<![c])\b \u{1F98A}\N{BULLET} # c",
    r"(?:^|,)(?>a+)(?s-i:.\Z)\p{Lu}\ud83e\udd8a[\ud800-\udfff\0\cA](?#c)\101{,2}",
    'root ::= x{1,2} | ("a\\n" [^a-c\\x41])* . # c\nx ::= <eos> !<[1]>* | x "\\u00e9"? root\n',
    '?start: t{A, "b"i}~1..2 -> x\n | [/a.*?b/s] "a".."c"\nt{x, y}.2: x (y t{y, x})*\nA: INT+ /\\bc/\n'
    '%import common (INT, WS)\n%import common.SH_COMMENT -> C\n%ignore WS\n%ignore C\n%extend A: "d"\n',
    "(* c *) start ::= ['a'] {x}, #\"\\\\d+\" | #e'.*b'; x ::= #ex\"ab\" #substrs'abc' start?;",
]


@cache
def _engine():
    import tabby_grammar as tg
    from tabby_grammar.backends.native import NativeEngine

    engine = NativeEngine()
    return engine, engine.prepare(tg.Vocabulary([*(bytes([byte]) for byte in range(256)), b"<eos>"], [256]))


def exercise(text: str) -> None:
    import tabby_grammar as tg
    from tabby_grammar import syntax

    limits = tg.Limits(max_compile_work=400_000, max_mask_work=400_000)
    engine, prepared = _engine()
    printed = []
    for constraint in (tg.Regex, tg.Ebnf):
        try:
            engine.compile(constraint(text), prepared, limits=limits, lenient=False)
        except tg.GrammarError as error:
            str(error).encode()
    with suppress(tg.GrammarError):
        pattern = syntax.parse_regex(text, flavor="ecma", search=True, limits=limits)
        printed.append((syntax.parse_regex, syntax.print_regex(pattern, limits=limits)))
    with suppress(tg.GrammarError):
        dialect = ("gbnf", "lark", "kbnf")[len(text) % 3]
        grammar = syntax.parse_grammar(text, limits=limits)
        printed.append((syntax.parse_grammar, syntax.print_grammar(grammar, dialect, limits=limits)))
    for parse, output in printed:  # What we print, we can read.
        with suppress(tg.LimitExceeded):
            parse(output, limits=limits)


def main() -> None:
    import atheris

    with atheris.instrument_imports(include=["tabby_grammar"]):
        import tabby_grammar as tg
        from tabby_grammar import syntax

        _engine()

    def fuzz(data: bytes) -> None:
        with suppress(tg.GrammarError):
            syntax.decode_source(data)
        exercise(data.decode(errors="surrogateescape"))

    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(SEEDS):
            Path(corpus, str(number)).write_text(seed, encoding="utf-8")
        atheris.Setup([*sys.argv, "-max_len=400", "-timeout=10", corpus], fuzz)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
