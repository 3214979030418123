"""What a guide drafts. Texts are replayed as if a model wrote them."""

import json
import random

import numpy as np
import pytest
from hosts.kit import faulty_grammar
from loguru import logger

import tabby_grammar as tg
from support import BYTE_EOS, BYTE_VOCABULARY, LLAMA3_EOS, llama3_encoding
from tabby_grammar.hosts.drafts import Drafter
from vocabulary import families


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


TEXT, INTEGER = {"type": "string"}, {"type": "integer"}
PERSON = record(full_name=TEXT, year_of_birth=INTEGER, home_town=TEXT)
PEOPLE = tg.JsonSchema(record(people={"type": "array", "items": PERSON}))
ROWS = [
    ("Ada Byron", 1815, "London"),
    ("Zoë Müller", 1906, "Köln"),
    ("Linus Holm", 1969, "Åbo"),
    ("Kim", 2001, "Seoul"),
]
DATA = {"people": [dict(zip(PERSON["properties"], row, strict=True)) for row in ROWS]}
LAYOUTS = {"compact": {"separators": (",", ":")}, "spaced": {}, "indented": {"indent": 2}, "tabs": {"indent": "\t"}}
TOOLS = [{"type": "function", "function": {"name": "add_person", "parameters": PERSON}}]


@pytest.fixture(autouse=True)
def drafters_do_not_raise(monkeypatch):
    """The driver turns an exception into an empty draft, which most checks here would pass."""
    draft, errors = Drafter.draft, []

    def watched(*arguments):
        try:
            return draft(*arguments)
        except Exception as error:
            errors.append(error)
            raise

    monkeypatch.setattr(Drafter, "draft", watched)
    yield
    assert [error for error in errors if "on purpose" not in str(error)] == []


def allowed(guide):
    return np.flatnonzero(np.unpackbits(guide.mask().view(np.uint8), bitorder="little")).tolist()


def checked_draft(guide, count=8):
    """A draft, each token of which is in its mask."""
    draft, twin = guide.draft(count), guide.clone()
    assert len(draft) <= count
    for token in draft:
        assert twin.mask()[token >> 5] >> (token & 31) & 1
        twin.accept(token)
    return draft


def replay(guide, tokens):
    """The draft of each pass, and how many of its tokens were right."""
    passes, at = [], 0
    while at < len(tokens):
        draft, right = checked_draft(guide), 0
        while right < len(draft) and draft[right : right + 1] == tokens[at + right : at + right + 1]:
            right += 1
        for token in tokens[at : at + right + 1]:
            guide.accept(token)
        passes.append((draft, right))
        at += right + 1
    assert guide.outcome().complete
    return passes


def llama_guide(constraint, **options):
    encoding = llama3_encoding()
    return tg.Guide(tg.compile(constraint, tg.vocabulary_for(encoding, eos_ids=[LLAMA3_EOS])), encoding, **options)


def drafted_after(constraint, text, prompt="", count=16):
    guide = llama_guide(constraint)
    guide.set_prompt(prompt)
    for token in llama3_encoding().encode(text, allowed_special="all"):
        guide.accept(token)
    assert guide.outcome().error is None
    return llama3_encoding().decode(checked_draft(guide, count))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("family", [families.llama3, families.smollm, families.mistral], ids=lambda f: f.__name__)
def test_drafts_save_passes_in_the_tokenizers_own_spelling(family, layout):
    family, text = family(), json.dumps(DATA, ensure_ascii=False, **LAYOUTS[layout])
    tokens = family.encode("\n" + text)[2:] if family.marks_first_word else family.encode(text)
    passes = replay(tg.Guide(PEOPLE, family.tokenizer), tokens)
    assert len(tokens) / len(passes) > 1.9
    at, spell = 0, family.vocabulary.tokens.__getitem__
    for draft, right in passes:
        guessed, written = (b"".join(map(spell, ids)) for ids in (draft, tokens[at:]))
        # Where the text is right, only a last token that the model writes longer can differ.
        assert right >= len(draft) - 1 or not written.startswith(guessed)
        at += right + 1


def test_the_encoder_spells_a_draft_where_the_longest_tokens_would_differ():
    text, encoding = "Unforeseeable antidisestablishmentarianism", llama3_encoding()
    guide = llama_guide(tg.Choice([text]))
    without_encoder = tg.Guide(tg.Choice([text]), tg.vocabulary_for(encoding, eos_ids=[LLAMA3_EOS]))
    assert guide.draft(32) == encoding.encode_ordinary(text) != without_encoder.draft(32)
    assert encoding.decode(without_encoder.draft(32)) == text


