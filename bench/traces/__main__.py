"""Count what fits ask of a GPU, on the stand-in driver. Exits with 1 if any is over its limit."""

import argparse
import sys
from importlib import import_module
from pathlib import Path


def main() -> int:
    known = sorted(path.stem for path in Path(__file__).parent.glob("[!_]*.py"))
    parser = argparse.ArgumentParser(prog="python -m bench.traces", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(known)} (default all)")
    suites = parser.parse_args().suites or known
    if unknown := set(suites) - set(known):
        parser.error(f"no suite {unknown.pop()!r}; choose from {', '.join(known)}")
    requirements = import_module("tests.support.requirements")
    if requirements.has_gpu():
        parser.error("the stand-in driver cannot run beside NVIDIA's; use bench.gpu_check")
    if reason := requirements.missing_driver() or requirements.missing_toolchain():
        parser.error(reason)

    import_module("tests.support.cache").isolate_numba_cache()  # shares the tests' compiled kernels
    print("| what | count | limit | met |\n| --- | --- | --- | --- |")
    missed = False
    with import_module("tests.support.backends").plugged_in() as driver:
        for suite in suites:
            for what, count, limit in import_module(f"bench.traces.{suite}").figures(driver):
                met = count <= limit
                missed |= not met
                print(f"| {what} | {count:.3g} | {limit} | {'yes' if met else 'NO'} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
