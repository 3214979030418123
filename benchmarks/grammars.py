"""Time per token on grammars and patterns, beside llguidance and XGrammar, on the Llama 3 vocabulary.

    python benchmarks/grammars.py [--rounds 7]
    python benchmarks/grammars.py CORPUS.jsonl [ID_PREFIX ...]

Each round compiles afresh and replays the texts, so every mask is cold. A figure is that of the best round, and a
token's time is for mask and accept. The peers are driven directly, with no wrapper of ours.

A corpus has one grammar a line, with "id", "dialect" (gbnf or lark), "source", and the lists "accept" and "reject".
Its table is Markdown, beside llguidance. A grammar passes if exactly its "accept" texts can be generated.
"""

import argparse
import json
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


# An engine returns start(kind, source), which compiles afresh and returns fill(), accept(token) and reset().


def native(encoding, mask):
    vocabulary = tg.vocabulary_for(encoding, eos_ids=[LLAMA3_EOS])
    tg.configure_cache(max_grammars=0)

    def start(kind, source):
        matcher = tg.compile(tg.Regex(source) if kind == "regex" else tg.Ebnf(source), vocabulary, "native").matcher()
        return lambda: matcher.fill_mask(mask), matcher.accept, matcher.reset

    return start


def llguidance(encoding, mask):
    import llguidance as llg
    from llguidance.tiktoken import lltokenizer_from_encoding

    tokenizer = lltokenizer_from_encoding(encoding, eos_token=LLAMA3_EOS)
    address, size = mask.ctypes.data, mask.nbytes

    def start(kind, source):
        matcher = llg.LLMatcher(tokenizer, llg.grammar_from(kind, source), log_level=0)
        if matcher.is_error():
            raise ValueError(matcher.get_error())
        return lambda: matcher.unsafe_compute_mask_ptr(address, size), matcher.consume_token, matcher.reset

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
        return lambda: matcher.fill_next_token_bitmask(tensor), matcher.accept_token, matcher.reset

    return start


def replay(start, kind, source, ids):
    """Microseconds per token, and to compile."""
    begun = perf_counter_ns()
    fill, accept, _ = start(kind, source)
    compiled = perf_counter_ns()
    for token in ids:
        fill()
        if not accept(token):
            raise ValueError(f"token {token} was refused")
    return (perf_counter_ns() - compiled) / len(ids) / 1000, (compiled - begun) / 1000


def generate(matcher, mask, ids):
    """Nanoseconds for each token and then the end token, or None if the masks forbid one."""
    fill, accept, reset = matcher
    times = []
    for token in [*ids, LLAMA3_EOS]:
        begun = perf_counter_ns()
        fill()
        filled = perf_counter_ns()
        if not int(mask[token >> 5]) >> (token & 31) & 1:
            times = None
            break
        checked = perf_counter_ns()
        accept(token)
        times.append(perf_counter_ns() - checked + filled - begun)
    reset()
    return times


def judge(start, mask, case, encoding):
    """Milliseconds to the first mask, then the mean and p99 of a token in microseconds; or why it does not pass."""
    good, bad = ([encoding.encode(text, allowed_special="all") for text in case[key]] for key in ("accept", "reject"))
    begun = perf_counter_ns()
    try:
        matcher = start(case["dialect"], case["source"])
    except Exception:  # llguidance's converter of GBNF raises the base class
        return "refused"
    matcher[0]()
    first = perf_counter_ns() - begun
    runs = [generate(matcher, mask, ids) for ids in good]
    if None in runs:
        return "blocks a valid text"
    if any(generate(matcher, mask, ids) for ids in bad):
        return "admits an invalid text"
    times = np.concatenate(runs) / 1000
    return first / 1e6, times.mean(), np.percentile(times, 99)


def print_corpus(corpus, encoding, mask, rounds):
    starts = [native(encoding, mask), llguidance(encoding, mask)]
    for start in starts:
        start("lark", 'start: "(" start ")" | /[a-z]+/')  # imports, and the tables of the vocabulary
    print("| Grammar | First mask, ms | llguidance | Mean token, µs | llguidance | p99 token, µs | llguidance |")
    print("|---|---|---|---|---|---|---|")
    passes, ratios = np.zeros(2, int), []
    for case in corpus:
        results = [[judge(start, mask, case, encoding) for start in starts] for _ in range(rounds)]
        best = [each[0] if isinstance(each[0], str) else np.min(each, axis=0) for each in zip(*results, strict=True)]
        passed = [not isinstance(result, str) for result in best]
        passes += passed
        if all(passed):
            ratios.append(best[0] / best[1])
        columns = [[result, "", ""] if isinstance(result, str) else [f"{x:,.1f}" for x in result] for result in best]
        cells = [cell for pair in zip(*columns, strict=True) for cell in pair]
        print("|", " | ".join([case["id"], *cells]), "|")
    print(f"\nThe native engine passes {passes[0]} of {len(corpus)}, and llguidance {passes[1]}.")
    if ratios:
        first, mean, p99 = map(statistics.geometric_mean, zip(*ratios, strict=True))
        print(f"Over the {len(ratios)} that both pass, the geometric mean of the ratio to llguidance is", end=" ")
        print(f"{first:.2f} for the first mask, {mean:.2f} for the mean token and {p99:.2f} for p99.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path, nargs="?")
    parser.add_argument("prefixes", nargs="*", default=[""], help="only the grammars whose id begins so")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--without-xgrammar", action="store_true", help="it takes seconds to compile some of these")
    args = parser.parse_args()
    encoding = llama3_encoding()
    mask = np.zeros((encoding.n_vocab + 31) // 32, np.int32)
    if args.corpus:
        with args.corpus.open(encoding="utf-8") as lines:
            corpus = [case for case in map(json.loads, lines) if case["id"].startswith(tuple(args.prefixes))]
        print_corpus(corpus, encoding, mask, args.rounds)
        return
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
