"""Dates in the patterns of Java's SimpleDateFormat, which ARFF uses."""

import re
from collections.abc import Callable
from datetime import UTC, datetime

from gpuclust.io.source import quote

ISO_8601 = "yyyy-MM-dd'T'HH:mm:ss"

# The directive for a letter written once, twice, three times, and four times or more.
_DIRECTIVES = {
    "y": "YyYY",
    "M": "mmbB",
    "d": "dddd",
    "D": "jjjj",
    "E": "aaaA",
    "a": "pppp",
    "H": "HHHH",
    "h": "IIII",
    "m": "MMMM",
    "s": "SSSS",
    "S": "ffff",
    "z": "ZZZZ",
    "Z": "zzzz",
    "X": "zzzz",
}
_PART = re.compile(r"'((?:[^']|'')*)'|([A-Za-z])\2*|%")


def date_parser(pattern: str) -> Callable[[str], datetime]:
    """A function that reads dates in that pattern. Times with an offset come back in UTC."""

    def translate(part: re.Match[str]) -> str:
        literal, letter = part.groups()
        if letter is None:
            return "'" if literal == "" else (literal or "%").replace("''", "'").replace("%", "%%")
        if letter not in _DIRECTIVES:
            raise ValueError(f"{letter!r} in the date format {quote(pattern)} is not supported")
        return "%" + _DIRECTIVES[letter][min(len(part[0]), 4) - 1]

    directives = _PART.sub(translate, pattern)

    def parse(text: str) -> datetime:
        try:
            moment = datetime.strptime(text, directives)
            return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
        except (ValueError, OverflowError, re.error):
            raise ValueError(f"{quote(text)} is not a date of the form {quote(pattern)}") from None

    return parse
