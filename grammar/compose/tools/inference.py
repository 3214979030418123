"""Guessing a format from rendered turns. The caller keeps a guess only if it reads those turns back."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

from ...constraints import JsonSchema
from ...errors import GrammarError
from . import arguments as tags
from .argument_reader import read_arguments
from .arguments import JSON, JSON_LITERALS, PYTHON_LITERALS, Arguments, ArgumentSyntax, Literals
from .atoms import atoms, markers_in, shared_end, shared_length, shared_start
from .formats import ARGUMENTS, CALL_ID, GAP, INDEX, NAME, ToolFormat, marker_of, template_pieces
from .probes import IDS, NAMES, STRINGS, TOOLS, WORDS, Sample

_SCHEMA = JsonSchema(TOOLS[0]["function"]["parameters"])  # type: ignore[index]
_ANY_ID = "[A-Za-z0-9_-]{1,64}"
_FARTHEST_KEY = 80
# Whitespace that is layout, unlike the space between a tag's name and its attribute.
_LAYOUT = re.compile(r"[ \t]*\n\s*|(?<=[,:;]) +")
_JSON_PUNCTUATION = re.compile(r'(?<=[{\[])(?=["{$])|(?<="[,:])|(?<=[}\]],)|(?<=\$arguments)(?=[,}])')
_LEADING_WORDS = re.compile(r"\w[\w\s:]*")
_NUMBER, _BOOLEAN, _ARRAY, _OBJECT = (f"qzkey{letter}" for letter in "cdef")


def inferred_formats(sample: Sample, known: Mapping[str, ArgumentSyntax]) -> Iterator[ToolFormat]:
    """`known` syntaxes are tried first, since they hold what a sample does not show, such as escapes."""
    for syntax in (JSON, *known.values(), *_inferred_syntaxes(sample)):
        with suppress(ValueError, GrammarError):
            yield _with_messages(_calls(sample, syntax), sample)


def suits_numbers(form: ToolFormat, sample: Sample) -> bool:
    """Guessed from strings alone, a tag may have taken their quotes or their type for its own text."""
    syntax = form.arguments
    if syntax.tag is None or syntax.types:
        return True
    pieces = (*syntax.argument_tag.lead, _NUMBER, *syntax.argument_tag.head)
    return bool(re.search("".join(r"\s*" if each == tags.GAP else re.escape(each) for each in pieces), sample.call))


def _calls(sample: Sample, syntax: ArgumentSyntax) -> dict[str, Any]:
    """The fields of a format that describe its calls."""
    one = _with_slots(sample.call, syntax, [sample.arguments])
    fields: dict[str, Any] = {"arguments": syntax, **({"id_pattern": _ANY_ID} if sample.takes_any_id else {})}
    if sample.two_calls is None:
        opening, call, separator, closing = "", one, "", ""
        fields["parallel"] = False
    else:
        two = _with_slots(sample.two_calls, syntax, [sample.arguments, STRINGS])
        opening, call, separator, closing = _split(atoms(one), atoms(two))
    if not sample.words.partition(WORDS)[0].strip():  # Without headers, whitespace before the calls is content.
        opening = opening.lstrip()
        call = call if opening else call.lstrip()
    if not opening and not marker_of(template_pieces(call)) and separator.strip():
        fields["next_message"] = separator
    parts = {"opening": opening, "call": call, "separator": separator, "closing": closing}
    fields |= {name: _loosened(text, syntax) for name, text in parts.items()}
    # Words alone could come up in any reply, so the marker runs on to the bracket or fence after them.
    first = "opening" if opening else "call"
    if words := _LEADING_WORDS.match(parts[first]):
        fields[first] = words[0] + _loosened(parts[first][words.end() :], syntax)
    fields["separator"] = fields["separator"] or GAP
    fields["closing"] = fields["closing"].removesuffix(GAP) + GAP
    # A bracket is too common to begin a call in the middle of words.
    fields["after_text"] = not re.match(r'[{"(]|\[(?![A-Za-z])', opening or call)
    if counted := re.search(r'[\w.]*\$name[:_-]\$index|(?<=id": ")\$index', call.replace("\0", "")):
        fields["id_text"] = counted[0]
    return fields


def _with_slots(text: str, syntax: ArgumentSyntax, calls: list[Mapping[str, Any]]) -> str:
    """The text with placeholders where the names, ids and arguments stand."""
    for arguments in calls:
        key = text.index(next(iter(arguments)))
        for start in range(key, max(key - _FARTHEST_KEY, 0) - 1, -1):
            with suppress(ValueError):
                written, end = read_arguments(Arguments(_SCHEMA, syntax), text, start)
                if json.loads(written) == arguments:
                    # A run of tags has the whitespace before it.
                    start = len(text[:start].rstrip()) if syntax.tag else start
                    text = text[:start] + ARGUMENTS + "\0" + text[end:]
                    break
        else:
            raise ValueError("the arguments are not in this syntax")
    text = re.sub("|".join(NAMES), NAME + "\0", text)
    return re.sub("|".join(IDS), CALL_ID + "\0", text)


def _split(one: list[str], two: list[str]) -> tuple[str, str, str, str]:
    """The opening, call, separator and closing, from the atoms of one call and of two."""
    slots = [index for index, atom in enumerate(one) if atom in (NAME, ARGUMENTS, CALL_ID)]
    first, last = slots[0], slots[-1] + 2
    before, middle, after = one[:first], one[first:last], one[last:]
    between = two[last : len(two) - len(after) - len(middle)]
    tail = shared_length(after, between)
    head = shared_length(before[::-1], between[tail:][::-1])
    # What both could claim, such as the start of the next tag, goes to the next call.
    if (greedy := shared_length(before[::-1], between[::-1])) > head and after[tail:]:
        head, tail = greedy, min(tail, len(between) - greedy)
    start = first - head
    while start < first and one[start].isspace() and (start or between[tail : len(between) - head]):
        start, head = start + 1, head - 1
    call, again = one[start : last + tail], two[last + len(between) - head :]
    counted = (INDEX if atom != other and atom.isdigit() else atom for atom, other in zip(call, again, strict=False))
    return "".join(one[:start]), "".join(counted), "".join(between[tail : len(between) - head]), "".join(after[tail:])


def _loosened(template: str, syntax: ArgumentSyntax) -> str:
    template = template.replace("\0", "")
    if GAP in template:
        raise ValueError("a template cannot hold this")
    if syntax.is_json:
        template = _JSON_PUNCTUATION.sub("\n", template)
    return _LAYOUT.sub(GAP, template)


def _with_messages(fields: dict[str, Any], sample: Sample) -> ToolFormat:
    header, _, closer = sample.words.partition(WORDS)
    if not header.strip():
        fields.pop("next_message", None)
        return ToolFormat(**fields, end_tokens=sample.ends)
    between = fields.pop("next_message", "").replace("\0", "")
    if sample.words_and_call and sample.words_and_call.endswith(sample.call):
        between = sample.words_and_call.removesuffix(sample.call).partition(WORDS)[2]
    cut = atoms(between)
    if not closer.strip():
        closer = cut[0] if len(cut) > 1 and markers_in(cut[0]) else ""
    between = between.removeprefix(closer)
    messages: dict[str, Any] = {"content_end": closer, "next_message": between if between.strip() else ""}
    return ToolFormat(**fields, **messages, content_starts=(header,), end_tokens=sample.ends)


def _inferred_syntaxes(sample: Sample) -> Iterator[ArgumentSyntax]:
    (first_key, first), (second_key, second) = STRINGS.items()
    order = f"(.*?){first_key}(.*?){first}(.*?){second_key}(?!.*?{second_key}.*{second})(.*?){second}(.*)"
    # A closing tag may repeat the key.
    if not (found := re.fullmatch(order, sample.call, re.DOTALL)):
        return
    before, head, between = found[1], found[2], found[3].replace(first_key, tags.KEY)
    python_words = "True" in sample.call
    quote = shared_end(head, between[: len(between.rstrip().removesuffix(","))])
    for literals in (PYTHON_LITERALS, *([Literals((quote,), escapes=False, bare_keys=True)] if quote else [])):
        yield ArgumentSyntax(literals=literals, python_words=True)
        with suppress(GrammarError):
            brackets = {"(": ")", "[": "]", "{": "}"}
            keywords = (before[-1:], head[:1], brackets.get(before[-1:], ""))
            yield ArgumentSyntax(keywords=keywords, literals=literals, python_words=True)

    last_key, last = list(sample.arguments.items())[-1]
    after = sample.call.rpartition(last)[2].replace(last_key, tags.KEY)
    closers = (shared_start(between, after), between.removesuffix(shared_end(between, before).lstrip()))
    for closer, literals in product(sorted(set(map(str.rstrip, closers)), key=len), (JSON_LITERALS, PYTHON_LITERALS)):
        with suppress(GrammarError, ValueError):
            syntax = _tag_syntax(sample, between[len(closer) :].lstrip(), head, closer)
            yield replace(syntax, literals=literals, python_words=python_words or literals is PYTHON_LITERALS)


def _tag_syntax(sample: Sample, opener: str, head: str, closer: str) -> ArgumentSyntax:
    padding = head[len(head.rstrip()) :]
    padding = padding if closer.startswith(padding) else ""
    head, closer = head.removesuffix(padding), closer.removeprefix(padding)
    fields: dict[str, Any] = {"padding": padding}
    if _NUMBER in sample.arguments:
        following = {key: sample.call.partition(key)[2] for key in (_NUMBER, _BOOLEAN, _ARRAY, _OBJECT)}
        lead = shared_start(head, following[_NUMBER])
        if lead != head:  # The tag states the type.
            word = re.compile(r"\w+")
            stated = [word.match(text, len(lead)) for text in (head, *following.values())]
            if not all(stated):
                raise ValueError("the tags differ by more than a word")
            string, number, boolean, array, mapping = (match[0] for match in stated if match)
            fields["types"] = (string, number, boolean, number if number == boolean else "null", array, mapping)
            head = lead + tags.TYPE + head[len(lead) + len(string) :]
        elif not (items := following[_ARRAY].removeprefix(head + padding)).startswith("["):
            start, _, end = items.partition("qzitem")
            fields["item"] = start.lstrip() + tags.VALUE + end.partition(closer.replace(tags.KEY, _ARRAY))[0].rstrip()
    head = re.sub(r"(?<=>)\s+(?=<)", tags.GAP, head)
    return ArgumentSyntax(opener + tags.KEY + head + tags.VALUE + closer, **fields)
