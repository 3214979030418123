"""A call's arguments to a symbol. The schema has the normal form that it has in JSON; only the spelling differs."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from tabby_grammar.compose.tools.arguments import Arguments
from tabby_grammar.constraints import Constraint
from tabby_grammar.errors import UnsupportedFeature

from .._kernel import ANY_TEXT, NOTHING
from .context import Context
from .lower_constants import without_constants
from .lower_literals import LiteralLowering
from .lower_shapes import located
from .lower_tags import TagLowering
from .shapes import Shape
from .spelling import Content, Language, Speller
from .terms import Term


def lower_arguments(
    arguments: Arguments, speller: Speller, lower: Callable[[Constraint], int], context: Context
) -> int:
    """`lower` gives the symbol of a string's Regex or Ebnf."""
    syntax, objects = arguments.syntax, context.normalizer.objects
    root = context.normalizer.terms.of(context.document.root)
    if syntax.is_json and not arguments.strings:
        return context.symbol(root)
    strings = {key: partial(_content, context, lower(constraint)) for key, constraint in arguments.strings}
    with located(context, root):
        cases = without_constants(context, Shape(objects=context.closer.shape(root).objects)).objects
        if not cases and syntax.loose and not strings:
            return TagLowering(context, syntax, speller).bare(root)
        if not cases:
            raise UnsupportedFeature("arguments in this syntax are an object, and the schema allows none")
        cases = tuple(
            case._replace(members={**case.members, **{key: objects.value(case, key) for key in strings}})
            for case in cases
        )
        if syntax.tag is not None:
            tags = TagLowering(context, syntax, speller)
            return context.builder.choice([tags.object(case, strings) for case in cases])
        literals = LiteralLowering(context, syntax, speller)

        def value(key: str | None, term: Term) -> int:
            return literals.string(strings[key](term)) if key in strings else literals.value(term)

        return context.builder.choice([literals.object(case, value, syntax.keywords) for case in cases])


def _content(context: Context, grammar: int, term: Term) -> Content:
    """The sentences of the grammar that are strings of the term."""
    builder, cases = context.builder, context.closer.shape(term).strings
    allowed = context.normalizer.strings.languages(cases[0])[0] if cases else NOTHING
    kind, parts, _, _ = builder.describe(grammar)
    if kind == "text":
        return Language(builder.intersect([parts[0], allowed]))
    if allowed not in (ANY_TEXT, NOTHING):
        raise UnsupportedFeature("a grammar that is not regular cannot be combined with other rules for the string")
    return grammar if allowed == ANY_TEXT else Language(NOTHING)
