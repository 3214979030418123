"""50 tools under `auto`, beside XGrammar's own tag for the same format, on the Llama 3 vocabulary.

    python benchmarks/tools.py [--rounds 5] [--without-xgrammar] [FORMAT ...]

Each round starts from the list of tools and replays one turn, a sentence and three calls, so every mask is cold.
"First mask" is all the work up to and including it, and "per token" the mean of each later mask and accept.
"Again" is that mean for a second sequence under the same grammar, as on each later turn of an agent.
Figures are processor time in the best round. XGrammar compiles on one thread, without its cache.
"""

import argparse
import json
import random
import sys
from functools import partial
from pathlib import Path
from time import process_time

import numpy as np

import tabby_grammar as tg

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from compose.wire import write

from support import LLAMA3_EOS, llama3_encoding

MOST_OF_XGRAMMAR = 0.25
STRING = {"type": "string"}
PARAMETERS = {
    "query": (STRING, "invoices from March that are still unpaid"),
    "path": (STRING, "src/billing/report.py"),
    "content": (STRING, "def total(rows):\n    return sum(row.price for row in rows if row.price < 100)\n"),
    "title": ({**STRING, "maxLength": 80}, "Quarterly report"),
    "code": ({**STRING, "pattern": "^[A-Z]{3}-[0-9]{4}$"}, "INV-2041"),
    "due": ({**STRING, "format": "date"}, "2026-03-14"),
    "priority": ({**STRING, "enum": ["low", "normal", "high"]}, "high"),
    "limit": ({"type": "integer", "minimum": 1, "maximum": 100}, 25),
    "amount": ({"type": "number"}, 149.5),
    "dry_run": ({"type": "boolean"}, False),
    "labels": ({"type": "array", "items": STRING}, ["finance", "needs review"]),
    "owner": (
        {"type": "object", "properties": {"team": STRING, "id": {"type": "integer"}}, "required": ["team", "id"]},
        {"team": "accounts", "id": 17},
    ),
}

# Our name: XGrammar's, the syntax of the arguments, a call, and the section of calls with what separates them.
FORMATS = {
    "hermes": ("qwen_3", "json", '<tool_call>\n{"name": "NAME", "arguments": ARGS}\n</tool_call>', "CALLS", "\n"),
    "qwen-xml": (
        "qwen_3_coder",
        "qwen_xml",
        "<tool_call>\n<function=NAME>\nARGS\n</function>\n</tool_call>",
        "CALLS",
        "\n",
    ),
    "glm": ("glm_4_7", "glm_xml", "<tool_call>NAMEARGS</tool_call>", "CALLS", ""),
    "deepseek-v3.2": (
        *("deepseek_v3_2", "deepseek_xml", '<\uff5cDSML\uff5cinvoke name="NAME">\nARGS</\uff5cDSML\uff5cinvoke>\n'),
        *("\n\n<\uff5cDSML\uff5cfunction_calls>\nCALLS</\uff5cDSML\uff5cfunction_calls>", ""),
    ),
    "gemma-4": ("gemma_4", "gemma", "<|tool_call>call:NAMEARGS<tool_call|>", "CALLS", ""),
}


def make_tools():
    rng, tools = random.Random(0), []
    for verb in ("get", "list", "create", "update", "search"):
        for noun in ("file", "ticket", "invoice", "event", "contact", "order", "note", "branch", "message", "report"):
            keys = rng.sample(list(PARAMETERS), rng.randint(2, 7))
            properties = {key: {**PARAMETERS[key][0], "description": f"The {noun}'s {key}."} for key in keys}
            schema = {"type": "object", "properties": properties, "required": keys[: rng.randint(1, 2)]}
            tools.append({"type": "function", "function": {"name": f"{verb}_{noun}", "parameters": schema}})
    return tools


def turn(name, tools):
    _, syntax, call, section, separator = FORMATS[name]
    calls = []
    for function in (tools[index]["function"] for index in (3, 22, 41)):
        arguments = {key: PARAMETERS[key][1] for key in function["parameters"]["properties"]}
        calls.append(call.replace("NAME", function["name"]).replace("ARGS", write(syntax, arguments)))
    return "I will look these up, and then write the report." + section.replace("CALLS", separator.join(calls))


# An engine returns start(format, tools), which compiles afresh and returns fill(), accept(token) and reset().


def native(vocabulary, mask):
    tg.configure_cache(max_grammars=0)

    def start(name, tools):
        matcher = tg.compile(tg.ChatReply(tools, format=name, reasoning=False), vocabulary, "native").matcher()
        return partial(matcher.fill_mask, mask), matcher.accept, matcher.reset

    return start


def xgrammar(vocabulary, mask):
    import torch
    import xgrammar as xgr

    tokens = [b"" if i in vocabulary.special_ids else token for i, token in enumerate(vocabulary.tokens)]
    info = xgr.TokenizerInfo(tokens, stop_token_ids=[LLAMA3_EOS])
    compiler = xgr.GrammarCompiler(info, max_threads=1, cache_enabled=False)
    tensor = torch.from_numpy(mask).unsqueeze(0)

    def start(name, tools):
        tag = xgr.get_model_structural_tag(FORMATS[name][0], tools, reasoning=False)
        matcher = xgr.GrammarMatcher(compiler.compile_structural_tag(tag))
        return partial(matcher.fill_next_token_bitmask, tensor), matcher.accept_token, matcher.reset

    return start


def replay(start, name, tools, ids):
    """Milliseconds to the first mask, and microseconds per token in two sequences."""
    begun = process_time()
    fill, accept, reset = start(name, tools)
    fill()
    times = [(process_time() - begun) * 1e3]
    for _ in range(2):
        begun = process_time()
        for index, token in enumerate(ids):
            if not accept(token):
                raise ValueError(f"{name}: refused at the end of {llama3_encoding().decode(ids[: index + 1])!r}")
            fill()
        times.append((process_time() - begun) / len(ids) * 1e6)
        reset()
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("formats", nargs="*", metavar="FORMAT", help=", ".join(FORMATS))
    parser.add_argument("--rounds", type=int, default=5, help="ours; XGrammar, which takes seconds, gets one")
    parser.add_argument("--without-xgrammar", action="store_true")
    args = parser.parse_args()
    encoding = llama3_encoding()
    vocabulary = tg.vocabulary_for(encoding, eos_ids=[LLAMA3_EOS])
    mask = np.zeros(vocabulary.mask_words, np.int32)
    ours, theirs = native(vocabulary, mask), None if args.without_xgrammar else xgrammar(vocabulary, mask)
    columns = [f"{figure} | XGrammar | Ratio" for figure in ("First mask, ms", "Per token, µs", "Again, µs")]
    print(f"| Format | {' | '.join(columns)} |\n|---" + "|--:" * 9 + "|")
    worst = 0.0
    for name in args.formats or FORMATS:
        tools = make_tools()
        ids = encoding.encode_ordinary(turn(name, tools))
        # A description that differs keeps anything from being remembered between rounds.
        rounds = [json.loads(json.dumps(tools).replace('"The ', f'"{name} {i}: the ')) for i in range(args.rounds)]
        own = np.min([replay(ours, name, fresh, ids) for fresh in rounds], axis=0)
        other = np.array(replay(theirs, name, tools, ids) if theirs else [np.nan] * 3)
        cells = (f"{a:,.1f} | {b:,.1f} | {a / b:.3f}" for a, b in zip(own, other, strict=True))
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
        worst = max(worst, *own / other)
    sys.exit(bool(worst > MOST_OF_XGRAMMAR))


if __name__ == "__main__":
    main()
