"""Sends each kind of constraint to its front end, and the result to the kernel."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from tabby_grammar.compose import Composition
from tabby_grammar.compose.tools.arguments import Arguments
from tabby_grammar.constraints import Choice, Constraint, Ebnf, Intersection, JsonSchema, Regex
from tabby_grammar.errors import InvalidGrammar, UnsupportedFeature
from tabby_grammar.limits import Limits
from tabby_grammar.schema.document import Document, Schema
from tabby_grammar.syntax import parse_grammar, parse_regex
from tabby_grammar.vocabulary import Vocabulary

from ._kernel import Builder, Grammar, Lexicon
from .composition import lower_composition, warm_free_text
from .languages import lower_pattern
from .rules import lower_grammar, regular_language
from .schema import JsonPrimitives, SchemaLowering


@dataclass(frozen=True)
class _Prepared:
    vocabulary: Vocabulary
    lexicon: Lexicon
    primitives: JsonPrimitives


class NativeEngine:
    summary = "tabby-grammar's own: derivatives and an Earley parser in a C++ kernel"
    supports: ClassVar[Mapping[str, str]] = {
        "JsonSchema": "drafts 4 to 2020-12, exact or refused",
        "Regex": "with lookahead and Unicode classes; no back-references",
        "Choice": "all",
        "Ebnf": "GBNF, Lark and KBNF, with any recursion, and what llguidance and XGrammar add",
        "composed": "templates, reasoning, tool calls and token budgets",
    }

    def prepare(self, vocabulary: Vocabulary, /) -> _Prepared:
        builder = Builder.for_vocabulary(vocabulary.tokens, vocabulary.eos_ids, list(vocabulary.special_ids))
        primitives = JsonPrimitives(builder)
        warm_free_text(builder, vocabulary)
        return _Prepared(vocabulary, builder.freeze(), primitives)

    def compile(self, constraint: Constraint, prepared: _Prepared, /, *, limits: Limits, lenient: bool) -> Grammar:
        """`lenient` changes nothing: this engine never drops part of a constraint."""
        builder = Builder(prepared.lexicon, limits)
        root = _Lowering(builder, prepared, limits).symbol(constraint)
        if not builder.is_productive(root):
            raise InvalidGrammar("no text satisfies the constraint")
        grammar = builder.finish(root)
        # The first position may break a limit or need bytes that the vocabulary lacks: say so now.
        grammar.matcher(None)
        return grammar

    def inquiry(
        self, schema: JsonSchema, prepared: _Prepared, limits: Limits
    ) -> tuple[Document, Callable[[Schema | bool], bool]]:
        """For explanations: the schema's document, and a test of whether any value satisfies one of its parts."""
        return SchemaLowering(Builder(prepared.lexicon, limits), prepared.primitives, limits).inquiry(schema)


@dataclass
class _Lowering:
    builder: Builder
    prepared: _Prepared
    limits: Limits

    @cached_property
    def _schemas(self) -> SchemaLowering:
        return SchemaLowering(self.builder, self.prepared.primitives, self.limits)

    def symbol(self, constraint: Constraint) -> int:
        builder, vocabulary, limits = self.builder, self.prepared.vocabulary, self.limits
        if isinstance(constraint, JsonSchema):
            return self._schemas.symbol(constraint)
        if isinstance(constraint, Arguments):
            return self._schemas.arguments(constraint, vocabulary, self.symbol)
        if isinstance(constraint, Ebnf):
            grammar = parse_grammar(constraint.text, constraint.dialect, limits=limits)
            return lower_grammar(builder, grammar, vocabulary, self.symbol)
        if isinstance(constraint, Composition):
            return lower_composition(builder, constraint, vocabulary, self.symbol, limits)
        return builder.text(self.language(constraint))

    def language(self, constraint: Constraint) -> int:
        builder = self.builder
        if isinstance(constraint, Regex):
            return lower_pattern(builder, parse_regex(constraint.pattern, limits=self.limits))
        if isinstance(constraint, Choice):
            return builder.literals(constraint.options)
        if isinstance(constraint, Intersection):
            return builder.intersect([self.language(part) for part in constraint.parts])
        if isinstance(constraint, Ebnf):
            grammar = parse_grammar(constraint.text, constraint.dialect, limits=self.limits)
            if (language := regular_language(builder, grammar)) is not None:
                return language
        raise UnsupportedFeature(f"this {type(constraint).__name__} is not regular, so it cannot be intersected")
