"""JSON Schema's standard formats, as patterns in Python's flavour that match the whole string.

`written` is what the model may write. Where the format's RFC allows more than that, `widest` covers
all of the RFC, and is what a negated format excludes.
"""

from __future__ import annotations

from typing import NamedTuple


class Format(NamedTuple):
    written: str
    widest: str | None = None
    longest: int | None = None


_ANYTHING = r"[\s\S]*"
HEX = "[0-9A-Fa-f]"

# RFC 3339. Year 0 and leap seconds are not written, because most date libraries reject them.
_YEAR = "(?:[1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"
_FOURTH = "(?:0[48]|[2468][048]|[13579][26])"
_MONTH_DAY = "(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
DATE = f"(?:{_YEAR}-{_MONTH_DAY}|(?:[0-9]{{2}}{_FOURTH}|{_FOURTH}00)-02-29)"
_WIDEST_DATE = f"(?:{DATE}|0000-(?:{_MONTH_DAY}|02-29))"
_CLOCK = "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
LOCAL_TIME = rf"{_CLOCK}:[0-5][0-9](?:\.[0-9]{{1,12}})?"
_TIME = f"{LOCAL_TIME}(?:[Zz]|[+-]{_CLOCK})"
_WIDEST_TIME = rf"{_CLOCK}:(?:[0-5][0-9]|60)(?:\.[0-9]+)?(?:[Zz]|[+-]{_CLOCK})"


def _duration(n: str) -> str:
    time = f"T(?:{n}H(?:{n}M(?:{n}S)?)?|{n}M(?:{n}S)?|{n}S)"
    return f"P(?:(?:{n}Y(?:{n}M(?:{n}D)?)?|{n}M(?:{n}D)?|{n}D)(?:{time})?|{time}|{n}W)"


_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])"
IPV4 = rf"{_OCTET}(?:\.{_OCTET}){{3}}"


def _ipv6() -> str:
    group = f"{HEX}{{1,4}}"
    last_two = f"(?:{group}:{group}|{IPV4})"
    tails = [f"(?:{group}:){{{count}}}{last_two}" for count in range(5, -1, -1)] + [group, ""]
    heads = [""] + [f"(?:(?:{group}:){{0,{count}}}{group})?" for count in range(7)]
    shortened = "|".join(f"{head}::{tail}" for head, tail in zip(heads, tails, strict=True))
    return f"(?:(?:{group}:){{6}}{last_two}|{shortened})"


_IPV6 = _ipv6()
_LABEL = "[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_HOSTNAME = rf"{_LABEL}(?:\.{_LABEL})*"
_WIDEST_IDN_HOSTNAME = r"[A-Za-z0-9.\-\u0080-\U0010ffff]+"
_ATOM = "[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
_MAIL_LABEL = "[A-Za-z0-9]+(?:-+[A-Za-z0-9]+)*"
_EMAIL = Format(rf"{_ATOM}(?:\.{_ATOM})*@{_MAIL_LABEL}(?:\.{_MAIL_LABEL})+", r"[\s\S]+@[^@]+")

# RFC 3987's ucschar, and its iprivate, which only a query may hold.
_INTERNATIONAL = r"\u00a0-\ud7ff\uf900-\ufdcf\ufdf0-\uffef" + "".join(
    rf"\U{plane:04x}{0x1000 if plane == 14 else 0:04x}-\U{plane:04x}fffd" for plane in range(1, 15)
)
_PRIVATE = r"\ue000-\uf8ff\U000f0000-\U000ffffd\U00100000-\U0010fffd"


def _identifier(*, relative: bool, letters: str = "", query_letters: str = "") -> str:
    """RFC 3986's URI, or its URI-reference."""

    def char(more: str) -> str:
        return rf"(?:[A-Za-z0-9._~!$&'()*+,;=\-{letters}{more}]|%{HEX}{{2}})"

    literal = rf"\[(?:{_IPV6}|[Vv]{HEX}+\.[A-Za-z0-9._~!$&'()*+,;=:\-]+)\]"
    segments = f"(?:/{char(':@/')}*)?"
    rooted = f"//(?:{char(':')}*@)?(?:{literal}|{char('')}*)(?::[0-9]*)?{segments}|/(?:{char(':@')}+{segments})?|"
    scheme = r"[A-Za-z][A-Za-z0-9+.\-]*:"
    start = f"(?:{scheme}){'?' if relative else ''}(?:{rooted})|{scheme}{char(':@')}+{segments}"
    if relative:
        start += f"|{char('@')}+{segments}"
    return rf"(?:{start})(?:\?{char(':@/?' + query_letters)}*)?(?:#{char(':@/?')}*)?"


