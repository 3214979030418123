"""Whether a text satisfies a constraint, according to libraries that are no engine: jsonschema, regress, re, lark."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from decimal import Decimal, localcontext
from typing import Any

from ..constraints import Choice, Constraint, Ebnf, JsonSchema, Regex
from ..syntax import parse_grammar, tree


class Judge:
    """Lives in a capped process of its own, since validators backtrack."""

    def verdicts(self, constraint: Constraint, texts: list[str]) -> list[bool | None]:
        """For each text whether it is valid, or None where the validator cannot tell."""
        try:
            is_valid = _validator(constraint)
        except Exception:
            return [None] * len(texts)
        return [_verdict(is_valid, text) for text in texts]


def _verdict(is_valid: Callable[[str], bool], text: str) -> bool | None:
    if re.search("[\ud800-\udfff]", text):  # How bytes that are not UTF-8 arrive.
        return False
    try:
        return is_valid(text)
    except Exception:
        return None


def _validator(constraint: Constraint) -> Callable[[str], bool]:
    if isinstance(constraint, JsonSchema):
        return _schema_validator(constraint.text)
    if isinstance(constraint, Choice):
        return constraint.options.__contains__
    if isinstance(constraint, Regex):
        pattern = re.compile(constraint.pattern)
        return lambda text: pattern.fullmatch(text) is not None
    if isinstance(constraint, Ebnf):
        return _grammar_validator(parse_grammar(constraint.text, constraint.dialect))
    raise TypeError(f"no validator for {type(constraint).__name__}")


def _exact_number(spelling: str) -> int | Decimal:
    value = Decimal(spelling)
    return int(value) if abs(value.adjusted()) < 400 and value == value.to_integral_value() else value


def _is_integer(_checker: object, value: object) -> bool:
    return type(value) is int or (isinstance(value, Decimal) and value == value.to_integral_value())


def _not_json(spelling: str) -> None:
    raise ValueError(spelling)


def _ecma_search(pattern: str, text: str) -> bool:
    """A pattern as the standard has it. jsonschema uses Python's `re`, whose `\\s`, `\\d` and `$` differ."""
    import regress

    try:
        return regress.Regex(pattern, "u").find(text) is not None
    except regress.RegressError:
        return re.search(pattern, text) is not None


def _pattern(_validator: Any, pattern: str, instance: object, _schema: object) -> Iterator[Exception]:
    import jsonschema

    if isinstance(instance, str) and not _ecma_search(pattern, instance):
        yield jsonschema.ValidationError(f"no match for {pattern!r}")


def _pattern_properties(validator: Any, patterns: Any, instance: object, _schema: object) -> Iterator[Exception]:
    for key, value in instance.items() if isinstance(instance, dict) else ():
        for pattern, subschema in patterns.items():
            if _ecma_search(pattern, key):
                yield from validator.descend(value, subschema)


def _additional_properties(validator: Any, subschema: Any, instance: object, schema: Any) -> Iterator[Exception]:
    patterns = schema.get("patternProperties", ())
    for key, value in instance.items() if isinstance(instance, dict) else ():
        if key not in schema.get("properties", ()) and not any(_ecma_search(pattern, key) for pattern in patterns):
            yield from validator.descend(value, subschema)


_ECMA_KEYWORDS = {
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "additionalProperties": _additional_properties,
}


def _schema_validator(source: str) -> Callable[[str], bool]:
    import jsonschema
    from referencing import Registry

    schema = json.loads(source, parse_float=_exact_number)
    extend: Callable[..., Any] = jsonschema.validators.extend
    base = jsonschema.validators.validator_for(schema)
    draft = extend(base, _ECMA_KEYWORDS, type_checker=base.TYPE_CHECKER.redefine("integer", _is_integer))
    # An empty registry, because the default one fetches remote references.
    validator = draft(schema, registry=Registry())

    def is_valid(text: str) -> bool:
        try:
            value = json.loads(text, parse_float=_exact_number, parse_constant=_not_json)
        except ValueError:
            return False
        with localcontext() as context:
            context.prec = 2000
            return bool(validator.is_valid(value))

    return is_valid


def _grammar_validator(grammar: tree.Grammar) -> Callable[[str], bool]:
    """Lark's Earley parser over single characters, which leaves its lexer nothing to decide."""
    import lark

    names = {name: f"r{i}" for i, name in enumerate(grammar.rules)}
    lines = [f"start: {names[grammar.start]}"]
    classes: dict[tree.Ranges, str] = {}

    def one_of(ranges: tree.Ranges) -> str:
        return classes.setdefault(ranges, f"C{len(classes)}")

    def define(node: tree.Node, parts: list[str]) -> str:
        if isinstance(node, tree.Reference):
            return names[node.name]
        if isinstance(node, tree.Chars):
            body = one_of(node.ranges)
        elif isinstance(node, tree.Literal):
            body = " ".join(one_of(((ord(char), ord(char)),)) for char in node.text)
        elif isinstance(node, tree.Repeat):
            count = f"~{node.least}..{node.most}" if node.most is not None else f"~{node.least} {parts[0]}*"
            body = parts[0] + count
        elif isinstance(node, tree.Concat | tree.Alternatives):
            body = (" " if isinstance(node, tree.Concat) else " | ").join(parts)
        else:
            raise TypeError(f"no validator for {type(node).__name__}")
        lines.append(f"n{len(lines)}: {body}")
        return f"n{len(lines) - 1}"

    for name, rule in grammar.rules.items():
        symbol = tree.fold(rule, define)
        lines.append(f"{names[name]}: {symbol}")
    # The patterns are put in afterwards, because Lark's reader would undo their escapes.
    patterns = {name: "".join(rf"\U{a:08x}-\U{b:08x}" for a, b in ranges) for ranges, name in classes.items()}
    lines += [f'{name}: "{name}"' for name in patterns]

    def set_pattern(terminal: Any) -> None:
        terminal.pattern = lark.lexer.PatternRE(f"[{patterns[terminal.name]}]")

    parser = lark.Lark("\n".join(lines), parser="earley", ambiguity="forest", edit_terminals=set_pattern)

    def is_valid(text: str) -> bool:
        try:
            parser.parse(text)
        except lark.UnexpectedInput:
            return False
        return True

    return is_valid
