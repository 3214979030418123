"""`tabby-grammar tabby` on a CPU: the forward pass, the loader and the GPU check are stood in for, nothing else.

    python tests/tabby/cpu_tabby.py [the hook's options] CHECKOUT [TabbyAPI's arguments]

The extra route /test/tokenizers counts the tokenizers that are still alive, and the Kobold routes are mended.
"""

from __future__ import annotations

import gc
import os
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import AsyncMock

sys.path.insert(0, str(Path(__file__).parents[1]))

from tabby.parrot import SCRIPT, Parrot

from rigs.models import Forward, RealLogits
from tabby_grammar.cli import main
from tabby_grammar.tabby.seams import AfterImport


def report_progress(*_, **__):
    yield from ((0, 1), (1, 1))


def forward_pass(model_dir: str) -> Forward:
    folder = Path(model_dir)
    return Parrot(folder) if (folder / SCRIPT).exists() else RealLogits(folder)


def stand_in_for_v3() -> type:
    from rigs import exllamav3 as rig

    def from_config(config):
        model = rig.cpu_model(config, forward_pass(config.directory))
        model.load_gen, model.unload = report_progress, lambda: None
        return model

    def patch() -> None:
        backend = sys.modules["backends.exllamav3.model"]
        backend.Model, backend.Cache = SimpleNamespace(from_config=from_config), rig.CpuCache
        backend.hardware_supports_exllamav3 = backend.hardware_supports_flash_attn = lambda _: True

    sys.meta_path.insert(0, AfterImport("backends.exllamav3.model", patch))
    return rig.Tokenizer


def stand_in_for_v2() -> type:
    from rigs import exllamav2 as rig

    class Model(rig.CpuModel):
        load_gen = load_autosplit_gen = report_progress

        def __init__(self, config) -> None:
            super().__init__(config, forward_pass(config.model_dir))

    def patch() -> None:
        backend = sys.modules["backends.exllamav2.model"]
        backend.ExLlamaV2, backend.ExLlamaV2Cache = Model, rig.CpuCache
        backend.hardware_supports_flash_attn = lambda _: True

    sys.meta_path.insert(0, AfterImport("backends.exllamav2.model", patch))
    return rig.ExLlamaV2Tokenizer


def count_tokenizers(kinds: list[type]) -> None:
    def alive() -> int:
        for kind in kinds:  # Token healing fills these caches of ExLlama's own, with or without the hook.
            for name in ("get_tokens_with_prefix_string", "get_tokens_with_prefix_id"):
                if hasattr(kind, name):
                    getattr(kind, name).cache_clear()
        gc.collect()
        return sum(type(thing) in kinds for thing in gc.get_objects())

    def add_route() -> None:
        sys.modules["endpoints.core.router"].router.get("/test/tokenizers")(alive)

    sys.meta_path.insert(0, AfterImport("endpoints.core.router", add_route))


def mend_kobold() -> None:
    """TabbyAPI's Kobold routes pass `abort_event` to a method that now takes `disconnect_handler`, and so give 503."""

    class Container:
        def stream_generate(self, **arguments):
            if arguments["request_id"] != "unmended":
                del arguments["abort_event"]
                client = SimpleNamespace(is_disconnected=AsyncMock(return_value=False))
                arguments["disconnect_handler"] = sys.modules["common.networking"].DisconnectHandler(client, "Kobold")
            return sys.modules["common.model"].container.stream_generate(**arguments)

    def patch() -> None:
        sys.modules["endpoints.Kobold.utils.generation"].model = SimpleNamespace(container=Container())

    sys.meta_path.insert(0, AfterImport("endpoints.Kobold.utils.generation", patch))


if __name__ == "__main__":
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    has_v2 = any(Path(argument, "backends", "exllamav2").is_dir() for argument in sys.argv[1:])
    count_tokenizers([stand_in_for_v3(), *([stand_in_for_v2()] if has_v2 else [])])
    mend_kobold()
    sys.exit(main(["tabby", *sys.argv[1:]]))
