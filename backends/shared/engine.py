"""The part of an engine that does not depend on its library."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from importlib import import_module
from typing import Any, ClassVar, Generic, TypeVar

from tabby_grammar import syntax
from tabby_grammar.constraints import Choice, Constraint, Ebnf, Intersection, JsonSchema, Regex
from tabby_grammar.errors import EngineUnavailable
from tabby_grammar.limits import Limits
from tabby_grammar.syntax import tree
from tabby_grammar.vocabulary import Vocabulary

from .matcher import LibraryGrammar, TokenTable
from .request import Request

WHITESPACE_RUN = 84
"""The longest run of whitespace in flexible JSON, as on the native engine."""

Table = TypeVar("Table", bound=TokenTable)


class LibraryEngine(ABC, Generic[Table]):
    """Patterns and grammars are read by our parsers and printed for the library, so they mean the same everywhere."""

    name: ClassVar[str]
    summary: ClassVar[str]
    supports: ClassVar[Mapping[str, str]]
    caveat: ClassVar = "an object can repeat an undeclared key, which is logged when the output is complete"
    has_any_key_order: ClassVar[bool] = False
    imports_torch_idly: ClassVar[bool] = False
    """Whether the library imports torch where that is installed, though we use nothing that needs it."""

    def require(self, module: str) -> Any:
        """The module, or an error that names the extra which installs it."""
        try:
            return import_module(module)
        except ImportError as error:
            message = f"the {self.name} engine needs the extra tabby-grammar[{self.name}]: {error}"
            raise EngineUnavailable(message) from error

    @abstractmethod
    def prepare(self, vocabulary: Vocabulary, /) -> Table: ...

    def compile(self, constraint: Constraint, table: Table, /, *, limits: Limits, lenient: bool) -> LibraryGrammar:
        request = Request(self.name, limits, lenient)
        compiled = self._compile_by_kind(constraint, table, request)
        compiled.is_json = isinstance(constraint, JsonSchema)
        compiled.library_nanoseconds = request.in_library.nanoseconds
        return compiled

    def _compile_by_kind(self, constraint: Constraint, table: Table, request: Request) -> LibraryGrammar:
        limits = request.limits
        if isinstance(constraint, JsonSchema):
            self.check_key_order(constraint, request)
            return self.compile_schema(constraint, table, request)
        if isinstance(constraint, Regex):
            return self.compile_pattern(syntax.parse_regex(constraint.pattern, limits=limits), table, request)
        if isinstance(constraint, Choice):
            return self.compile_pattern(tree.alternatives([*map(tree.Literal, constraint.options)]), table, request)
        if isinstance(constraint, Ebnf):
            grammar = syntax.parse_grammar(constraint.text, constraint.dialect, limits=limits)
            return self.compile_grammar(request.shallow(grammar), table, request)
        if isinstance(constraint, Intersection):
            raise request.refusal("several constraints at once")
        return self.compile_composition(constraint, table, request)

    def check_key_order(self, constraint: JsonSchema, request: Request) -> None:
        if constraint.key_order == "any" and not self.has_any_key_order:
            request.waive('key_order="any"')

    def compile_composition(self, constraint: Constraint, table: Table, request: Request) -> LibraryGrammar:
        from tabby_grammar.compose import to_grammar

        grammar = to_grammar(constraint, request.limits, table.vocabulary)
        return self.compile_grammar(request.shallow(grammar), table, request)

    @abstractmethod
    def compile_schema(self, constraint: JsonSchema, table: Table, request: Request) -> LibraryGrammar: ...

    def compile_pattern(self, pattern: tree.Node, table: Table, request: Request) -> LibraryGrammar:
        return self.compile_grammar(tree.Grammar({"start": pattern}, "start"), table, request)

    @abstractmethod
    def compile_grammar(self, grammar: tree.Grammar, table: Table, request: Request) -> LibraryGrammar: ...
