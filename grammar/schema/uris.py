"""What every engine must agree on to follow a schema's references."""

from __future__ import annotations

import re
from urllib.parse import urljoin

SCHEMA_MAPS = frozenset({"properties", "patternProperties", "$defs", "definitions", "dependencies", "dependentSchemas"})
"""Keywords whose keys are the author's own names, and so no keywords."""
DATA_KEYWORDS = frozenset({"enum", "const", "default", "examples"})
"""Keywords that hold instances, in which an id or an anchor names nothing."""
_SCHEME = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*:")


def join_uri(base: str, address: str) -> str:
    scheme = _SCHEME.match(base)
    try:
        if scheme and base.startswith("//", scheme.end()) and not _SCHEME.match(address):
            # urljoin drops a base whose scheme it does not know.
            return scheme[0].lower() + urljoin(f"http:{base[scheme.end() :]}", address).removeprefix("http:")
        return urljoin(base, address)
    except ValueError:  # Not a URI, but it can still name a subschema.
        return address
