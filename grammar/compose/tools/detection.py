"""What a chat template shows of its model's format."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from ...errors import GrammarError, InvalidGrammar, LimitExceeded
from ...vocabulary.lru import Lru
from ..parsing import CutOff, parse
from ..results import ChatTurn
from .arguments import ARGUMENT_SYNTAXES, ArgumentSyntax
from .atoms import markers_in, shared_start
from .calls import ToolCalls
from .families import TOOL_FORMATS
from .formats import ToolFormat
from .inference import inferred_formats, suits_numbers
from .probes import EVERY_KIND, NAMES, STRINGS, THOUGHT, TOOLS, WORDS, Probes, Sample
from .rendering import renderer
from .turns import Turn, where_begun

_LONGEST_MARKER = 200


@dataclass(frozen=True, kw_only=True)
class TemplateFacts:
    lists_tools: bool = False
    """Whether it writes `tools` into the prompt. If not, the caller has to, as in the system message."""
    renders_calls: bool = False
    """Whether it writes a message's `tool_calls`. If not, the caller has to, in the message's text."""
    format: ToolFormat | None = None
    """None where the template shows none, or one that was not understood."""
    parallel: bool = True
    """False where it refuses or drops a turn's second call."""
    sorts_keys: bool = False
    """Whether it writes arguments in alphabetical order, which is then the order that the model knows."""
    reasoning: tuple[str, str] | None = None
    skips_thinking: bool = False
    """Whether a turn without thinking begins with the end marker alone, though the prompt opened nothing."""
    header: str = ""
    """What opens an assistant's turn."""
    failure: str | None = None
    """Why it could not be rendered."""
    shows_system: bool = True
    """False where it refuses or drops a system message."""
    needs_tools: bool = False
    """Whether it fails unless `tools` is a list, if only an empty one."""
    needs_functions: bool = False
    """Whether it takes the tools as JSON text in `functions`, and the date in `datetime`."""
    arguments_as_text: bool = False
    """Whether a past call's arguments must be JSON text, and not an object."""


_CACHE: Lru[str, TemplateFacts] = Lru(32)


def read_template(chat_template: str | Mapping[str, str]) -> TemplateFacts:
    """Render probe turns with a template, or with transformers' named templates, and read them. Results are cached."""
    source: object = chat_template
    if isinstance(chat_template, Mapping):
        source = chat_template.get("tool_use") or chat_template.get("default")
    if not isinstance(source, str):
        raise InvalidGrammar("expected the text of a Jinja template", "chat_template")
    try:
        return _CACHE.get(source, examine, source, TOOL_FORMATS, ARGUMENT_SYNTAXES)[0]
    except OSError as error:  # It is not the template's fault, so the next request tries again.
        return TemplateFacts(failure=f"no process could be started for it: {error.strerror}")


def examine(source: str, formats: Mapping[str, ToolFormat], syntaxes: Mapping[str, ArgumentSyntax]) -> TemplateFacts:
    """`read_template`, given the formats and syntaxes that are known."""
    try:
        with renderer(source) as render:
            return _facts(Probes(render), formats, syntaxes)
    except (InvalidGrammar, LimitExceeded) as failure:
        return TemplateFacts(failure=str(failure))


def _facts(probes: Probes, formats: Mapping[str, ToolFormat], syntaxes: Mapping[str, ArgumentSyntax]) -> TemplateFacts:
    known = list(dict.fromkeys(formats.values()))
    thinking = list(dict.fromkeys(form.reasoning for form in known if form.reasoning))
    renders_calls, as_text, form, parallel = False, False, None, True
    for candidate, sample in _candidates(probes, known, syntaxes, thinking):
        renders_calls, as_text = True, sample.as_text
        if candidate and _reads_back(candidate, sample):
            form, parallel = candidate, sample.two_calls is not None
            break
    if not renders_calls and probes.lists_tools:
        # The prompt may still teach the model a marker.
        taught = (each for each in known if markers_in(each.markers[0]) and each.markers[0] in probes.whole_prompt)
        form = next((each for each in taught if not each.content_starts and _is_taught(each, probes)), None)
    reasoning = form.reasoning if form and form.content_starts else None
    reasoning = reasoning or _reasoning(probes, thinking, form)
    return TemplateFacts(
        lists_tools=probes.lists_tools,
        renders_calls=renders_calls,
        format=form,
        parallel=parallel,
        sorts_keys=probes.sorts_keys(),
        reasoning=reasoning,
        skips_thinking=reasoning is not None and probes.closes_unopened(*reasoning),
        header=_header(probes, reasoning, form),
        shows_system=probes.shows_system(),
        needs_tools=probes.needs_tools(),
        needs_functions=probes.needs_functions,
        arguments_as_text=as_text,
    )


def _is_taught(form: ToolFormat, probes: Probes) -> bool:
    """Several formats share a marker, and differ by the tags of their arguments."""
    tag = form.arguments.tag
    if tag is not None:
        return form.arguments.argument_tag.lead[0] in probes.whole_prompt
    others = (syntax.argument_tag.lead[0] for syntax in ARGUMENT_SYNTAXES.values() if syntax.tag)
    return not any(lead in probes.whole_prompt for lead in others)


