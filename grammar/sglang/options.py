"""The operator's options: ours from the environment, and SGLang's own flags for constraints."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ..api import GrammarOptions
from ..errors import GrammarError
from ..plugins.options import VARIABLE, PluginOptions

_FOR_OTHER_BACKENDS = ("constrained_json_whitespace_pattern", "constrained_json_max_whitespace_cnt")


def read_options(settings: Any) -> PluginOptions:
    for name in _FOR_OTHER_BACKENDS:
        if getattr(settings, name, None) is not None:
            flag = "--" + name.replace("_", "-")
            raise GrammarError(f"tabby-grammar does not take {flag}: put --whitespace in {VARIABLE} instead")
    options = PluginOptions.read()
    if not settings.constrained_json_disable_any_whitespace:
        return options
    return replace(options, grammar_options=GrammarOptions(whitespace="compact").overridden_by(options.grammar_options))
