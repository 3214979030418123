import pytest

from tabby_grammar import Choice, Ebnf, InvalidGrammar, JsonSchema, Limits, Regex, ToolCalls, lint, why_rejected


def reports(constraint, **options):
    return [f"{mistake.code} at {mistake}" for mistake in lint(constraint, **options)]


def keys(**properties):
    return {"type": "object", "properties": properties}


@pytest.mark.parametrize(
    ("grammar", "report", "remedy"),
    [
        (
            'root ::= "a" | list\nlist ::= "x" "," list',
            "endless_rule at line 2, column 1: the rule list can never finish",
            "add an alternative that does not refer to list",
        ),
        (
            'start: "a" | one\none: "(" two\ntwo: one ")"',
            "endless_rule at line 2, column 1: the rule one can never finish",
            "one or two",
        ),
        (
            'root ::= "a"\nspare ::= "b" inner\ninner ::= "c"',
            "unused_rule at line 2, column 1: the rule spare is never used",
            "refer to it, or remove it",
        ),
        ('start: "a"\nSPARE: "b"', "unused_rule at line 2, column 1: the terminal SPARE", "remove it"),
        (
            'root ::= "SELECT *" [limit]\nlimit ::= " LIMIT " [0-9]+',
            "class_for_group at line 1, column 21: [limit] is a character class",
            "for an optional part, write limit?",
        ),
        ('root ::= "a" [" " b]\nb ::= "b"', "class_for_group at line 1, column 14", 'write (" " b)?'),
        ("root ::= [yes|no]", "class_for_group at line 1, column 10", 'write ("yes" | "no")'),
        (
            'root ::= "yes" | "no" |',
            "empty_alternative at line 1, column 23: nothing follows this |",
            "if that is meant",
        ),
        ('start: "yes" | "no" |\n', "empty_alternative at line 1, column 21", "if that is meant"),
        (
            'start: "a" "b"\n%import common.WS\n%ignore WS',
            "endless_whitespace at line 3, column 1: %ignore allows whitespace without limit",
            '%llguidance {"ignore_once": true}',
        ),
        ('root ::= "a" ws "b"\nws ::= [ \\t\\n]*', "endless_whitespace at line 2, column 1: ws", r"[ \t\n]{0,20}"),
        ('root ::= "a" ws\nws ::= ([ \\n] ws)?', "endless_whitespace at line 2, column 1: ws", "{0,20}"),
        (
            'start: "x" %json {"type": "string", "maxlength": 3}',
            "misspelt_keyword at line 1, column 12, #/maxlength",
            'write "maxLength"',
        ),
    ],
)
def test_a_mistake_in_a_grammar(grammar, report, remedy):
    [found] = reports(Ebnf(grammar))
    assert found.startswith(report)
    assert found.endswith(remedy)


@pytest.mark.parametrize(
    ("schema", "report", "remedy"),
    [
        ({"type": "string", "minlength": 3}, 'misspelt_keyword at #/minlength: "minlength"', 'write "minLength"'),
        (keys(a={"type": "integer", "max": 3}), "misspelt_keyword at #/properties/a/max", 'write "maximum"'),
        (keys(a={}) | {"requried": ["a"]}, "misspelt_keyword at #/requried", 'write "required"'),
        ({"type": "string", "format": "datetime"}, "misspelt_keyword at #/format", 'write "date-time"'),
        (
            {"type": "integer", "maxLength": 3},
            "idle_keyword at #/maxLength: maxLength is for strings, and does nothing beside the type integer",
            "write maximum, or change the type",
        ),
        ({"type": "array", "pattern": "a"}, "idle_keyword at #/pattern", 'move it into "items", or change the type'),
        ({"items": {"type": "string", "maxItems": 2}}, "idle_keyword at #/items/maxItems", 'move it out of "items"'),
        ({"then": {"type": "string"}}, "idle_keyword at #/then", "add if, or remove it"),
        (
            keys(age={"type": "integer", "minimum": 9, "maximum": 1}),
            'impossible_key at #/properties/age: the key "age" can never be written: minimum (9) is above maximum (1)',
            "remove this part",
        ),
        (keys(a={"type": "array", "enum": ["x"]}), "impossible_key at #/properties/a", 'move the enum into "items"'),
        (
            {"allOf": [keys(a={"type": "null"}) | {"additionalProperties": False}, keys(b={"type": "null"})]},
            'impossible_key at #/allOf/1/properties/b: the key "b" can never be written: #/allOf/0/additional',
            "unevaluatedProperties",
        ),
        ({"type": "string", "enum": ["a", None]}, "impossible_value at #/enum: null can never", "change the enum"),
        ({"type": "string", "minLength": 2, "maxLength": 1}, "impossible_value at #: nothing can be", "this part"),
        ({"anyOf": [{"type": "null"}, {"enum": []}]}, "impossible_value at #/anyOf/1", "remove this part"),
        (keys(a={}, additionalProperties=False), "misplaced_keyword at #/properties/add", 'beside "properties"'),
        ({"required": ["a"], "a": {"type": "null"}}, "misplaced_keyword at #/a", 'move it into "properties"'),
        (keys(colour={}) | {"required": ["color"]}, "misspelt_key at #/required", 'spell it and "colour" alike'),
    ],
)
def test_a_mistake_in_a_schema(schema, report, remedy):
    [found] = reports(JsonSchema(schema))
    assert found.startswith(report)
    assert found.endswith(remedy)