def _candidates(
    probes: Probes, known: list[ToolFormat], syntaxes: Mapping[str, ArgumentSyntax], thinking: list[tuple[str, str]]
) -> Iterator[tuple[ToolFormat | None, Sample]]:
    """Strings alone come last: some templates write other values in ways that no model does."""
    markers = _reasoning(probes, thinking, None)
    every_kind = list(probes.samples(EVERY_KIND))
    for arguments in (EVERY_KIND, STRINGS):
        samples = every_kind if arguments is EVERY_KIND else list(probes.samples(arguments))
        for sample in samples:
            yield None, sample
            yield from ((form, sample) for form in known if any(marker in sample.call for marker in form.markers))
        for sample in (each.without_empty(*markers) if markers else each for each in samples):
            guesses = inferred_formats(sample, syntaxes)
            yield from ((form, sample) for form in guesses if all(suits_numbers(form, each) for each in every_kind))
    for sample in samples:
        yield from ((form, sample.with_quotes()) for form in known if form.arguments.keywords)


def _reads_back(form: ToolFormat, sample: Sample) -> bool:
    calls = [(NAMES[0], sample.arguments), (NAMES[1], STRINGS)]
    turns = [(sample.call, "", calls[:1]), (sample.words, WORDS, [])]
    if sample.two_calls is not None and form.parallel:
        turns.append((sample.two_calls, "", calls))
    try:
        begun, written = where_begun(sample.prompt, form, form.reasoning, "")
        turn = Turn(form, ToolCalls(TOOLS, format=form), None, form.reasoning, None, begun, written)
        for text, content, called in turns:
            readings = _readings(turn, text, sample.ends, may_stay_open=len(called) == 1 and len(turns) == 3)
            if (content, called) not in readings:
                return False
    except (ValueError, GrammarError):
        return False
    return True


def _readings(turn: Turn, text: str, ends: Iterable[str], *, may_stay_open: bool) -> Iterator[tuple[str, object]]:
    """The content and the calls. What was taken for the end of the turn may be the format's own last marker.

    Some templates close the calls only where there are two.
    """
    for ending in ("", *ends):
        try:
            read = parse(turn, text.rstrip() + ending)
        except CutOff as cut:
            if not may_stay_open:
                continue
            read = ChatTurn("", "", cut.calls)
        except ValueError:
            continue
        yield read.content.strip(), [(call.name, json.loads(call.arguments)) for call in read.calls]


def _reasoning(probes: Probes, known: list[tuple[str, str]], form: ToolFormat | None) -> tuple[str, str] | None:
    for thinking, plain in probes.thoughts():
        before, _, after = thinking.partition(THOUGHT)
        for start, end in known:
            if before.rstrip().endswith(start.rstrip()) and after.lstrip().startswith(end):
                return start, end
        if markers := _markers_around(before, after, plain, probes, form):
            return markers
    # History may hide the thinking that a prompt opens or closes.
    prompts = [prompt.rstrip() for prompt in probes.prompts]
    for start, end in known:
        is_message = len(markers_in(end)) > 1
        if not is_message and any(prompt.endswith((start.rstrip(), end)) for prompt in prompts):
            return start, end
    for start in (marker for prompt in prompts for marker in markers_in(prompt)[-1:] if prompt.endswith(marker)):
        if not re.search("think|thought|reason", start, re.IGNORECASE) or "/" in start:
            continue
        if prompts[0].endswith(start) and (end := prompts[1].removeprefix(prompts[0]).strip()) in markers_in(end):
            return start, end  # With thinking off, the prompt holds an empty block.
        if "|" not in (start[1], start[-2]):
            return start, f"{start[0]}/{start[1:]}"
    return next((markers for markers in known if probes.takes_out(*markers)), None)


def _markers_around(
    before: str, after: str, plain: str, probes: Probes, form: ToolFormat | None
) -> tuple[str, str] | None:
    """From the text before and after the thinking, and the same turn without it."""
    headers = form.content_starts if form else ()
    beginnings = (WORDS, *headers, *filter(None, form.markers if form else ()), *(NAMES[:1] if headers else ()))
    end = after[: min((after.index(each) for each in beginnings if each in after), default=0)]
    end = end or next((each for each in markers_in(after)[:1] if after.lstrip().startswith(each)), "")
    start = before.removeprefix(min(probes.prompts, key=len)) if headers else ""
    if not (form and form.next_message):
        start, end = start.strip(), end.strip()
    if not start or start == before.strip():
        # Turning the thinking off may add to the user's message, and that prompt then shares nothing with the turn.
        prompts = (prompt for prompt in probes.prompts if shared_start(before, prompt))
        start = before.removeprefix(shared_start(before, plain, *prompts)).strip()
    if not start:  # Every turn opens its thinking.
        start = probes.prompt.removeprefix(shared_start(probes.prompt, before)).strip()
        start = start or next((each for each in markers_in(before)[-1:] if before.rstrip().endswith(each)), "")
        start = start or before.rpartition((markers_in(before) or ["\n"])[-1])[2].strip()
    return (start, end) if all(0 < len(marker) <= _LONGEST_MARKER for marker in (start, end)) else None


def _header(probes: Probes, reasoning: tuple[str, str] | None, form: ToolFormat | None) -> str:
    header = probes.prompt
    for opener in (*(reasoning or ())[:1], *(form.content_starts if form else ())):
        header = header.partition(opener.strip())[0]
    # What closes the user's turn may not be what closes a tool's.
    closer = shared_start(header, (probes.words or "").rpartition(WORDS)[2])
    return (header.removeprefix(closer).strip() or header.strip())[-_LONGEST_MARKER:]