def _uri_template() -> str:
    char = f"(?:[A-Za-z0-9_]|%{HEX}{{2}})"
    variable = rf"{char}(?:\.?{char})*(?::[1-9][0-9]{{0,3}}|\*)?"
    literal = rf"[!#$&-;=?-\[\]_a-z~{_INTERNATIONAL}{_PRIVATE}]|%{HEX}{{2}}"
    return rf"(?:{literal}|\{{[+#./;?&=,!@|]?{variable}(?:,{variable})*\}})*"


def _regex() -> str:
    """Patterns that every common engine reads, with groups up to three deep."""
    escape = r"\\[dDsSwWfnrtv!-/:-@\[-`{-~]"
    ranges = "|".join(["a-[a-z]|A-[A-Z]|[b-y]-z|[B-Y]-Z|[ !]-~", *(f"{digit}-[{digit}-9]" for digit in range(10))])
    members = rf"(?:[^\\\[\]\-]|{escape}|{ranges})+"
    atom = rf"[^\\^$*+?()\[\]{{}}|]|{escape}|\[\^?(?:-|-?{members}-?)\]"
    # The two bounds of a count are in order when the second is longer, or when their first digits say so.
    ordered = "|".join(f"{digit}(?:,[{digit}-9]|[0-9],[{digit + 1}-9][0-9])" for digit in range(9))
    count = rf"\{{(?:[0-9]{{1,4}},?|{ordered}|[0-9],[1-9][0-9]{{1,3}}|[0-9]{{2}},[1-9][0-9]{{2,3}})\}}"
    pattern = ""
    for _ in range(4):
        group = rf"|\((?:\?[:=!])?{pattern}\)" if pattern else ""
        pattern = rf"(?:[$^|]|\\[bB]|(?:{atom}{group})(?:(?:[*+?]|{count})\??)?)*"
    return pattern


_POINTER = "(?:/(?:[^~/]|~[01])*)*"

FORMATS = {
    "date": Format(DATE, _WIDEST_DATE),
    "time": Format(_TIME, _WIDEST_TIME),
    "date-time": Format(f"{DATE}[Tt]{_TIME}", f"{_WIDEST_DATE}[Tt ]{_WIDEST_TIME}"),
    "duration": Format(_duration("[0-9]{1,12}"), f"(?i:{_duration('[0-9]+')})"),
    "email": _EMAIL,
    "idn-email": _EMAIL,
    "hostname": Format(_HOSTNAME, rf"{_HOSTNAME}\.?", longest=253),
    "idn-hostname": Format(_HOSTNAME, _WIDEST_IDN_HOSTNAME, longest=253),
    "ipv4": Format(IPV4),
    "ipv6": Format(_IPV6),
    "uuid": Format(f"{HEX}{{8}}(?:-{HEX}{{4}}){{3}}-{HEX}{{12}}"),
    "uri": Format(_identifier(relative=False)),
    "uri-reference": Format(_identifier(relative=True)),
    "iri": Format(_identifier(relative=False, letters=_INTERNATIONAL, query_letters=_PRIVATE)),
    "iri-reference": Format(_identifier(relative=True, letters=_INTERNATIONAL, query_letters=_PRIVATE)),
    "uri-template": Format(_uri_template()),
    "json-pointer": Format(_POINTER),
    "relative-json-pointer": Format(f"(?:0|[1-9][0-9]*)(?:#|{_POINTER})", rf"[0-9]+(?:[+-][0-9]+)?(?:#|{_POINTER})"),
    "regex": Format(_regex(), _ANYTHING),
}
