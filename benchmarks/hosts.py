"""What a filter costs per token in the real ExLlamas, beside the filter that each is usually run with.

    python benchmarks/hosts.py [--model FOLDER] [--rounds N] [--json FILE]

Both filters follow the same JSON documents, token by token. Every round has schemas that no cache has seen, and
building the filter is not timed. Two figures, each the median over the rounds of the mean per token:

- calls: what the host does with a filter in one step (mask, apply, accept), on one thread. ExLlamaV3 applies either
  filter's mask with the same GPU kernel, so there it ends at the job's pinned buffer.
- in a job: how much longer a step of the whole generator takes than without a filter, thread handoffs included. The
  model is a table look-up, so nothing hides behind a forward pass as it would on a GPU.
"""

from __future__ import annotations

import argparse
import itertools
import json
import statistics
import sys
from pathlib import Path
from time import perf_counter

import torch

import tabby_grammar as tg

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import support
from rigs import exllamav2, exllamav3

PROMPT = "JSON:"
# No string ends in a full stop: lm-format-enforcer forbids the token `.",`, and both filters must follow the same ones.
DOCUMENTS = [
    {"name": "Ada Lovelace", "age": 36, "email": "ada@example.org", "active": True, "tags": ["maths", "engines"]},
    {
        "title": "Notes on the analytical engine",
        "summary": "The engine weaves algebraic patterns just as the loom weaves flowers and leaves. It can do "
        "whatever we know how to order it to perform, and has no pretensions to originate anything",
        "year": 1843,
    },
    {
        "order": 10423,
        "items": [{"sku": f"A-{n}", "count": n, "price": 4.25 * n, "gift": n == 2} for n in range(1, 5)],
        "address": {"street": "12 Station Road", "city": "Leeds", "postcode": "LS1 4DY"},
    },
]
_serial = itertools.count()


def schema_of(value: object) -> dict:
    if isinstance(value, dict):
        properties = {key: schema_of(item) for key, item in value.items()}
        return {"type": "object", "properties": properties, "required": list(value), "additionalProperties": False}
    if isinstance(value, list):
        return {"type": "array", "items": schema_of(value[0])}
    return {"type": {str: "string", bool: "boolean", int: "integer", float: "number"}[type(value)]}


def unseen_schema(document: object) -> dict:
    return {**schema_of(document), "title": f"request {next(_serial)}"}


class Dictation:
    """A model that writes the given tokens after the prompt, at next to no cost."""

    def __init__(self, width: int, prompt_length: int, tokens: list[int]) -> None:
        self._start = prompt_length
        self._logits = torch.zeros(len(tokens), width).scatter_(1, torch.tensor(tokens)[:, None], 30.0)

    def __call__(self, ids: list[int], count: int) -> torch.Tensor:
        return self._logits[len(ids) - self._start][None]


class Host:
    def __init__(self, rig) -> None:
        self.rig, self.tokenizer, self.generator = rig, rig.tokenizer, rig.generator()

    def tokens(self, document: object) -> list[int]:
        return self.tokenizer.encode(json.dumps(document))[0].tolist()

    def time_job(self, filters: list, tokens: list[int]) -> float:
        prompt_length = self.tokenizer.encode(PROMPT).shape[1]
        self.rig.model.logits = Dictation(self.rig.config.vocab_size, prompt_length, tokens)
        job = self.rig.job(PROMPT, filters=filters, max_new_tokens=len(tokens))
        start = perf_counter()
        self.rig.run([job], self.generator)
        seconds = perf_counter() - start
        assert job.sequences[0].sequence_ids.torch()[0, prompt_length:].tolist() == tokens
        return seconds


