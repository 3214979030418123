"""Constraints with independent judges, a faulty matcher, and a short way to run one ExLlama job."""

from __future__ import annotations

import ast
import importlib
import io
import re
import runpy
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal
from unittest.mock import patch

import pydantic
import pytest

import tabby_grammar as tg
from support import ROOT

PROMPT = "Write it down:"
EOS = 2
VOCAB_SIZE = 49152
ARITHMETIC = 'root ::= term ([-+*/] term)*\nterm ::= [1-9] | "(" root ")"'


class Person(pydantic.BaseModel, extra="forbid"):
    name: Literal["John", "Paul"]
    age: Literal[20, 30]


def is_person(text: str) -> bool:
    return bool(Person.model_validate_json(text))


def is_arithmetic(text: str) -> bool:
    return bool(re.fullmatch(r"[-+*/()1-9]+", text) and ast.parse(text, mode="eval"))


@dataclass(frozen=True)
class Case:
    constraint: tg.Constraint
    judge: Callable[[str], object]


def regex_case(pattern: str) -> Case:
    return Case(tg.Regex(pattern), re.compile(pattern).fullmatch)


NAMES = Case(tg.Choice(["Alice", "Bob"]), {"Alice", "Bob"}.__contains__)
PERSON = Case(tg.JsonSchema(Person, whitespace="compact"), is_person)
PHONE = regex_case("[0-9]{3}-[0-9]{4}")
WORDS = regex_case("[a-z]{2,6}( [a-z]{2,6}){2}")
SUM = Case(tg.Ebnf('root ::= [1-9] "+" term\nterm ::= [1-9] | "(" [1-9] "*" [1-9] ")"'), is_arithmetic)
SENTENCE = tg.Regex(r" The name of the person is (John|Paul), and he is [1-9]0 years old and lives in (Rome|Oslo)\.")
CASES = {"names": NAMES, "person": PERSON, "phone": PHONE, "words": WORDS, "sum": SUM}


def chat(question: str) -> str:
    return f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"


class FaultyMatcher:
    """A real matcher that goes wrong after two tokens, in the way that `fault` names."""

    def __init__(self, matcher: tg.Matcher, fault: str, accepted: int = 0) -> None:
        self._matcher, self._fault, self._accepted = matcher, fault, accepted

    def __getattr__(self, name: str):
        if name == self._fault and self._accepted >= 2:
            raise RuntimeError("broken on purpose")
        return self._accept if name == "accept" else getattr(self._matcher, name)

    def _accept(self, token: int) -> bool:
        self._accepted += 1
        return self._matcher.accept(token)

    def clone(self) -> FaultyMatcher:
        return FaultyMatcher(self._matcher.clone(), self._fault, self._accepted)

    def fill_mask(self, out) -> None:
        self.__getattr__("fill_mask")(out)
        if self._fault == "empty mask" and self._accepted >= 2:
            out[:] = 0


FAULTS = {"fill_mask": "broken on purpose", "accept": "broken on purpose", "empty mask": "no token"}


def faulty_grammar(tokenizer, fault: str, pattern: str = "[0-9]{20}") -> tg.CompiledGrammar:
    """A pattern, through a matcher that goes wrong."""

    class Faulty(tg.CompiledGrammar):
        def matcher(self, max_tokens=None):
            return FaultyMatcher(super().matcher(max_tokens), fault)

    sound = tg.compile(tg.Regex(pattern), tg.vocabulary_for(tokenizer))
    return Faulty(**{field.name: getattr(sound, field.name) for field in fields(sound)})


class ExLlama:
    """One of the two ExLlamas on its rig, with noise for a model until `wants` or `use_real_model` is called."""

    def __init__(self, version: int, model_dir: Path) -> None:
        self.version, self.model_dir = version, model_dir
        self.module = importlib.import_module(f"rigs.exllamav{version}")
        self.rig = self.module.Rig(model_dir)
        self.tokenizer = self.rig.tokenizer
        self.aggregator = getattr(tg, f"ExLlamaV{version}Grammar")

    def ids(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, encode_special_tokens=True)[0].tolist()

    def wants(self, *texts: str, prompt: str = PROMPT) -> None:
        """Have the model try to write these texts, each tokenized by itself, and then the end token."""
        from rigs.models import ScriptedLogits

        tokens = [token for text in texts for token in self.ids(text)]
        self.rig.model.logits = ScriptedLogits(VOCAB_SIZE, len(self.ids(prompt)), [*tokens, EOS])

    def use_real_model(self) -> None:
        from rigs.models import RealLogits

        self.rig.model.logits = RealLogits(self.model_dir)

    def grammar(self, *constraints, **options):
        grammar = self.aggregator()
        for constraint in constraints:
            grammar.add(constraint, self.tokenizer, **options)
        return grammar

    def run(self, filters: list, prompt=PROMPT, *, generator=None, **job_options) -> dict:
        return self.rig.run([self.rig.job(prompt, filters=filters, **job_options)], generator)[0]

    def text(self, filters: list, prompt=PROMPT, **options) -> str:
        return self.run(filters, prompt, **options)["full_completion"]

    def sampling(self, *, banned: list[int] | None = None) -> dict:
        """Job options for sampling at temperature 1, with some tokens banned."""
        if self.version == 2:
            settings = self.module.ExLlamaV2Sampler.Settings(temperature=1.0, top_k=20, top_p=0.95)
            if banned:
                settings.disallow_tokens(self.tokenizer, banned)
            return {"gen_settings": settings}
        from exllamav3.generator.sampler import CustomSampler, SS_Sample

        if not banned:
            return {"sampler": CustomSampler([SS_Sample()])}
        if self.module.VERSION < (1, 4):
            pytest.skip("the host cannot ban tokens")
        from exllamav3.generator.sampler import SS_BanTokens

        return {"sampler": CustomSampler([SS_BanTokens(banned), SS_Sample()])}

    def drafting_generator(self):
        return self.rig.generator(**({"use_ngram_draft": True} if self.version == 2 else {"ngram_match_min": 1}))


def example_path(host: str) -> Path:
    return ROOT / "examples" / f"with_{host}.py"


def run_example(host: str, model: Path) -> str:
    """What a host's example prints."""
    with patch("sys.argv", ["example", str(model)]), redirect_stdout(io.StringIO()) as printed:
        runpy.run_path(str(example_path(host)), run_name="__main__")
    return printed.getvalue()