def test_mistakes_in_a_pattern():
    mistakes = lint(Regex("[yes|no]|"))
    assert [(one.code, one.place) for one in mistakes] == [
        ("class_for_group", "line 1, column 1"),
        ("empty_alternative", "line 1, column 9"),
    ]


@pytest.mark.parametrize(
    "constraint",
    [
        Choice(["a", ""]),
        Regex(r"(a|)\|[|a]"),
        Regex("(?x) a # [yes|no] |"),
        Regex("a(?#[yes|no]||)"),
        Ebnf('root ::= ws [abc] [e] e\ne ::= "e"\nws ::= | " " | "\\n" [ \\t]{0,20}'),
        Ebnf('root ::= "a" |\n  "b" | ""'),
        Ebnf('root ::= item\nitem ::= "(" item ")" | [a-z]+'),
        Ebnf('start: "a" [limit]\nlimit: ("b" |\n  "c")'),
        Ebnf('start: list{A}\nlist{x}: x ("," x)*\nA: B+\nB: "b"'),
        Ebnf('start: "a" "b"\n%ignore /[ \\t\\n]{1,8}/\n%llguidance {"ignore_once": true}'),
        JsonSchema(True),
        JsonSchema({"type": ["string", "integer"], "maxLength": 3, "maximum": 9}),
        JsonSchema({"type": "string", "x-minlength": 1, "nullable": True, "example": "a", "format": "phone"}),
        JsonSchema({"type": "integer", "format": "int32", "additionalProperties": False}),
        JsonSchema(keys(minlength={"type": "integer"}, old=False, older={"not": {}})),
        JsonSchema(keys(a={}, b={}) | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}),
        JsonSchema(keys(child={"$ref": "#"}) | {"default": {"minlength": 1}}),
    ],
    ids=repr,
)
def test_sound_input_gets_no_warning(constraint):
    assert reports(constraint) == []


def test_the_remedy_for_ignore_bounds_the_whitespace():
    grammar = Ebnf('start: "a" "b"\n%ignore /[ \\t\\n]{1,8}/\n%llguidance {"ignore_once": true}')
    assert why_rejected(grammar, "a" + " " * 8 + "b") is None
    assert why_rejected(grammar, "a" + " " * 9 + "b").cause.endswith("%ignore allows no more here")


def tools(*schemas):
    listing = [{"type": "function", "function": {"name": f"f{i}", "parameters": s}} for i, s in enumerate(schemas)]
    return ToolCalls(listing, format="hermes")


def test_a_mistake_in_a_tool_has_its_place_in_the_request():
    [mistake] = lint(tools(keys(), keys(a={"type": "string", "minlength": 1})))
    assert mistake.place == "/tools/1/function/parameters/properties/a/minlength"


def test_a_large_tool_gets_the_work_that_small_ones_do_not_need():
    large = keys(**{f"k{i}": {"type": "null"} for i in range(300)}, z={"type": "string", "minlength": 1})
    small = (keys(**{f"k{i}": {"type": "null"}}) for i in range(40))
    assert [one.code for one in lint(tools(large, *small), limits=Limits(max_compile_work=500_000))] == [
        "misspelt_keyword"
    ]


@pytest.mark.parametrize(
    "schema",
    [
        {f"propertie{i}": 1 for i in range(500)},
        keys(**{f"k{i}": {} for i in range(200)}) | {"required": [f"r{i}" for i in range(200)]},
        {"allOf": [keys(**{f"k{i}": {}}) for i in range(40)], "maxProperties": 1},
    ],
    ids=["unknown keywords", "required keys", "allOf"],
)
def test_the_search_stops_at_the_limits_and_says_so(schema):
    assert lint(JsonSchema(schema)) == []
    [mistake] = lint(JsonSchema(schema), limits=Limits(max_compile_work=100_000))
    assert (mistake.code, mistake.place) == ("unchecked", "#")


def test_the_list_is_capped():
    assert len(lint(Regex("a" + "|" * 500))) == 100


def test_bad_input_is_an_error():
    with pytest.raises(InvalidGrammar, match="#/type"):
        lint(JsonSchema({"type": "str"}))
    with pytest.raises(TypeError, match="not dict"):
        lint({"type": "string"})
