"""The terminals that `%import` can name, as regexes. No import ever reads a file."""

_INT = "[0-9]+"
_EXPONENT = f"[eE][+-]?{_INT}"
_DECIMAL = rf"(?:{_INT}\.[0-9]*|\.{_INT})"
# Written so that the next character decides each choice: the order of alternatives then does not matter.
_FLOAT = rf"(?:{_INT}(?:{_EXPONENT}|\.[0-9]*(?:{_EXPONENT})?)|\.{_INT}(?:{_EXPONENT})?)"
_NUMBER = rf"(?:{_INT}(?:\.[0-9]*)?|\.{_INT})(?:{_EXPONENT})?"

LIBRARY = {
    "common": {
        "DIGIT": "[0-9]",
        "HEXDIGIT": "[0-9A-Fa-f]",
        "INT": _INT,
        "SIGNED_INT": f"[+-]?{_INT}",
        "DECIMAL": _DECIMAL,
        "_EXP": _EXPONENT,
        "FLOAT": _FLOAT,
        "SIGNED_FLOAT": f"[+-]?{_FLOAT}",
        "NUMBER": _NUMBER,
        "SIGNED_NUMBER": f"[+-]?{_NUMBER}",
        "ESCAPED_STRING": r'"(?:[^"\\\n]|\\.)*"',
        "UNESCAPED_STRING": '"[^"]*"',  # From the copy of this library that Outlines ships.
        "LCASE_LETTER": "[a-z]",
        "UCASE_LETTER": "[A-Z]",
        "LETTER": "[A-Za-z]",
        "WORD": "[A-Za-z]+",
        "CNAME": "[A-Za-z_][A-Za-z0-9_]*",
        "WS_INLINE": r"[ \t]+",
        "WS": r"[ \t\f\r\n]+",
        "CR": r"\r",
        "LF": r"\n",
        "NEWLINE": r"(?:\r?\n)+",
        "SH_COMMENT": "#.*",
        "CPP_COMMENT": "//.*",
        "SQL_COMMENT": "--.*",
        "C_COMMENT": r"/\*[^*]*\*+(?:[^*/][^*]*\*+)*/",
    },
    "unicode": {
        "WS_INLINE": r"[ \t\xa0]+",
        "WS": r"[ \t\xa0\f\r\n]+",
    },
}
