"""The words of one line of ARFF."""

import re
from enum import Enum

from gpuclust.io.source import quote


class Mark(Enum):
    """A character with a meaning of its own, which it loses inside quotes."""

    OPEN = "{"
    CLOSE = "}"
    COMMA = ","
    MISSING = "?"


Token = str | Mark

_MARKS = {mark.value: mark for mark in Mark}
_TOKEN = re.compile(
    r"""'(?:[^'\\]++|\\.)*+' | "(?:[^"\\]++|\\.)*+" | %.* | [^\s{},%'"][^\s{},%]*+ | \S""",
    re.VERBOSE,
)
_ESCAPE = re.compile(r"\\(u[0-9a-cefA-CEF][0-9a-fA-F]{3}|u[dD][0-7][0-9a-fA-F]{2}|[0-7]{1,3}|.)")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f"}


def tokenize(line: str) -> list[Token]:
    """Values, unquoted, and marks, up to a comment."""
    tokens: list[Token] = []
    for word in _TOKEN.findall(line):
        if word[0] == "%":
            break
        if word[0] not in "'\"":
            tokens.append(_MARKS.get(word, word))
        elif len(word) > 1:
            tokens.append(_ESCAPE.sub(_unescape, word[1:-1]))
        else:
            raise ValueError(f"a quote is not closed in {quote(line.strip())}")
    return tokens


def values_of(tokens: list[Token]) -> list[str | None]:
    """The values in a list separated by commas or spaces, with None for a missing one."""
    values: list[str | None] = []
    previous: Token = Mark.COMMA
    for token in tokens:
        if isinstance(token, str):
            values.append(token)
        elif token is Mark.MISSING:
            values.append(None)
        elif token is not Mark.COMMA:
            raise ValueError(f"{token.value!r} is out of place; a value with braces needs quotes")
        elif previous is Mark.COMMA:
            raise ValueError(f"value {len(values) + 1} is empty; write ? for a missing value")
        previous = token
    return values


def _unescape(match: re.Match[str]) -> str:
    code = match[1]
    if code[0] in "01234567":
        return chr(int(code, 8))
    if len(code) > 1:
        return chr(int(code[1:], 16))
    return _CONTROLS.get(code, code if code in "\\'\"%" else match[0])
