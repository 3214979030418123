"""`tabby-grammar tabby` on a CPU: the forward pass, the loader and the GPU check are stood in for, nothing else.

    python tests/tabby/cpu_tabby.py CHECKOUT [TabbyAPI's arguments]

The extra route /test/tokenizers counts the tokenizers that are still alive.
"""

from __future__ import annotations

import gc
import os
import sys
from pathlib import Path
from types import SimpleNamespace

sys.path.insert(0, str(Path(__file__).parents[1]))

from rigs.models import RealLogits
from tabby_grammar.cli import main
from tabby_grammar.tabby.seams import AfterImport


def report_progress(*_, **__):
    yield from ((0, 1), (1, 1))


def stand_in_for_v3() -> None:
    from rigs import exllamav3 as rig

    def from_config(config):
        model = rig.cpu_model(config, RealLogits(config.directory))
        model.load_gen, model.unload = report_progress, lambda: None
        return model

    def patch() -> None:
        backend = sys.modules["backends.exllamav3.model"]
        backend.Model, backend.Cache = SimpleNamespace(from_config=from_config), rig.CpuCache
        backend.hardware_supports_exllamav3 = lambda _: True

    sys.meta_path.insert(0, AfterImport("backends.exllamav3.model", patch))
    count_tokenizers(rig.Tokenizer)


def stand_in_for_v2() -> None:
    from rigs import exllamav2 as rig

    class Model(rig.CpuModel):
        load_gen = load_autosplit_gen = report_progress

        def __init__(self, config) -> None:
            super().__init__(config, RealLogits(config.model_dir))

    def patch() -> None:
        backend = sys.modules["backends.exllamav2.model"]
        backend.ExLlamaV2, backend.ExLlamaV2Cache = Model, rig.CpuCache
        backend.hardware_supports_flash_attn = lambda _: True

    def hide_v3() -> None:
        sys.modules["common.optional_dependencies"].dependencies.exllamav3 = False

    sys.meta_path.insert(0, AfterImport("backends.exllamav2.model", patch))
    sys.meta_path.insert(0, AfterImport("common.optional_dependencies", hide_v3))
    count_tokenizers(rig.ExLlamaV2Tokenizer)


def count_tokenizers(kind: type) -> None:
    def alive() -> int:
        gc.collect()
        return sum(type(thing) is kind for thing in gc.get_objects())

    def add_route() -> None:
        sys.modules["endpoints.core.router"].router.get("/test/tokenizers")(alive)

    sys.meta_path.insert(0, AfterImport("endpoints.core.router", add_route))


if __name__ == "__main__":
    checkout = Path(sys.argv[1])
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    if (checkout / "backends" / "exllamav2").is_dir():
        stand_in_for_v2()
    else:
        stand_in_for_v3()
    sys.exit(main(["tabby", *sys.argv[1:]]))
