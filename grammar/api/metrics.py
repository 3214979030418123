"""Per-engine Prometheus metrics. No label holds anything that a client wrote."""

from __future__ import annotations

from prometheus_client import CollectorRegistry, Counter, Histogram

SERVING, SHADOW = "serving", "shadow"

_COMPILE_BUCKETS = (1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10)
_TOKEN_BUCKETS = (3e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 1)


class Metrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self.registry = registry

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"tabby_grammar_{name}", meaning, labels, registry=registry)

        def histogram(name: str, meaning: str, buckets: tuple[float, ...]) -> Histogram:
            return Histogram(f"tabby_grammar_{name}", meaning, ("engine", "role"), registry=registry, buckets=buckets)

        self.requests = counter("requests", "Requests whose constraint an engine took on.", "engine")
        self.refusals = counter("refusals", "Requests refused before generation.", "code")
        self.errors = counter("errors", "Failed compiles and failed sequences.", "engine", "role", "code")
        self.cache_hits = counter("cache_hits", "Compiles answered from the cache.", "engine", "role")
        self.compile_seconds = histogram("compile_seconds", "Time of one compile, hits left out.", _COMPILE_BUCKETS)
        self.token_seconds = histogram("token_seconds", "Time to fill a mask and accept a token.", _TOKEN_BUCKETS)
        self.drafted_tokens = counter("drafted_tokens", "Drafted tokens that the model checked.", "engine")
        self.kept_tokens = counter("kept_tokens", "Drafted tokens that the model chose too.", "engine")
        self.disagreements = counter(
            "shadow_disagreements", "Steps at which the shadow differed.", "engine", "shadow", "kind"
        )
        self.shadow_dropped = counter("shadow_dropped", "Sequences that the shadow gave up for lack of time.")
