import numpy as np
import pytest

import support
import tabby_grammar as tg
from tabby_grammar import lookup
from tabby_grammar.compiler import compile_with_status

pytestmark = pytest.mark.usefixtures("empty_registry")

VOCABULARY = support.BYTE_VOCABULARY
DIGITS = tg.Regex("[0-9]+")

PLUGIN = """
import tabby_grammar as tg
from tabby_grammar.backends.native import NativeEngine

class ChoicesOnly(NativeEngine):
    def compile(self, constraint, prepared, /, *, limits, lenient):
        if not isinstance(constraint, tg.Choice):
            raise tg.UnsupportedFeature("only choices", "/here")
        return super().compile(constraint, prepared, limits=limits, lenient=lenient)

    def as_constraint(self, value):
        return tg.Choice(value) if isinstance(value, list) else None

class Bottomless(NativeEngine):
    def compile(self, *arguments, **options):
        return self.compile(*arguments, **options)
"""
ENTRY_POINTS = """
[tabby_grammar.engines]
choices = plugged_engines:ChoicesOnly
bottomless = plugged_engines:Bottomless
absent = no_such_library:Engine
"""


def forget_engines():
    lookup.engine_names()
    lookup.load_engine.cache_clear()
    lookup.default_engine.cache_clear()


@pytest.fixture
def plugin(tmp_path):
    """Another package's engines, installed while the process runs."""
    (tmp_path / "plugged_engines.py").write_text(PLUGIN)
    metadata = tmp_path / "plugged_engines-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: plugged-engines\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(ENTRY_POINTS)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        yield
    forget_engines()


def test_the_default_engine_is_native():
    compiled, was_cached = compile_with_status(DIGITS, VOCABULARY)
    assert (compiled.engine, compiled.constraint, compiled.vocabulary) == ("native", DIGITS, VOCABULARY)
    assert not was_cached
    assert compile_with_status(tg.Regex("[0-9]+"), VOCABULARY, ["native"], limits=tg.Limits()) == (compiled, True)


def test_everything_that_changes_a_grammar_is_in_the_cache_key():
    other = tg.Vocabulary(VOCABULARY.tokens, VOCABULARY.eos_ids)
    grammars = {
        tg.compile(DIGITS, VOCABULARY),
        tg.compile(tg.Choice([DIGITS.pattern]), VOCABULARY),
        tg.compile(DIGITS, other),
        tg.compile(DIGITS, VOCABULARY, "llguidance"),
        tg.compile(DIGITS, VOCABULARY, limits=tg.Limits(max_nesting=9)),
        tg.compile(DIGITS, VOCABULARY, lenient=True),
    }
    assert len(grammars) == 6


def test_a_cached_grammar_keeps_the_callers_pydantic_model():
    from pydantic import create_model

    for model in (create_model("Pet", name=(str, ...)), create_model("Pet", name=(str, ...))):
        assert tg.compile(tg.JsonSchema(model), VOCABULARY).constraint.model is model


@pytest.mark.parametrize("engine", ["nativ", ["native", "nativ"]])
def test_an_unknown_engine_lists_the_known(engine):
    with pytest.raises(tg.EngineUnavailable, match="no engine 'nativ'; the engines are native, llguidance"):
        tg.compile(DIGITS, VOCABULARY, engine)


def test_an_empty_list_of_engines_is_an_error():
    with pytest.raises(tg.EngineUnavailable, match="empty"):
        tg.compile(DIGITS, VOCABULARY, [])


@pytest.mark.usefixtures("plugin")
class TestOtherEngines:
    def test_a_list_means_the_first_that_accepts(self):
        engines = ["absent", "choices", "native"]
        assert tg.compile(tg.Choice(["a"]), VOCABULARY, engines).engine == "choices"
        assert tg.compile(DIGITS, VOCABULARY, engines).engine == "native"

    def test_a_malformed_constraint_is_not_passed_on(self):
        with pytest.raises(tg.InvalidGrammar):
            tg.compile(tg.Regex("("), VOCABULARY, ["native", "choices"])

    def test_a_refusal_names_an_engine_that_can_do_it(self):
        with pytest.raises(tg.UnsupportedFeature) as refusal:
            tg.compile(DIGITS, VOCABULARY, "choices")
        assert str(refusal.value) == "/here: only choices; the native engine can enforce it"

    def test_a_refusal_names_no_engine_that_cannot(self):
        with pytest.raises(tg.UnsupportedFeature, match=r"only choices$"):
            tg.compile(tg.Regex(r"(a+)\1"), VOCABULARY, "choices")

    def test_when_all_refuse_each_gives_its_reason(self):
        with pytest.raises(tg.UnsupportedFeature, match=r"absent: .*no_such_library.*\n  choices: only") as refusal:
            tg.compile(DIGITS, VOCABULARY, ["absent", "choices"])
        assert refusal.value.place == "/here"

    def test_running_out_of_stack_is_a_limit(self):
        with pytest.raises(tg.LimitExceeded, match="max_nesting"):
            tg.compile(DIGITS, VOCABULARY, "bottomless")

    def test_an_engine_may_convert_its_librarys_objects(self):
        assert tg.compile(["a"], VOCABULARY, "choices").constraint == tg.Choice(["a"])


@pytest.mark.parametrize(
    "make",
    [
        lambda text: tg.Regex(text),
        lambda text: tg.Choice([text[:9], text[9:]]),
        lambda text: tg.Ebnf(f'root ::= "{text[11:]}"'),
        lambda text: tg.JsonSchema(f'{{"const":"{text[12:]}"}}'),
        lambda text: tg.Sequence(text[:9], tg.Maybe(tg.Regex(text[9:]))),
    ],
)
def test_max_size_is_exact_for_each_kind(make):
    limits = tg.Limits(max_size=20)
    tg.compile(make("a" * 20), VOCABULARY, limits=limits)
    with pytest.raises(tg.LimitExceeded, match="21 characters, but max_size is 20"):
        tg.compile(make("a" * 21), VOCABULARY, limits=limits)


def test_wrong_arguments_say_what_to_pass():
    with pytest.raises(TypeError, match=r"JsonSchema.*not dict"):
        tg.compile({"type": "object"}, VOCABULARY)
    with pytest.raises(TypeError, match="vocabulary_for"):
        tg.compile(DIGITS, "a/model")


@pytest.mark.parametrize("engines", [[], ["native"] * 2, ["llguidance"] * 2, ["native", "llguidance"]], ids=str)
def test_fill_masks_gives_each_matcher_its_row(engines):
    matchers = [tg.compile(tg.Choice([chr(i + 1)]), VOCABULARY, name).matcher() for i, name in enumerate(engines)]
    masks = np.full((len(matchers), VOCABULARY.mask_words + 1), -1, np.int32)
    tg.fill_masks(matchers, masks)
    assert masks[:, 0].tolist() == [2, 4][: len(engines)]
    assert not masks[:, 1:].any()


def test_fill_masks_checks_the_shape():
    matchers = [tg.compile(DIGITS, VOCABULARY).matcher()]
    with pytest.raises(ValueError, match="rows"):
        tg.fill_masks(matchers, np.zeros((2, VOCABULARY.mask_words), np.int32))
    with pytest.raises(TypeError, match="two-dimensional"):
        tg.fill_masks(matchers, np.zeros(VOCABULARY.mask_words, np.int32))