def test_a_token_that_may_go_on_past_the_forced_text_is_left_out():
    assert drafted_after(tg.Regex("The total is [a-z]+"), "") == "The total is"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"full_name":"Ada","', 'year_of_birth":'),
        ('{"full_name": "Ada", "year_of_birth": 1815,', ' "home_town": "'),
        ('{\n    "full_name": "Ada",\n', '    "year_of_birth": '),
    ],
)
def test_the_next_key_comes_in_the_layout_so_far(text, expected):
    assert drafted_after(tg.JsonSchema(PERSON), text) == expected


def test_keys_follow_the_order_of_earlier_items():
    earlier = '[{"zebra": "x", "apple": "y", "mango": "z"}, {"zebra": "q",'
    assert drafted_after(tg.JsonSchema({"type": "array"}), earlier).startswith(' "apple":')


@pytest.mark.parametrize("as_tokens", [False, True])
def test_a_value_is_copied_from_the_prompt(as_tokens):
    prompt, text = "We wrote to Margaret Okonkwo Halvorsen about it.", '{"full_name": "Margaret'
    given = [*llama3_encoding().encode(prompt), -1, 10**9] if as_tokens else prompt
    assert drafted_after(tg.JsonSchema(PERSON), text, given).startswith(" Okonkwo")
    assert drafted_after(tg.JsonSchema(PERSON), text) == ""


def test_a_number_is_copied_from_the_prompt():
    text = '{"full_name": "Ada", "year_of_birth": 181'
    assert drafted_after(tg.JsonSchema(PERSON), text, "She was born in 1815.").startswith("5")


def test_a_run_is_copied_from_the_output():
    line = "- the quick brown fox jumps over the lazy dog\n"
    assert drafted_after(tg.Regex(r"(- [a-z ]+\n)+"), line + "- the quick brown fox jumps").startswith(" over the")


def test_a_grammar_is_drafted_up_to_its_next_choice():
    grammar = tg.Ebnf('root ::= "SELECT " [a-z]+ " FROM orders WHERE total > " [0-9]+')
    assert drafted_after(grammar, "SELECT name FROM") == " orders WHERE total > "


@pytest.mark.parametrize("form", ["hermes", "qwen-xml"])
def test_a_tool_call_is_drafted(form):
    arguments = DATA["people"][0]
    body = json.dumps({"name": "add_person", "arguments": arguments})
    if form == "qwen-xml":
        members = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in arguments.items())
        body = f"<function=add_person>\n{members}</function>"
    tokens = llama3_encoding().encode(f"<tool_call>\n{body}\n</tool_call>")
    passes = replay(llama_guide(tg.ChatReply(TOOLS, format=form, tool_choice="required")), tokens)
    assert len(tokens) / len(passes) > 2


def test_special_markers_are_drafted_with_the_text_around_them():
    header = tg.Sequence(tg.Special("<|start_header_id|>"), "tool", tg.Special("<|end_header_id|>"), "\n\n")
    expected = "<|start_header_id|>tool<|end_header_id|>\n\nResult:"
    assert drafted_after(tg.Sequence(header, tg.Regex("Result: [a-z]+")), "") == expected


@pytest.mark.parametrize(
    ("constraint", "text"),
    [(tg.FreeText(), "Once upon a"), (tg.Regex("[0-9]{4}"), ""), (tg.Regex("yes(, and then some)?"), "yes")],
)
def test_nothing_is_drafted_where_much_could_follow(constraint, text):
    assert drafted_after(constraint, text) == ""


@pytest.mark.parametrize("engine", ["native", "llguidance", "xgrammar", "outlines", "formatron", "lmfe"])
def test_every_engine_drafts_without_moving_the_guide(engine):
    text = json.dumps(DATA).replace("\\u", "").encode()
    guide, undisturbed = (tg.Guide(PEOPLE, BYTE_VOCABULARY, engine=engine) for _ in range(2))
    right = 0
    for at, token in enumerate(text):
        draft = checked_draft(guide, 3)
        right += bool(draft) and text.startswith(bytes(draft), at)
        assert guide.draft(3) == draft and allowed(guide) == allowed(undisturbed)
        guide.accept(token)
        undisturbed.accept(token)
    assert guide.outcome().complete and right > len(text) / 3


