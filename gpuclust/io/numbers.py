"""How numbers and blanks are spelled. Python's `re` and DuckDB's RE2 read the patterns alike."""

import re

SPACE = "[ \t\n\u00a0\u2009\u202f\u3000]"
SIGN = "[-+\u2212]?"
UNITS = "$€£¥₹%"
_GAP = "[ \u00a0\u2009\u202f\\x27\u2019]"  # between thousands, whatever the decimal mark
_DECIMAL = SIGN + "(?:[0-9]+(?:{0}[0-9]*)?|{0}[0-9]+)(?:[eE][-+]?[0-9]+)?"
_LEAD = SIGN + "[1-9][0-9]{0,2}"

WHOLE = SIGN + "(?:0|[1-9][0-9]*)"
CODE = "0[0-9]+"
POINT = _DECIMAL.format("[.]")
COMMA = _DECIMAL.format(",")
# 1,234 and 1.234 are whole numbers in one country and fractions in the next.
POINT_OR_THOUSANDS = _LEAD + "[.][0-9]{3}"
COMMA_OR_THOUSANDS = _LEAD + ",[0-9]{3}"
SPACED = f"{_LEAD}(?:{_GAP}[0-9]{{3}})+"
GROUPED_POINT = f"{_LEAD}(?:,[0-9]{{2}})*(?:,[0-9]{{3}})+(?:[.][0-9]+)?"
GROUPED_COMMA = f"{_LEAD}(?:[.][0-9]{{3}})+(?:,[0-9]+)?"
_FORMATTED = (
    f"[-+(\u2212]?[{UNITS}]?{SPACE}?-?(?:[0-9]{{1,3}}(?:,[0-9]{{2}})*(?:(?:{_GAP}|[.,])[0-9]{{3}})+"
    f"|[0-9]+)(?:[.,][0-9]+)?{SPACE}?[{UNITS}]?[-)]?"
)
NUMERIC = f"{POINT}|{COMMA}|{_FORMATTED}"

MISSING_TEXT = ("", "?")
BLANK = "[?]?|(?i:na|n/a|#n/a|nan|null|none)"

_BLANK, _POINT, _NUMERIC = map(re.compile, (BLANK, POINT, NUMERIC))


def is_blank(cell: str) -> bool:
    """Whether a cell is missing, given that it stands among numbers."""
    return _BLANK.fullmatch(cell) is not None


def plain_number(cell: str) -> float | None:
    """The value of a cell that is a number with at most a decimal point and an exponent."""
    return float(cell.replace("\u2212", "-")) if _POINT.fullmatch(cell) else None


def looks_numeric(cell: str) -> bool:
    """Whether a person would call a cell a number, in whatever notation."""
    return _NUMERIC.fullmatch(cell) is not None


def matches(cell: str, pattern: str) -> str:
    """SQL for whether a cell is one of these patterns, padded or not."""
    return f"regexp_full_match({cell}, '{SPACE}*(?:{pattern}){SPACE}*')"
