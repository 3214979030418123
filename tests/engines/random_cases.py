"""Random schemas and patterns with few enough keywords that the libraries take most, and texts at their edges."""

import json
from decimal import Decimal

BOUNDS = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]
NUMBERS = [0, 0, 1, -1, 2, 9, 10, 11, 19, 99, 100, 101, 255, -10, -128, 1000, 65535, 0.5, -0.5, 0.1, 0.25, 1.5, 0.05]
NUMBERS += [-2.75, 9.99, 99.9, 0.001, 123.456, 1e-7, 2**31, 2**53, 2**53 + 1, 2**63 - 1, -(2**63), 2**64, 1e21, 1e300]
STEPS = [1, 2, 3, 5, 7, 10, 100, 0.5, 0.1, 0.01, 0.25, 1.5, 1e-8, 2**32 + 1]
CHARACTERS = [
    *"aabbcA01_ -./",
    "\n",
    "\r",
    "\t",
    "\x0b",
    "\x7f",
    '"',
    "\\",
    "é",
    "٣",
    "\x85",
    "\xa0",
    "\u2028",
    "\ufeff",
    "😀",
]
ATOMS = [*"aabbc01 .é", r"\d", r"\D", r"\w", r"\W", r"\s", r"\S", "[ab]", "[^a]", "[a-c1]", r"[^\s]", r"[\w-]", r"\."]
ATOMS += [r"\\", '"', r"\n", "😀", '[^"]', r"[\s\S]", "/", "[a&b]", r"\u00e9", r"[^\W\d]"]
COUNTS = ["", "", "", "", "?", "*", "+", "{2}", "{1,2}", "{0,2}", "{2,}", "+?", "{0}"]
KEYS = ["a", "b", "ab", "c"]
ODD_KEYS = ["", "é", 'a"', "a b", "a.", "\\", "\n", "/", "\x7f"]
KEY_PATTERNS = ["^a", "b$", "^c.", r"^\d+$", r"^\w+$", "^.+$"]
SCALARS = [None, True, False, 0, 1, 2, -1, 10, 0.5, 2.5, "", "a", "b", "ab", "abc"]
TYPES = ["null", "boolean", "string", "integer", "number", "array", "object"]


def some(rng, options, most=2):
    return rng.sample(options, rng.randint(1, most))


def maybe(rng, chance, **keywords):
    return {name: value for name, value in keywords.items() if rng.random() < chance}


def random_pattern(rng, atoms=ATOMS, depth=2):
    def piece():
        if not depth or rng.random() > (0.15 if atoms is ATOMS else 0.4):
            return rng.choice(atoms) + rng.choice(COUNTS)
        inner = random_pattern(rng, atoms, depth - 1) + rng.choice(["", "", "", "|"])
        # The validators backtrack, so loops do not nest.
        has_loop = any(mark in inner for mark in ("*", "+", ",}"))
        return f"({inner})" + rng.choice(["", "?", "?", "{1,2}"] if has_loop else COUNTS)

    branches = ["".join(piece() for _ in range(rng.randint(1, 2))) for _ in range(rng.choice([1, 1, 1, 2]))]
    return "|".join(branches)


def pattern_and_texts(rng):
    """Half try the classes, and half the structure, on two letters."""
    atoms, characters = rng.choice([(ATOMS, CHARACTERS), (["a", "b", "[ab]"], "ab")])
    texts = ["".join(rng.choices(characters, k=rng.choice([0, 1, 1, 2, 2, 3, 3, 4]))) for _ in range(30)]
    return random_pattern(rng, atoms), texts


def random_value(rng, depth=2):
    kind = rng.randrange(4) if depth else 0
    if kind == 2:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(5))]
    if kind == 3:
        return {key: random_value(rng, depth - 1) for key in rng.sample(KEYS, rng.randrange(4))}
    return rng.choice(SCALARS)


def numbers(rng):
    """A schema, and texts that are valid or nearly so."""
    edges = sorted(rng.sample(NUMBERS, 2))
    if rng.random() < 0.5:
        edges[1] = float(Decimal(repr(edges[0])) + Decimal(rng.choice(["0", "0.5", "-0.5", "0.01", "-0.25", "1", "2"])))
        edges.sort()
    schema = {"type": rng.choice(["number", "integer"]), **maybe(rng, 0.2, multipleOf=rng.choice(STEPS))}
    for side, edge in enumerate(edges):
        schema |= maybe(rng, 0.8, **{rng.choice(BOUNDS[side::2]): edge})
    schema |= maybe(rng, 0.1, enum=[*edges, 1], allOf=[{rng.choice(BOUNDS): rng.choice([*edges, 0, 1])}])
    offsets = ["0", "0.0", "1", "-1", "0.1", "-0.1", "0.001", "-0.001", "1e-20", "-1e-20", "10", "-10"]
    centres = {Decimal(text) for edge in edges for text in (repr(edge), int(edge), float(edge), repr(-edge))}
    texts = [f"{centre + Decimal(offset):f}" for centre in sorted(centres) for offset in offsets]
    return schema, [*texts, "0", "-0", "-0.0", "0.0", "00", "1e1", "1e-1", "1E+2", "1.", ".5", "-", "+1", "1e", "1.5e1"]


