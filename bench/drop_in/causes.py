"""Why a test of theirs fails with ours swapped in."""

import re
import tomllib
from pathlib import Path

from bench.drop_in.swap import Outcome

UNEXPLAINED = "UNEXPLAINED"

_PRIVATE = re.compile(r"AttributeError: .*(has no|does not have the) attribute '_[a-z]")
KNOWN = tomllib.loads(Path(__file__).with_name("differences.toml").read_text("utf-8"))


def cause_of(outcome: Outcome) -> str:
    failure = str(outcome.failure)
    if _PRIVATE.search(failure):
        return "private name"
    test = outcome.test.partition("[")[0]
    for cause, symptoms in KNOWN.items():
        if test in symptoms and re.search(symptoms[test], failure):
            return cause
    return UNEXPLAINED