class V2(Host):
    name, peer_name = "ExLlamaV2", "lm-format-enforcer"

    def __init__(self, folder: Path) -> None:
        from lmformatenforcer.integrations.exllamav2 import build_token_enforcer_tokenizer_data

        super().__init__(exllamav2.Rig(folder))
        self._peer_data = build_token_enforcer_tokenizer_data(self.tokenizer)

    def ours(self, schema: dict):
        return tg.ExLlamaV2Grammar(engine="native").add_json_schema_filter(schema, self.rig.model, self.tokenizer)

    def peer(self, schema: dict):
        from exllamav2.generator.filters import ExLlamaV2Filter
        from lmformatenforcer import JsonSchemaParser
        from lmformatenforcer.integrations.exllamav2 import ExLlamaV2TokenEnforcerFilter

        class Peer(ExLlamaV2TokenEnforcerFilter, ExLlamaV2Filter):
            """As shipped it lacks the base class, and crashes the dynamic generator."""

            background_result = None

        return Peer(JsonSchemaParser(schema), self._peer_data)

    def time_calls(self, constraint, tokens: list[int]) -> float:
        width = self.generator.padded_vocab_size
        noise, logits, passing = torch.randn(width), torch.empty(width), torch.empty((1, width), dtype=torch.bool)
        constraint.begin("")
        seconds = 0.0
        for token in torch.tensor(tokens).view(-1, 1, 1):
            logits.copy_(noise)
            start = perf_counter()
            if constraint.can_mask_logits():
                constraint.get_next(mask=True)
                constraint.mask_logits(logits)
            elif len(allowed := constraint.get_next()[0]) > 1:
                exllamav2.extension.fast_fill_cpu_ones_bool(passing)
                exllamav2.extension.logit_filter_exclusive(passing, [sorted(allowed)])
            constraint.feed(token)
            seconds += perf_counter() - start
        return seconds


class V3(Host):
    name, peer_name = "ExLlamaV3", "LLGuidanceFilter"

    def __init__(self, folder: Path) -> None:
        super().__init__(exllamav3.Rig(folder))

    def ours(self, schema: dict):
        return tg.ExLlamaV3Grammar(engine="native").add_json_schema_filter(schema, self.tokenizer)

    def peer(self, schema: dict):
        from exllamav3.generator.filter import LLGuidanceFilter

        return LLGuidanceFilter(self.tokenizer, eos_after_completed=True, json_schema=schema)

    def time_calls(self, constraint, tokens: list[int]) -> float:
        job = self.rig.job(PROMPT, filters=[constraint])
        self.generator.enqueue(job)
        job.activate()
        pinned = job.get_pinned_logit_bitmask()
        start = perf_counter()
        for token in tokens:
            mask = constraint.get_next_logit_mask()
            pinned[:, : mask.shape[1]].copy_(mask)
            constraint.feed(token)
        seconds = perf_counter() - start
        self.generator.cancel(job)
        return seconds


def one_round(host: V2 | V3) -> dict[tuple[str, str], float]:
    """Microseconds per token, by figure and filter."""
    totals = dict.fromkeys(itertools.product(("calls", "in a job"), ("ours", "peer")), 0.0)
    count = 0
    for document in DOCUMENTS:
        tokens = host.tokens(document)
        count += len(tokens)
        free = host.time_job([], tokens)
        for side in ("ours", "peer"):
            make = getattr(host, side)
            totals["calls", side] += host.time_calls(make(unseen_schema(document)), tokens)
            totals["in a job", side] += host.time_job([make(unseen_schema(document))], tokens) - free
    return {key: seconds / count * 1e6 for key, seconds in totals.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", type=Path, help="a model folder, for its tokenizer (default: SmolLM2)")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--json", type=Path, help="also write the figures here")
    args = parser.parse_args()
    folder = args.model or support.hub_folder(support.SMOLLM, weights=True)
    torch.set_num_threads(1)

    rows = []
    for host in (V2(folder), V3(folder)):
        one_round(host)  # what is built once per vocabulary
        rounds = [one_round(host) for _ in range(args.rounds)]
        for figure in ("calls", "in a job"):
            ours, peer = (statistics.median(times[figure, side] for times in rounds) for side in ("ours", "peer"))
            rows.append({"host": host.name, "figure": figure, "ours_us": ours, "peer": host.peer_name, "peer_us": peer})

    print("| host | figure | ours, µs | peer | peer, µs | ours / peer |\n|---|---|---|---|---|---|")
    for row in rows:
        line = "| {host} | {figure} | {ours_us:.1f} | {peer} | {peer_us:.1f} | {ratio:.3f} |"
        print(line.format(**row, ratio=row["ours_us"] / row["peer_us"]))
    if args.json:
        args.json.write_text(json.dumps(rows, indent=2))


if __name__ == "__main__":
    main()