def strings(rng):
    schema, (pattern, values) = {"type": "string"}, pattern_and_texts(rng)
    if rng.random() < 0.6:
        schema["pattern"] = rng.choice(["^(?:%s)$", "^(?:%s)$", "^%s$", "%s", "^%s", "%s$"]) % pattern
    schema |= maybe(rng, 0.15 if "pattern" in schema else 0.6, minLength=rng.randrange(4), maxLength=rng.randrange(5))
    schema |= maybe(rng, 0.15, enum=values[:3])
    texts = [json.dumps(value, ensure_ascii=is_ascii) for value in values for is_ascii in (False, True)]
    return schema, [*texts, *(f'"{value}"' for value in values), r'"\u0061"', r'"\ud83d"', r'"\u00"', r'"\x"']


def leaf(rng):
    kinds = [{"type": name} for name in ("null", "boolean", "boolean", "integer", "integer", "number")]
    kinds += [{"type": "string", "maxLength": 1}, {"enum": some(rng, SCALARS, 3)}, {"type": some(rng, TYPES[:5])}]
    return rng.choice([*kinds, False] if rng.random() < 0.9 else [True, {"const": random_value(rng)}])


def array_schema(rng, inner):
    schema = {"type": "array", **maybe(rng, 0.9, items=inner())}
    schema |= maybe(rng, 0.4, minItems=rng.randrange(4), maxItems=rng.randrange(5))
    return schema | maybe(rng, 0.25, prefixItems=[inner() for _ in range(rng.randint(1, 3))])


def object_schema(rng, inner):
    keys = KEYS + maybe(rng, 0.2, odd=some(rng, ODD_KEYS)).get("odd", [])
    schema = {"type": "object", **maybe(rng, 0.8, properties={key: inner() for key in some(rng, keys, 3)})}
    schema |= maybe(rng, 0.5, required=some(rng, keys), additionalProperties=rng.choice([False, inner()]))
    patterns = {pattern: inner() for pattern in some(rng, KEY_PATTERNS)}
    sizes = {"minProperties": rng.randrange(4), "maxProperties": rng.randrange(4)}
    return schema | maybe(rng, 0.12, patternProperties=patterns, **sizes)


def laid_out(rng, value):
    return json.dumps(value, ensure_ascii=rng.random() < 0.2, separators=rng.choice([(",", ":"), (", ", ": ")]))


def arrays(rng):
    def inner():
        return array_schema(rng, lambda: leaf(rng)) if rng.random() < 0.15 else leaf(rng)

    values = [[value] * count for value in (None, True, 1, "a", []) for count in range(6)]
    values += [rng.choices(SCALARS, k=rng.randint(1, 4)) for _ in range(20)]
    return array_schema(rng, inner), [*(laid_out(rng, value) for value in values), "[ ]", "[,]", "[1 ]", "[ 1]"]


def objects(rng):
    def inner():
        return object_schema(rng, lambda: leaf(rng)) if rng.random() < 0.1 else leaf(rng)

    schema = object_schema(rng, inner)
    keys = [*KEYS, *schema.get("properties", ()), "cc", "1", "٣", "\r"]
    texts = ["{}", "{ }", "{,}"]
    for _ in range(60):  # Keys may repeat.
        pairs = [{key: rng.choice(SCALARS)} for key in rng.choices(keys, k=rng.randint(1, 3))]
        texts.append("{" + ", ".join(laid_out(rng, pair)[1:-1] for pair in pairs) + "}")
    return schema, texts


def combinations(rng):
    def schema(depth, is_below):
        def inner():
            return {"$ref": "#"} if rng.random() < 0.05 else schema(depth - 1, True)

        if depth <= 0 or (is_below and rng.random() < 0.6):
            return leaf(rng)
        make = rng.choice([array_schema, object_schema, object_schema])
        parts = [make(rng, inner) if rng.random() < 0.8 else leaf(rng) for _ in range(rng.randint(1, 3))]
        for part in parts:
            if isinstance(part, dict) and rng.random() < 0.15:
                part.pop("type", None)
        own = make(rng, inner) if rng.random() < 0.3 else {}
        return own | {rng.choice(["allOf", "anyOf", "anyOf", "oneOf"]): parts}

    return schema(rng.randint(1, 2), False), [laid_out(rng, random_value(rng)) for _ in range(60)]
