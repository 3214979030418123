"""Public names and signatures are a promise. After a deliberate addition, run this file to rewrite public_api.txt."""

import dataclasses
import inspect
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import tabby_grammar as tg
from tabby_grammar.api import fields
from tabby_grammar.cli import _parser
from tabby_grammar.hosts.exllama.v2_filter import GrammarFilter
from tabby_grammar.hosts.exllama.v3 import TriggerOptions
from tabby_grammar.hosts.preparation import Options

PINNED = Path(__file__).with_name("public_api.txt")
SUBPACKAGES = ("api", "compare", "compose", "tabby")
# Of these modules, the docs present only some names as public.
SINGLE_NAMES = ("engine.Engine", "engine.EngineGrammar", "syntax.print_grammar", "vllm.register")
HEAVY = {"torch", "transformers", "exllamav2", "exllamav3", "llama_cpp", "fastapi", "llguidance", "xgrammar"}


def ours(value):
    return getattr(value, "__module__", "").startswith("tabby_grammar")


def signature(function):
    parameters = [each for each in inspect.signature(function).parameters.values() if not each.name.startswith("_")]
    return str(inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters]))


def describe(name, value):
    if not inspect.isclass(value):
        yield name + (signature(value) if inspect.isfunction(value) else "")
        return
    bases = [base for base in value.__mro__ if ours(base)]
    public_bases = [base.__name__ for base in bases[1:] if base.__name__ in dir(tg)]
    yield (
        name
        + (signature(value.__init__).replace("self, ", "") if ours(value.__init__) else "")
        + "".join(f" < {base}" for base in public_bases)
    )
    members = {member: held for base in reversed(bases) for member, held in vars(base).items()}
    if issubclass(value, GrammarFilter):  # Its other methods are ExLlamaV2's interface.
        members = dict.fromkeys(["error", "outcome"])
    for base in bases:
        if inspect.isfunction(initializer := vars(base).get("__init__")) and not dataclasses.is_dataclass(base):
            members |= dict.fromkeys(re.findall(r"self\.(\w+)(?::[^=]+)? = ", inspect.getsource(initializer)))
    if dataclasses.is_dataclass(value):
        members |= dict.fromkeys(field.name for field in dataclasses.fields(value))
    members |= dict.fromkeys(getattr(value, "model_fields", ()))
    for member in sorted(member for member in members if not member.startswith(("_", "model_config"))):
        held = getattr(value, member, None)
        yield f"    .{member}" + (signature(held) if inspect.isroutine(held) and callable(held) else "")


def surface():
    for name in dir(tg):
        if not name.startswith("_"):
            yield from describe(name, getattr(tg, name))
    yield f"**options of a host adapter: {', '.join(Options.__annotations__)}"
    extra = [name for name in TriggerOptions.__annotations__ if name not in Options.__annotations__]
    yield f"**options of ExLlamaV3Grammar alone: {', '.join(extra)}"
    for subpackage in SUBPACKAGES:
        module = import_module(f"tabby_grammar.{subpackage}")
        for name in sorted(set(module.__all__) - set(dir(tg))):
            yield from describe(f"{subpackage}.{name}", getattr(module, name))
    for path in SINGLE_NAMES:
        module, _, name = path.partition(".")
        yield from describe(path, getattr(import_module(f"tabby_grammar.{module}"), name))
    for model in (fields.GrammarOptions, fields.ReasoningOptions, fields.ResponseFormat, fields.StructuredOutputs):
        yield f"keys of {model.__name__}: {', '.join(info.alias or key for key, info in model.model_fields.items())}"
    for name, command in _parser()._subparsers._group_actions[0].choices.items():
        yield f"$ tabby-grammar {name} {' '.join(flag for flag in command._option_string_actions if flag != '-h')}"


def modules_after(statement):
    code = f"import sys; {statement}; print(*sys.modules)"
    return set(subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split())


def test_names_and_signatures_are_as_pinned():
    assert list(surface()) == PINNED.read_text(encoding="utf-8").splitlines()


def test_the_docs_and_examples_use_only_pinned_names():
    pinned = {re.match(r"[\w.]*", line)[0] for line in PINNED.read_text(encoding="utf-8").splitlines()}
    root = PINNED.parents[1]
    for page in (root / "README.md", *root.glob("docs/**/*.md"), *root.glob("examples/*.py")):
        text = page.read_text(encoding="utf-8")
        used = set(re.findall(r"\btg\.(\w+)", text))
        for module, names in re.findall(r"from tabby_grammar\.?([\w.]*) import (.*)", text):
            used |= {name if name in pinned else f"{module}.{name}" for name in names.split(", ")}
        assert used <= pinned, page.name


def test_type_checkers_see_the_same_names():
    typed = [line.split() for line in inspect.getsource(tg).splitlines() if line.startswith("    from .")]
    assert {words[-1]: words[1] for words in typed} == tg._HOMES


def test_importing_the_package_loads_nothing_else():
    modules = modules_after("import tabby_grammar; dir(tabby_grammar)")
    assert {name for name in modules if name.startswith(("tabby_grammar.", "numpy", "pydantic", "loguru"))} == set()


def test_a_star_import_loads_no_adapter_or_engine():
    modules = modules_after("from tabby_grammar import *; compile, JsonSchema, Reasoning")
    assert modules.isdisjoint({*HEAVY, "tabby_grammar.hosts", "tabby_grammar.backends"})


def test_no_public_name_and_no_help_text_needs_a_host():
    everything = "import tabby_grammar as tg; [getattr(tg, name) for name in dir(tg)]"
    assert modules_after(f"{everything}; from tabby_grammar.cli import _parser; _parser()").isdisjoint(HEAVY)


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'Regexp'"):
        _ = tg.Regexp


if __name__ == "__main__":
    PINNED.write_text("\n".join(surface()) + "\n", encoding="utf-8")
