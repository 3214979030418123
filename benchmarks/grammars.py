"""Time per token on grammars and patterns, beside llguidance and XGrammar, on the Llama 3 vocabulary.

    python benchmarks/grammars.py [--rounds 7]

Each round compiles afresh and replays one text, so every mask is cold. A figure is the mean per token
(mask and accept) of the best round. The peers are driven directly, with no wrapper of ours.
"""

import argparse
import statistics
import sys
from pathlib import Path
from time import perf_counter_ns

import numpy as np

import tabby_grammar as tg

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import LLAMA3_EOS, llama3_encoding

MOST_IN_THE_MEAN, MOST_FOR_ONE = 0.5, 1.5
PATTERNS = {
    "date and time": (r"[0-9]{4}-[01][0-9]-[0-3][0-9]T[0-2][0-9]:[0-5][0-9]:[0-5][0-9]Z", "2026-03-14T09:26:53Z"),
    "email": (r"[A-Za-z0-9._%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,}", "billing.department+invoices@mail.example.org"),
    "URL": (r"https?://[a-z0-9.-]+(/[A-Za-z0-9._~%-]*)*(\?[^ #\n]*)?", "https://example.org/docs/start.html?page=2"),
    "phone": (r"\+[0-9]{1,3} \([0-9]{3}\) [0-9]{3}-[0-9]{4}", "+1 (202) 555-0143"),
    "UUID": (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "123e4567-e89b-12d3-a456-426614174000"),
    "IPv4": (r"((25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])\.){3}(25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])", "192.0.2.146"),
    "price": (r"\$[0-9]{1,3}(,[0-9]{3})*(\.[0-9]{2})?", "$12,345,678.90"),
    "sentence": (r"[A-Z][A-Za-z ,']{10,200}[.!?]", "The quick brown fox, tired of jumping, didn't notice the dog."),
    "bullets": (r"(- [^\n]{1,80}\n){3}", "- Check the oil level\n- Inflate all four tyres\n- Top up the screen wash\n"),
    "verdict": (r"Answer: (yes|no|maybe)\nReason: [^\n]+", "Answer: no\nReason: 17 + 25 is 42, which is below 50."),
}


def cases():
    for name, (pattern, text) in PATTERNS.items():
        yield name, "regex", pattern, text
    for path in sorted(Path(__file__).with_suffix("").iterdir()):
        if path.suffix != ".txt":
            text = path.with_suffix(".txt").read_text("utf-8").rstrip("\n")
            yield path.name, path.suffix[1:], path.read_text("utf-8"), text


# An engine returns start(kind, source), which compiles afresh and returns fill() and accept(token).


def native(encoding, mask):
    vocabulary = tg.vocabulary_for(encoding, eos_ids=[LLAMA3_EOS])
    tg.configure_cache(max_grammars=0)

    def start(kind, source):
        matcher = tg.compile(tg.Regex(source) if kind == "regex" else tg.Ebnf(source), vocabulary, "native").matcher()
        return lambda: matcher.fill_mask(mask), matcher.accept

    return start


def llguidance(encoding, mask):
    import llguidance as llg
    from llguidance.tiktoken import lltokenizer_from_encoding

    tokenizer = lltokenizer_from_encoding(encoding, eos_token=LLAMA3_EOS)
    address, size = mask.ctypes.data, mask.nbytes

    def start(kind, source):
        matcher = llg.LLMatcher(tokenizer, llg.grammar_from(kind, source), log_level=0)
        return lambda: matcher.unsafe_compute_mask_ptr(address, size), matcher.consume_token

    return start


def xgrammar(encoding, mask):
    import torch
    import xgrammar as xgr

    vocabulary = tg.vocabulary_for(encoding, eos_ids=[LLAMA3_EOS])
    tokens = [b"" if i in vocabulary.special_ids else token for i, token in enumerate(vocabulary.tokens)]
    compiler = xgr.GrammarCompiler(
        xgr.TokenizerInfo(tokens, stop_token_ids=[LLAMA3_EOS]), max_threads=1, cache_enabled=False
    )
    compilers = {"regex": compiler.compile_regex, "gbnf": compiler.compile_grammar, "lark": compiler.compile_lark}
    tensor = torch.from_numpy(mask).unsqueeze(0)

    def start(kind, source):
        matcher = xgr.GrammarMatcher(compilers[kind](source))
        return lambda: matcher.fill_next_token_bitmask(tensor), matcher.accept_token

    return start


def replay(start, kind, source, ids):
    """Microseconds per token, and to compile."""
    begun = perf_counter_ns()
    fill, accept = start(kind, source)
    compiled = perf_counter_ns()
    for token in ids:
        fill()
        if not accept(token):
            raise ValueError(f"token {token} was refused")
    return (perf_counter_ns() - compiled) / len(ids) / 1000, (compiled - begun) / 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--without-xgrammar", action="store_true", help="it takes seconds to compile some of these")
    args = parser.parse_args()
    encoding = llama3_encoding()
    mask = np.zeros((encoding.n_vocab + 31) // 32, np.int32)
    engines = [native, llguidance, *([] if args.without_xgrammar else [xgrammar])]
    starts = {engine.__name__: engine(encoding, mask) for engine in engines}
    print(f"{'µs a token (ms to compile)':28}" + "".join(f"{name:>22}" for name in starts) + "   to llguidance")
    ratios = []
    for name, kind, source, text in cases():
        ids, best = encoding.encode_ordinary(text), {}
        for engine, start in starts.items():
            rounds = [replay(start, kind, source, ids) for _ in range(2 if engine == "xgrammar" else args.rounds)]
            best[engine] = np.min(rounds, axis=0)
        ratios.append(best["native"][0] / best["llguidance"][0])
        cells = (f"{token:,.1f} ({compiling / 1000:,.2f})" for token, compiling in best.values())
        print(f"{name:28}" + "".join(f"{cell:>22}" for cell in cells) + f"{ratios[-1]:16.3f}")
    mean = statistics.geometric_mean(ratios)
    print(f"geometric mean {mean:.3f}, worst {max(ratios):.3f}")
    sys.exit(bool(mean > MOST_IN_THE_MEAN or max(ratios) > MOST_FOR_ONE))


if __name__ == "__main__":
    main()
