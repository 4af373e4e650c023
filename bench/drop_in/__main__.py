"""Run scikit-learn's, SciPy's and kmodes' own tests with ours under every name that we share.

Only tests that call our code count. Exits with 1 if under 75% pass or a failure is unexplained.
"""

import argparse
import os
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from bench.drop_in.causes import UNEXPLAINED, cause_of
from bench.drop_in.suites import Suite, suites
from bench.drop_in.swap import Outcome, Swap

_TARGET = 0.75


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.drop_in", description=__doc__)
    parser.add_argument(
        "families", nargs="*", help="such as sklearn.k_means or scipy (default all)"
    )
    parser.add_argument("--list", action="store_true", help="show the families, and run nothing")
    parser.add_argument("-k", default="", metavar="WORDS", help="choose tests, as in pytest")
    parser.add_argument("--trace", action="store_true", help="show pytest's tracebacks too")
    parser.add_argument(
        "--kmodes", type=Path, help="kmodes/tests of a checkout, as its package leaves them out"
    )
    options = parser.parse_args()
    found = list(suites(options.kmodes))
    known = {name for suite in found for name in (suite.library, suite.family)}
    if options.list:
        print(*sorted(known), sep="\n")
        return 0
    if unknown := set(options.families) - known:
        parser.error(f"no family {unknown.pop()!r}; choose from {', '.join(sorted(known))}")
    wanted = set(options.families) or known
    chosen = [suite for suite in found if wanted & {suite.library, suite.family}]

    swap = _run(chosen, options.k, options.trace)
    for reason in swap.unread:
        print(reason, file=sys.stderr)
    if not swap.outcomes:
        parser.exit(1, "No test reached our code.\n")
    causes = _print_failures(swap.outcomes)
    share = _print_totals(swap.outcomes)
    counted = ", ".join(f"{count} {cause}" for cause, count in causes.most_common())
    print("\nFailures:", counted or "none")
    return int(bool(swap.unread or causes[UNEXPLAINED] or share < _TARGET))


def _run(chosen: list[Suite], keywords: str, trace: bool) -> Swap:
    """A session for each library, as each has its own fixtures under the same names."""
    swap = Swap(chosen)
    flags = ["-c", os.devnull, "-p", "no:cacheprovider", "--continue-on-collection-errors"]
    flags += ["-qq", "-rN", "--disable-warnings", f"--tb={'short' if trace else 'no'}"]
    with swap.installed():
        for library in dict.fromkeys(suite.library for suite in chosen):
            paths = [suite.path for suite in chosen if suite.library == library]
            root = next((p for p in paths[0].parents if p.name == library), paths[0].parent)
            places = [f"--rootdir={root}", f"--confcutdir={root}", *map(str, paths)]
            status = pytest.main([*flags, "-k", keywords, *places], [swap])
            if status not in (
                pytest.ExitCode.OK,
                pytest.ExitCode.TESTS_FAILED,
                5,
            ):  # 5: none chosen
                sys.exit(f"pytest stopped early in the tests of {library}")
    return swap


def _print_failures(outcomes: list[Outcome]) -> Counter[str]:
    """A line for each test and cause, with the first of its cases."""
    groups = defaultdict(list)
    for outcome in outcomes:
        if outcome.failure:
            groups[outcome.family, outcome.test.partition("[")[0], cause_of(outcome)].append(
                outcome
            )
    causes = Counter[str]()
    for (family, _, cause), (first, *others) in groups.items():
        more = f" and {len(others)} more" if others else ""
        print(f"\n{family} {first.test}{more}: {cause}\n    {first.failure:.300}", end="")
        causes[cause] += 1 + len(others)
    return causes


def _print_totals(outcomes: list[Outcome]) -> float:
    """Returns the share of all that pass."""
    print("\n\n| family | reach our code | pass | share |\n| --- | --- | --- | --- |")
    for family in (*dict.fromkeys(outcome.family for outcome in outcomes), "all"):
        passes = [not outcome.failure for outcome in outcomes if family in (outcome.family, "all")]
        share = sum(passes) / len(passes)
        print(f"| {family} | {len(passes)} | {sum(passes)} | {share:.0%} |")
    return share


if __name__ == "__main__":
    sys.exit(main())
