"""Time whole extraction requests to `serve`: free, on llguidance, and on the native engine without and with drafts.

It starts two servers on default options, one with --no-drafts, and sends each request in every way in turn, so that
noise falls on all alike. It fails unless drafts leave every greedy text as it was.

    python benchmarks/whole_requests.py             # one request at a time
    python benchmarks/whole_requests.py --slots 16  # sixteen at a time
"""

from __future__ import annotations

import argparse
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import cycle, islice
from typing import Literal

import httpx
import psutil
from pydantic import BaseModel


class Contact(BaseModel):
    first_name: str
    last_name: str
    job_title: str
    company: str
    email: str
    phone: str


class Item(BaseModel):
    product: str
    quantity: int
    unit_price: float


class Order(BaseModel):
    order_id: str
    customer: str
    items: list[Item]


class Event(BaseModel):
    title: str
    venue: str
    city: str
    start_time: str
    ticket_price: float
    is_sold_out: bool


class Review(BaseModel):
    product: str
    sentiment: Literal["positive", "neutral", "negative"]
    stars: int
    complaint: str
    would_buy_again: bool


class Place(BaseModel):
    city: str
    airport_code: str


class Flight(BaseModel):
    airline: str
    flight_number: str
    departure: Place
    arrival: Place
    cabin: Literal["economy", "business", "first"]


class Book(BaseModel):
    title: str
    author: str
    year: int


class Shelf(BaseModel):
    books: list[Book]


TASKS: list[tuple[type[BaseModel], str]] = [
    (Contact, "Maria Lopez is head of sales at Northwind. Write to maria@example.com or call 555-0142."),
    (Order, "Order A-1043 for Tom Becker: 2 desk lamps at 24.50 each, and 3 notebooks at 4.25 each."),
    (Event, "Jazz by the River starts at 19:30 in the Old Mill, Bristol. Tickets cost 18.50 and some are left."),
    (Review, "The Breeze 3 fan is loud and its remote broke in a week. Two stars. I would not buy it again."),
    (Flight, "Your economy seat on Iberia flight IB3166 from Madrid (MAD) to London (LHR) is confirmed."),
    (Shelf, "I read Emma by Jane Austen (1815), Dracula by Bram Stoker (1897) and Ulysses by James Joyce (1922)."),
]
PLAIN, DRAFTED = "Native, `--no-drafts`", "Native, with drafts"


@dataclass
class Way:
    """One way to send the requests, and what they have taken so far."""

    client: httpx.Client
    server: psutil.Process
    engine: str | None
    texts: list[str] = field(default_factory=list)
    tokens: int = 0
    seconds: float = 0.0
    processor_seconds: float = 0.0

    def send(self, task: tuple[type[BaseModel], str], max_tokens: int) -> dict:
        model, text = task
        prompt = f"{text}\n\nExtract this as JSON with the keys {', '.join(model.model_fields)}."
        body = {"messages": [{"role": "user", "content": prompt}], "temperature": 0, "max_tokens": max_tokens}
        if self.engine:
            body |= {"json_schema": model.model_json_schema(), "grammar_engine": self.engine}
        return self.client.post("/v1/chat/completions", json=body).raise_for_status().json()

    def time(self, tasks: list[tuple[type[BaseModel], str]], max_tokens: int) -> None:
        """Send the tasks all at once."""
        started, used = time.perf_counter(), sum(self.server.cpu_times()[:2])
        with ThreadPoolExecutor(len(tasks)) as pool:
            replies = list(pool.map(lambda task: self.send(task, max_tokens), tasks))
        self.seconds += time.perf_counter() - started
        self.processor_seconds += sum(self.server.cpu_times()[:2]) - used
        self.texts += [reply["choices"][0]["message"]["content"] for reply in replies]
        self.tokens += sum(reply["usage"]["completion_tokens"] for reply in replies)

    def count(self, name: str) -> float:
        metrics = self.client.get("/v1/grammar/metrics").text
        return sum(map(float, re.findall(rf"_{name}_tokens_total\{{.*\}} (.*)", metrics)))


@contextmanager
def serving(*options: str) -> Iterator[tuple[httpx.Client, psutil.Process]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "tabby_grammar.cli", "serve", "--port", str(port), *options]
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600, trust_env=False) as client,
    ):
        try:
            while server.poll() is None:
                with suppress(httpx.TransportError):
                    client.get("/health")
                    break
                time.sleep(0.2)
            else:
                raise SystemExit(f"the server did not start: {' '.join(command)}")
            yield client, psutil.Process(server.pid)
        finally:
            server.terminate()


def run(args: argparse.Namespace) -> bool:
    with ExitStack() as stack:
        options = ("--model", args.model, "--device", args.device, "--slots", str(max(args.slots, 16)))
        plain = stack.enter_context(serving(*options, "--no-drafts"))
        drafting = stack.enter_context(serving(*options))
        ways = {
            "Free": Way(*plain, None),
            "llguidance, `--no-drafts`": Way(*plain, "llguidance"),
            PLAIN: Way(*plain, "native"),
            DRAFTED: Way(*drafting, "native"),
        }
        if args.native_only:
            ways = {name: ways[name] for name in (PLAIN, DRAFTED)}
        for way in ways.values():  # An engine's first request reads the vocabulary.
            way.send((Place, "Oslo has the airport OSL."), 8)
        before = [ways[DRAFTED].count(name) for name in ("drafted", "kept")]
        tasks = cycle(TASKS)
        for _ in range(args.rounds or (len(TASKS) if args.slots == 1 else 1)):
            batch = list(islice(tasks, args.slots))
            for way in ways.values():
                way.time(batch, args.max_tokens)
        drafted, kept = ways[DRAFTED].count("drafted") - before[0], ways[DRAFTED].count("kept") - before[1]

    base, requests = ways[PLAIN], len(ways[PLAIN].texts)
    print(f"{args.model} on {args.device}: {requests} greedy requests, {args.slots} at a time, prompts included\n")
    print("| Output | Seconds | Processor seconds | Tokens | Tokens a pass | Tokens a second | Speed |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, way in ways.items():
        per_pass, rate = way.tokens / (way.tokens - (kept if name == DRAFTED else 0)), way.tokens / way.seconds
        times = f"{way.seconds:.1f} | {way.processor_seconds:.1f}"
        speed = rate * base.seconds / base.tokens
        print(f"| {name} | {times} | {way.tokens} | {per_pass:.2f} | {rate:.1f} | {speed:.2f} |")
    same = sum(first == second for first, second in zip(base.texts, ways[DRAFTED].texts, strict=True))
    print(
        f"\n{kept:.0f} of {drafted:.0f} drafted tokens were kept. {same} of {requests} texts are the same with drafts."
    )
    if args.show:
        print("", *ways[DRAFTED].texts, sep="\n")
    return same == requests


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--slots", type=int, default=1, help="requests at a time")
    parser.add_argument("--rounds", type=int, help="of so many requests (default: each task once, or one full batch)")
    parser.add_argument("--max-tokens", type=int, default=160)
    parser.add_argument("--native-only", action="store_true", help="leave out the free and llguidance requests")
    parser.add_argument("--show", action="store_true", help="print the texts")
    sys.exit(0 if run(parser.parse_args()) else 1)
