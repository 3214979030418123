"""Unknown fields that were meant to be ours. To ignore one would drop a constraint without a word."""

from __future__ import annotations

from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import islice

from pydantic import AliasChoices, BaseModel, ValidationError
from pydantic_core import PydanticCustomError

MISSPELT = "misspelt_field"
"""The type of the error in pydantic's list."""

# Bodies are validated on the event loop, so the work is bounded. No real client comes near either number.
_MOST_UNKNOWN_KEYS = 200
_LONGEST_KEY = 64
_LONG_NAME = 10
# These need outlines_type beside them, so to suggest one alone would lead to a second error.
_WITHOUT_OUTLINES_TYPE = {"choices": "guided_choice", "json": "json_schema"}


def field_names(model: type[BaseModel]) -> Iterator[str]:
    """The keys under which a model reads its fields."""
    for name, info in model.model_fields.items():
        alias = info.validation_alias
        keys = alias.choices if isinstance(alias, AliasChoices) else [alias or name]
        yield from (key for key in keys if isinstance(key, str))


def refuse_misspelt(body: object, model: type[BaseModel], names: tuple[str, ...]) -> None:
    """For a validator of `model`: fail on a key that the model lacks and that is nearly one of `names`."""
    if not isinstance(body, dict):
        return
    known = {*field_names(model)}
    unknown = (key for key in body if key not in known and isinstance(key, str))
    for key in islice(unknown, _MOST_UNKNOWN_KEYS):
        if len(key) <= _LONGEST_KEY and body[key] not in (None, "") and (meant := _meant(key, names)):
            if "outlines_type" not in body:
                meant = _WITHOUT_OUTLINES_TYPE.get(meant, meant)
            problem = PydanticCustomError(MISSPELT, "unknown field; did you mean '{meant}'?", {"meant": meant})
            raise ValidationError.from_exception_data(model.__name__, [{"type": problem, "loc": (key,), "input": key}])


@lru_cache(maxsize=1024)
def _meant(key: str, names: tuple[str, ...]) -> str | None:
    """The name that the key misses by one letter, or two if it is long. Case and separators do not count."""
    letters = _letters(key)
    guided = letters.startswith("guided")  # Every such field of vLLM is about a constraint.
    near = []
    for name in names:
        wanted = _letters(name)
        slack = 2 if len(wanted) >= _LONG_NAME else 1
        if guided and wanted.startswith("guided"):
            slack = _LONGEST_KEY
        if abs(len(letters) - len(wanted)) <= slack:
            shared = sum(block.size for block in SequenceMatcher(None, letters, wanted).get_matching_blocks())
            if max(len(letters), len(wanted)) - shared <= slack:
                near.append((len(letters) + len(wanted) - 2 * shared, name))
    return min(near)[1] if near else None


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))
