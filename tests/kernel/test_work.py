"""Scans whose length the output or the vocabulary decides count towards `max_mask_work`."""

import pytest

import tabby_grammar as tg
from support import BYTE_VOCABULARY, allowed_ids
from tabby_grammar.backends.native._kernel import ANY_TEXT, EMPTY, Builder

LIMITS = tg.Limits(max_mask_work=1100)
ANY_ITEMS = {"type": "array", "uniqueItems": True}


def after(schema, text):
    matcher = tg.compile(tg.JsonSchema(schema), BYTE_VOCABULARY, limits=LIMITS).matcher()
    assert all(map(matcher.accept, text.encode()))
    return matcher


@pytest.mark.parametrize(
    ("schema", "start", "size", "last"),
    [
        (ANY_ITEMS, lambda size: '[["' + "\\u0061" * size + '"', 20_000, "]"),
        (ANY_ITEMS, lambda size: '["' + "\\u0061" * size, 20_000, '"'),
        ({"type": "object"}, lambda size: '{"' + "\\u0061" * size, 20_000, '"'),
        (ANY_ITEMS, lambda size: "[[" + "[" * size + "]" * size, 2000, "]"),
    ],
    ids=["escapes", "string", "key", "nesting"],
)
def test_reading_a_value_back_costs_its_written_length(schema, start, size, last):
    assert after(schema, start(10)).accept(ord(last))
    matcher = after(schema, start(size))
    with pytest.raises(tg.LimitExceeded, match="max_mask_work"):
        matcher.accept(ord(last))


def test_excluding_a_key_costs_the_tokens_that_could_close_it():
    def at_second_key(count):
        tokens = [*BYTE_VOCABULARY.tokens, *(b'%d"x' % number for number in range(count))]
        vocabulary = tg.Vocabulary(tokens, eos_ids=BYTE_VOCABULARY.eos_ids)
        base = Builder.for_vocabulary(tokens, vocabulary.eos_ids, [])
        string, style = base.json_string(ANY_TEXT), base.json_style(EMPTY, EMPTY, EMPTY)
        builder = Builder(base.freeze(), LIMITS)
        matcher = builder.finish(builder.json_object(style, [], [(ANY_TEXT, string, 0)], 0, 0, None)).matcher(None)
        assert all(map(matcher.accept, b'{"7":"","'))
        return allowed_ids(matcher, vocabulary)

    assert ord("7") in at_second_key(10)
    with pytest.raises(tg.LimitExceeded, match="max_mask_work"):
        at_second_key(30_000)
