"""Models' own tokenizers and chat templates, in which the markers are single tokens that are not special."""

import pytest
from compose.turns import CALLS, FAMILIES, THOUGHT, TOOLS, WORDS, parts

import support
import tabby_grammar as tg

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("model", "thought"), [("ibm-granite/granite-4.0-350m", ""), ("HuggingFaceTB/SmolLM3-3B", THOUGHT)]
)
def test_a_turn_passes_every_mask(model, thought):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(support.hub_folder(model))
    vocabulary = tg.vocabulary_for(tokenizer)
    [marker] = tokenizer.encode("<tool_call>", add_special_tokens=False)
    assert marker not in vocabulary.special_ids

    question = [{"role": "user", "content": "Take a note."}]
    prompt = tokenizer.apply_chat_template(question, tools=TOOLS, add_generation_prompt=True, tokenize=False)
    reply = tg.ChatReply(TOOLS, chat_template=tokenizer.chat_template, prompt=prompt, vocabulary=vocabulary)
    compiled, family = tg.compile(reply, vocabulary), FAMILIES["hermes"]
    text = (thought and family.thinking.format(thought)) + WORDS + family.calls
    matcher, ids = compiled.matcher(), tokenizer.encode(text, add_special_tokens=False)
    for token_id in [*ids, tokenizer.eos_token_id]:
        assert token_id in support.allowed_ids(matcher, vocabulary) and matcher.accept(token_id)
    assert parts(tg.parse(compiled, ids)) == (thought, WORDS, CALLS)
    wrong = tokenizer.encode(text.replace("42", '"42"'), add_special_tokens=False)
    assert not all(map(compiled.matcher().accept, wrong))
