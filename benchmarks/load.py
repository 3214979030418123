"""Load a running server with concurrent requests, a tenth of them with bad or oversized grammars.

It passes when every good request gets valid output, every bad one a 4xx, and /health answers throughout.

    tabby-grammar serve &
    python benchmarks/load.py --url http://127.0.0.1:8000
"""

from __future__ import annotations

import argparse
import asyncio
import json
import re
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable

import httpx
import jsonschema

Judge = Callable[[str], object]


def good_request(n: int) -> tuple[dict, Judge]:
    """Each has a constraint of its own, so that none comes from the cache and none could pass under another's."""
    schema = {
        "type": "object",
        "properties": {"id": {"const": n}, "size": {"type": "integer", "minimum": 0, "maximum": 99}},
        "required": ["id", "size"],
        "additionalProperties": False,
    }
    fits = jsonschema.Draft202012Validator(schema).is_valid
    pattern, options = rf"{n}-[A-Z]{{2}}\d", [f"yes {n}", f"no {n}"]
    gbnf = f'root ::= "{n}" ("+" digit | "*(" digit ")")\ndigit ::= [0-9]'
    return [
        ({"json_schema": schema}, lambda text: fits(json.loads(text))),
        ({"regex": pattern}, re.compile(pattern, re.ASCII).fullmatch),
        ({"guided_choice": options}, options.__contains__),
        ({"grammar": gbnf}, re.compile(rf"{n}(\+[0-9]|\*\([0-9]\))").fullmatch),
    ][n % 4]


def bad_request(n: int) -> dict:
    nested: dict = {"type": "integer"}
    for _ in range(400):
        nested = {"items": nested}
    requests = [
        {"regex": "(unclosed"},
        {"grammar": 'root ::= "' + "a" * 9_000_000 + '"'},
        {"json_schema": nested},
        {"json_schema": {"$ref": "#/$defs/missing"}},
        {"regex": "(" * 100_000 + "a" + ")" * 100_000},
        {"grammar": "root ::= root root"},
        {"json_schema": {"type": "integer", "minimum": 2, "maximum": 1}},
        {"regex": "a", "guided_choice": ["b"]},
        {"grammar": "root ::= " + " | ".join(f'"{word}"' for word in range(200_000)) + " | missing"},
        {"regex": r"(a+)\1"},
    ]
    return requests[n % len(requests)]


def read_choice(response: httpx.Response, stream: bool) -> tuple[str, str]:
    """The text and the finish reason."""
    bodies = re.findall(r"^data: (\{.*)$", response.text, re.MULTILINE) if stream else [response.text]
    choices = [json.loads(body)["choices"][0] for body in bodies]
    return "".join(choice["text"] for choice in choices), choices[-1]["finish_reason"]


async def send(client: httpx.AsyncClient, n: int) -> str:
    """One request's verdict. Those that begin with "FAILED" fail the run."""
    stream = n % 3 == 0
    common = {"prompt": f"Record {n}: ", "max_tokens": 100, "seed": n, "stream": stream}
    if n % 10 == 9:
        status = (await client.post("/v1/completions", json={**common, **bad_request(n // 10)})).status_code
        return (
            f"bad, refused with {status}" if 400 <= status < 500 and status != 429 else f"FAILED: bad {n} got {status}"
        )
    fields, judge = good_request(n)
    response = await client.post("/v1/completions", json={**common, **fields})
    if response.status_code != 200:
        return f"FAILED: good {n} got {response.status_code} {response.text}"
    text, reason = read_choice(response, stream)
    return "good, valid" if reason == "stop" and judge(text) else f"FAILED: good {n} wrote {text!r} ({reason})"


async def run(args: argparse.Namespace) -> bool:
    numbers, verdicts, health_seconds = iter(range(args.requests)), Counter(), []
    headers = {"Authorization": f"Bearer {args.api_key}"} if args.api_key else {}

    async def work() -> None:
        for n in numbers:
            verdicts[await send(client, n)] += 1

    started = time.perf_counter()
    async with httpx.AsyncClient(base_url=args.url, headers=headers, timeout=600) as client:
        workers = asyncio.gather(*(work() for _ in range(args.concurrency)))
        while not workers.done():
            health = await client.get("/health", timeout=30)
            health_seconds.append(health.elapsed.total_seconds())
            if health.status_code != 200:
                verdicts[f"FAILED: health got {health.status_code}"] += 1
            await asyncio.wait([workers], timeout=0.1)
        await workers

    print(f"{args.requests} requests, {args.concurrency} at a time, in {time.perf_counter() - started:.0f} s")
    for verdict, count in sorted(verdicts.items()):
        print(f"{count:6}  {verdict}")
    median, slowest = statistics.median(health_seconds) * 1000, max(health_seconds) * 1000
    print(f"{len(health_seconds):6}  health checks: median {median:.0f} ms, slowest {slowest:.0f} ms")
    return not any(verdict.startswith("FAILED") for verdict in verdicts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--url", required=True)
    parser.add_argument("--api-key")
    parser.add_argument("--requests", type=int, default=200)
    parser.add_argument("--concurrency", type=int, default=16)
    sys.exit(0 if asyncio.run(run(parser.parse_args())) else 1)