@pytest.mark.parametrize(
    "constraint",
    [
        PEOPLE,
        tg.JsonSchema({}),
        tg.JsonSchema({"type": "array", "items": {"enum": ["ab", "ac", 1, 12]}, "uniqueItems": True}),
        tg.Regex(r'[][{}",:\\ a1é\n]{0,60}'),
        tg.Ebnf('root ::= "[" (root | "{a}" | "\\"") ("," root)* "]"'),
    ],
    ids=["people", "any JSON", "a set", "broken JSON", "brackets"],
)
@pytest.mark.parametrize("budget", [24, 90])
def test_drafts_are_allowed_and_within_the_budget_on_random_walks(constraint, budget):
    for seed in range(8):
        rng, guide, tokens = random.Random(seed), tg.Guide(constraint, BYTE_VOCABULARY, max_tokens=budget), []
        guide.set_prompt('a1 {"a": [1, "é\\')
        while BYTE_EOS not in tokens:
            draft = checked_draft(guide, 12)
            assert BYTE_EOS not in draft and len(tokens) + len(draft) < budget
            for token in draft[: rng.randrange(14)]:
                guide.accept(token)
                tokens.append(token)
            options = allowed(guide)
            marks = [option for option in options if option < 256 and option in b'[]{}",:a1']
            tokens.append(rng.choice(marks if marks and rng.random() < 0.8 else options))
            guide.accept(tokens[-1])
        assert guide.outcome().complete and guide.draft(8) == []


def test_a_draft_stops_where_the_budget_needs_the_text_to_close():
    lines, text = tg.Regex(r"[a-z ]+\."), b"one two three four five six one two three four"
    drafts = []
    for budget in (None, len(text) + 5):
        guide = tg.Guide(lines, BYTE_VOCABULARY, max_tokens=budget)
        assert guide.accept_text(text)
        drafts.append(bytes(guide.draft(8)))
    assert drafts == [b" five si", b" fi"]


def test_drafting_does_not_count_as_shaping():
    guide = tg.Guide(tg.Regex("abcdef[a-z]*"), BYTE_VOCABULARY, max_tokens=7)
    assert bytes(guide.draft(8)) == b"abcdef" and not guide.outcome().was_shaped


def test_nothing_passes_between_requests():
    schema = tg.JsonSchema({"type": "array", "description": "unseen by other tests"})
    tokens = llama3_encoding().encode(json.dumps(DATA["people"]))
    before = replay(llama_guide(schema), tokens)
    other = llama_guide(schema)
    other.set_prompt("Ada Byron-Secret of London Secret Street")
    replay(other, llama3_encoding().encode(json.dumps([{"full_secret": "Ada Secret"}] * 9, indent=3)))
    assert replay(llama_guide(schema), tokens) == before


def test_a_restarted_driver_forgets_its_prompt_and_its_text():
    guide = tg.Guide(tg.Regex("[a-z ]+"), BYTE_VOCABULARY)
    guide.set_prompt("the secret word is swordfish")
    assert guide.accept_text(b"the secret word is") and bytes(guide.draft(5)) == b" swor"
    guide._driver.restart(guide._driver._plan)
    assert guide.accept_text(b"the secret word is") and guide.draft(5) == []


def test_a_rollback_takes_back_what_was_learnt_and_a_clone_is_on_its_own():
    guide, start = tg.Guide(tg.Regex("[a-z ]+"), BYTE_VOCABULARY), b"one two three four"
    more = b" five " + start
    assert guide.accept_text(start + more) and bytes(guide.draft(5)) == b" five"
    twin = guide.clone()
    guide.rollback(len(more))
    assert guide.accept_text(b" nine " + start)
    assert (bytes(guide.draft(5)), bytes(twin.draft(5))) == (b" nine", b" five")


def test_a_prefix_counts_as_text_so_far():
    guide = tg.Guide(tg.JsonSchema(PERSON), BYTE_VOCABULARY, prefix='{\n\t"full_name": "Ada",')
    assert bytes(guide.draft(17)) == b'\n\t"year_of_birth"'


def test_a_draft_that_fails_is_empty_and_logged_and_harms_nothing():
    guide = tg.Guide(faulty_grammar(BYTE_VOCABULARY, "outlook", "abcdef"))
    lines = []
    sink = logger.add(lambda message: lines.append(message.record["message"]))
    assert guide.accept_text(b"ab") and guide.draft(4) == []
    logger.remove(sink)
    assert lines == ["A draft was dropped after RuntimeError"]
    assert guide.accept_text(b"cdef") and guide.outcome().complete


def test_counts():
    guide = tg.Guide(tg.Regex("a{3000}"), BYTE_VOCABULARY)
    assert [len(guide.draft(count)) for count in (0, 1, np.int64(5), 10**9)] == [0, 1, 5, 3000]
    with pytest.raises(ValueError, match="cannot draft -1 tokens"):
        guide.draft(-1)
    with pytest.raises(TypeError):
        guide.draft(1.5)
    guide.accept(ord("b"))
    assert guide.draft(4) == []
