"""Constraints that are meant to cost too much, or to be malformed in costly ways."""

import random

import tabby_grammar as tg
from support import allowed_ids


def nested(depth, wrap, core):
    for level in range(depth):
        core = wrap(core, level)
    return core


def chain(length, link, last):
    """A schema whose definition i is link(reference to definition i + 1)."""
    definitions = {f"d{i}": link({"$ref": f"#/$defs/d{i + 1}"}, i) for i in range(length)}
    return tg.JsonSchema({"$ref": "#/$defs/d0", "$defs": {**definitions, f"d{length}": last}})


def rules(length, body, last):
    return tg.Ebnf(
        "root ::= r0\n" + "".join(f"r{i} ::= {body(f'r{i + 1}')}\n" for i in range(length)) + f"r{length} ::= {last}"
    )


def conditional(i):
    return {
        "if": {"properties": {f"a{i}": {"const": 1}}},
        "then": {"required": [f"b{i}"]},
        "else": {"required": [f"c{i}"]},
    }


def tuples(length, item):
    return {"type": "array", "items": item, "minItems": length, "maxItems": length}


FEW = {"enum": [1, 2, 3]}
PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31)

# Each is made on demand, since making it is part of the cost, and may itself be refused.
CASES = {
    "exponential DFA": lambda: tg.Regex("[a-z ]*[a-m][a-z ]{60}"),
    "exponential, any text": lambda: tg.Regex("(?s).*[aeiou ].{200}"),
    "exponential emptiness": lambda: tg.Regex("(?=[ab]*a[ab]{30}$)(?![ab]*[ab]a?[ab]{30}$)[ab]*"),
    "coprime cycles": lambda: tg.Regex("".join(f"(?=(?:a{{{p}}})+$)" for p in PRIMES) + "a+"),
    "nested counts": lambda: tg.Regex("((([a-z]{1,99} ?){2,99},?){2,99};?){2,99}"),
    "huge count": lambda: tg.Regex("a{99999999999999999999}"),
    "deep groups": lambda: tg.Regex("(" * 100_000 + "a" + ")" * 100_000),
    "many optional": lambda: tg.Regex("[a-z]?" * 20_000),
    "many lookaheads": lambda: tg.Regex("".join(f"(?!.*x{i})" for i in range(20_000)) + ".*"),
    "many classes": lambda: tg.Regex("|".join(rf"[\p{{L}}{chr(0x2190 + i)}]{i}" for i in range(3000))),
    "long pattern": lambda: tg.Regex("(?i)" + "(a|bc)d" * 1_000_000),
    "lone surrogate pattern": lambda: tg.Regex("\ud800"),
    "lone surrogate choice": lambda: tg.Choice(["\udc00"]),
    "many choices": lambda: tg.Choice(str(i * 7919) for i in range(700_000)),
    "oversized": lambda: tg.Choice(["a" * 20_000_000]),
    "ambiguous": lambda: tg.Ebnf('root ::= root root root | root [a-z ] root | "(" root ")" | [a-z ] | ""'),
    "palindromes": lambda: tg.Ebnf(
        "root ::= " + " | ".join(f'"{c}" root "{c}"' for c in "abcdefghijklmnopqrstuvwxyz ") + ' | ""'
    ),
    "doubling rules": lambda: rules(200, lambda inner: f"{inner} {inner}", '"a"?'),
    "doubling alternatives": lambda: rules(200, lambda inner: f'{inner} "a"? | {inner} "b"?', "[a-z]*"),
    "long rule chain": lambda: rules(200_000, lambda inner: f'"(" {inner} ")" | root', '"a"'),
    "nested loops": lambda: tg.Ebnf('root ::= (("(" root ")" | [a-z ]?){0,99999}){99999}'),
    "doubling template": lambda: tg.Ebnf('start: t{"a"}\nt{x}: x | t{u{x}}\nu{x}: x x'),
    "deep schema": lambda: tg.JsonSchema('{"items":' * 100_000 + "{}" + "}" * 100_000),
    "deep dict": lambda: tg.JsonSchema(nested(5000, lambda inner, _: {"not": inner}, {})),
    "nested oneOf": lambda: chain(40, lambda ref, i: {"oneOf": [ref, {"required": [f"k{i}"]}, {"not": ref}]}, {}),
    "wide oneOf": lambda: tg.JsonSchema({"oneOf": [{"required": [f"a{i}", f"b{i}"]} for i in range(2000)]}),
    "many conditionals": lambda: tg.JsonSchema({"type": "object", "allOf": [conditional(i) for i in range(60)]}),
    "doubling allOf": lambda: chain(200, lambda ref, i: {"allOf": [ref, {"properties": {"a": ref}}]}, {}),
    "doubling items": lambda: chain(
        100, lambda ref, i: {"type": "array", "prefixItems": [ref, ref], "minItems": 2}, {}
    ),
    "long $ref chain": lambda: chain(50_000, lambda ref, i: ref, {}),
    "longer $ref chain": lambda: chain(100_000, lambda ref, i: ref, {}),
    "$ref cycle": lambda: chain(3, lambda ref, i: {"not": ref}, {"$ref": "#"}),
    "many properties": lambda: tg.JsonSchema({"properties": {f"k{i}": {"minimum": i} for i in range(200_000)}}),
    "many key patterns": lambda: tg.JsonSchema({"patternProperties": {f"x{i}": {"minimum": i} for i in range(60)}}),
    "huge exponent": lambda: tg.JsonSchema('{"type": "number", "minimum": 1e-999999999, "maximum": 1e999999999}'),
    "huge integer": lambda: tg.JsonSchema('{"type": "integer", "minimum": ' + "9" * 1_000_000 + "}"),
    "huge modulus": lambda: tg.JsonSchema(
        {"type": "integer", "allOf": [{"multipleOf": 10_007}, {"not": {"multipleOf": 9973}}]}
    ),
    "huge minLength": lambda: tg.JsonSchema({"type": "string", "pattern": "^(ab)+$", "minLength": 2_000_000_000}),
    "huge minItems": lambda: tg.JsonSchema(
        {"type": "array", "uniqueItems": True, "items": {"type": "string"}, "minItems": 10**9}
    ),
    "few different items": lambda: tg.JsonSchema(
        {"type": "array", "uniqueItems": True, "items": tuples(12, {"type": "boolean"}), "minItems": 4096}
    ),
    "nested sets": lambda: chain(
        14, lambda ref, i: {"type": "array", "uniqueItems": True, "items": ref, "minItems": 2, "maxItems": 2}, FEW
    ),
    "huge contains": lambda: tg.JsonSchema(
        {"type": "array", "contains": {"const": 1}, "minContains": 10**6, "maxItems": 10**7}
    ),
    "NaN": lambda: tg.JsonSchema({"minimum": float("nan")}),
    "lone surrogate key": lambda: tg.JsonSchema('{"required": ["\\ud800"], "type": "object"}'),
    "doubling template values": lambda: nested(60, lambda inner, _: tg.Sequence(inner, inner), tg.Regex("a?")),
    "deep template values": lambda: nested(5000, lambda inner, _: tg.Maybe(inner), tg.Regex("a")),
}


def steps(name, vocabulary, count):
    """Makes and compiles a case, follows its masks, then asks for a budget. Yields the name of each finished step."""
    rng = random.Random(0)
    compiled = tg.compile(CASES[name](), vocabulary, "native")
    matcher = compiled.matcher()
    yield "compile"
    for _ in range(count):
        allowed = [token for token in allowed_ids(matcher, vocabulary) if token not in vocabulary.eos_ids]
        yield "mask"
        if not allowed:
            assert matcher.can_end()
            break
        assert matcher.accept(rng.choice(allowed))
        yield "accept"
    yield "walk"
    compiled.matcher(max_tokens=10**6)
    yield "budget"
