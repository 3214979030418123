"""The part of an engine that does not depend on its library."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module, metadata
from typing import Any, ClassVar, Generic, TypeVar

from tabby_grammar import syntax
from tabby_grammar.constraints import Choice, Constraint, Ebnf, Intersection, JsonSchema, Regex
from tabby_grammar.errors import EngineUnavailable
from tabby_grammar.limits import Limits
from tabby_grammar.syntax import tree
from tabby_grammar.vocabulary import Vocabulary

from .compilation import Compilation
from .matcher import LibraryGrammar, TokenTable

WHITESPACE_RUN = 84
"""The longest run of whitespace in flexible JSON, as on the native engine."""

OLDEST_VERSIONS = {
    "llguidance": ("llguidance", "1.7.6"),
    "xgrammar": ("xgrammar", "0.2.9"),
    "outlines_core": ("outlines-core", "0.2.14"),
    "lmformatenforcer": ("lm-format-enforcer", "0.11.3"),
    "formatron": ("formatron", "0.5"),
    "kbnf": ("kbnf", "0.4.2"),
}
"""By module, its distribution and the oldest release that is tested. A host may have installed an older one."""

Table = TypeVar("Table", bound=TokenTable)


def _release(version: str) -> list[int]:
    return [*map(int, re.findall(r"\d+", version)[:3])]


class LibraryEngine(ABC, Generic[Table]):
    """Patterns and grammars are read by our parsers and printed for the library, so they mean the same everywhere."""

    name: ClassVar[str]
    summary: ClassVar[str]
    supports: ClassVar[Mapping[str, str]]
    has_any_key_order: ClassVar[bool] = False
    imports_torch_idly: ClassVar[bool] = False
    """Whether the library imports torch where that is installed, though we use nothing that needs it."""

    def require(self, module: str) -> Any:
        """The module, or an error that names the extra which installs it. A library that is too old is not imported."""
        distribution, oldest = OLDEST_VERSIONS[module.partition(".")[0]]
        with suppress(metadata.PackageNotFoundError):  # Then the import says what is missing.
            if _release(found := metadata.version(distribution)) < _release(oldest):
                raise EngineUnavailable(
                    f"the {self.name} engine needs {distribution} {oldest} or newer, but {found} is installed"
                )
        try:
            return import_module(module)
        except ImportError as error:
            message = f"the {self.name} engine needs the extra tabby-grammar[{self.name}]: {error}"
            raise EngineUnavailable(message) from error

    @abstractmethod
    def prepare(self, vocabulary: Vocabulary, /) -> Table: ...

    def compile(self, constraint: Constraint, table: Table, /, *, limits: Limits, lenient: bool) -> LibraryGrammar:
        compilation = Compilation(self.name, limits, lenient)
        if isinstance(constraint, JsonSchema):
            self.check_key_order(constraint, compilation)
            return self.compile_schema(constraint, table, compilation)
        if isinstance(constraint, Regex):
            return self.compile_pattern(syntax.parse_regex(constraint.pattern, limits=limits), table, compilation)
        if isinstance(constraint, Choice):
            return self.compile_pattern(tree.alternatives([*map(tree.Literal, constraint.options)]), table, compilation)
        if isinstance(constraint, Ebnf):
            grammar = syntax.parse_grammar(constraint.text, constraint.dialect, limits=limits)
            return self.compile_grammar(compilation.shallow(grammar), table, compilation)
        if isinstance(constraint, Intersection):
            raise compilation.refusal("several constraints at once")
        return self.compile_composition(constraint, table, compilation)

    def check_key_order(self, constraint: JsonSchema, compilation: Compilation) -> None:
        if constraint.key_order == "any" and not self.has_any_key_order:
            compilation.waive('key_order="any"')

    def compile_composition(self, constraint: Constraint, table: Table, compilation: Compilation) -> LibraryGrammar:
        from tabby_grammar.compose import to_grammar

        grammar = to_grammar(constraint, compilation.limits, table.vocabulary)
        return self.compile_grammar(compilation.shallow(grammar), table, compilation)

    @abstractmethod
    def compile_schema(self, constraint: JsonSchema, table: Table, compilation: Compilation) -> LibraryGrammar: ...

    def compile_pattern(self, pattern: tree.Node, table: Table, compilation: Compilation) -> LibraryGrammar:
        return self.compile_grammar(tree.Grammar({"start": pattern}, "start"), table, compilation)

    @abstractmethod
    def compile_grammar(self, grammar: tree.Grammar, table: Table, compilation: Compilation) -> LibraryGrammar: ...
