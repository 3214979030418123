"""Public names and signatures are a promise. After a deliberate addition, run this file to rewrite public_api.txt."""

import dataclasses
import inspect
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import tabby_grammar as tg
from tabby_grammar.hosts.plan import Options

PINNED = Path(__file__).with_name("public_api.txt")
SUBPACKAGES = ("api", "compare", "compose", "tabby")
HEAVY = {"torch", "transformers", "exllamav2", "exllamav3", "llama_cpp", "fastapi", "llguidance", "xgrammar"}


def ours(value):
    return getattr(value, "__module__", "").startswith("tabby_grammar")


def signature(function):
    parameters = inspect.signature(function).parameters.values()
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
    if dataclasses.is_dataclass(value):
        members |= dict.fromkeys(field.name for field in dataclasses.fields(value))
    members |= dict.fromkeys(getattr(value, "model_fields", ()))
    for member in sorted(member for member in members if not member.startswith(("_", "model_config"))):
        held = getattr(value, member, None)
        yield f"    .{member}" + (signature(held) if inspect.isroutine(held) else "")


def surface():
    for name in dir(tg):
        if not name.startswith("_"):
            yield from describe(name, getattr(tg, name))
    yield f"**options of a host adapter: {', '.join(Options.__annotations__)}"
    for subpackage in SUBPACKAGES:
        module = import_module(f"tabby_grammar.{subpackage}")
        for name in sorted(set(module.__all__) - set(dir(tg))):
            yield from describe(f"{subpackage}.{name}", getattr(module, name))


def modules_after(statement):
    code = f"import sys; {statement}; print(*sys.modules)"
    return set(subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split())


def test_names_and_signatures_are_as_pinned():
    assert list(surface()) == PINNED.read_text(encoding="utf-8").splitlines()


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
