"""Why a test of theirs fails with ours swapped in."""

import re
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path

from bench.drop_in.swap import Outcome

UNEXPLAINED = "UNEXPLAINED"

_PRIVATE = re.compile(r"AttributeError: .*(has no|does not have the) attribute '_[a-z]")
_WORDING = re.compile(r"Regex pattern did not match")  # the error or warning is of the right class
_KNOWN = tomllib.loads(Path(__file__).with_name("differences.toml").read_text("utf-8"))


def cause_of(outcome: Outcome) -> str:
    failure = str(outcome.failure)
    if _PRIVATE.search(failure):
        return "private name"
    if _WORDING.search(failure):
        return "wording"
    for cause, tests in _KNOWN.items():
        for test, symptom in tests.items():
            if fnmatchcase(outcome.test.partition("[")[0], test) and symptom in failure:
                return cause
    return UNEXPLAINED
