"""Sample under a schema, a pattern and a grammar with an installed package. The argument is the expected engine."""

import json
import random
import re
import sys

import numpy as np

import tabby_grammar as tg

SCHEMA = {
    "type": "object",
    "properties": {"age": {"type": "integer", "minimum": 3, "maximum": 17}},
    "required": ["age"],
    "additionalProperties": False,
}
VOCABULARY = tg.Vocabulary([*(bytes([byte]) for byte in range(256)), b'{"', b"age", b"</s>"], eos_ids=[258])


def sample(constraint, engine):
    compiled = tg.compile(constraint, VOCABULARY)
    assert compiled.engine == engine, f"the default engine is {compiled.engine}"
    matcher, mask, token_ids = compiled.matcher(), np.zeros(VOCABULARY.mask_words, np.int32), []
    while not matcher.is_finished():
        matcher.fill_mask(mask)
        token_ids.append(random.choice([i for i in range(len(VOCABULARY)) if mask[i >> 5] >> (i & 31) & 1]))
        assert matcher.accept(token_ids[-1])
    return VOCABULARY.decode(token_ids)


def main(engine):
    random.seed(0)
    assert "site-packages" in tg.__file__, f"{tg.__file__} is not an installed copy"
    assert json.loads(sample(tg.JsonSchema(SCHEMA), engine))["age"] in range(3, 18)
    assert re.fullmatch("[a-fé]{4}", sample(tg.Regex("[a-fé]{4}"), engine))
    nested = sample(tg.Ebnf('root ::= "(" root ")" | "x"'), engine)
    assert nested == "(" * (len(nested) // 2) + "x" + ")" * (len(nested) // 2)


if __name__ == "__main__":
    main(sys.argv[1])
