"""Everything that needs a GPU, in one command: `python -m bench.gpu_check`, from a checkout.

Each step is a process with a time limit. A failure does not stop the later steps, and the report
is written after each, so that a short loan of a GPU yields as much as it can.
"""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from tests.support.cache import CHECKOUT, isolate_numba_cache

SECONDS = 1880  # of which compiling every kernel takes some minutes
OUTPUT_CHARACTERS = 6000
REHEARSAL = "A rehearsal on the stand-in driver. No GPU was used, and no figure here describes one."


class StepFailed(Exception):
    """The message says how."""


@dataclass(frozen=True)
class Step:
    """A command and its share of the time. `results` reads what it wrote, and may fail it."""

    name: str
    command: list[str]
    share: float
    results: Callable[[], Any] | None = None
    quiet: bool = False  # report its output only if it fails


def plan(folder: Path, emulate: bool) -> list[Step]:
    """The steps, which leave their files in `folder`. The first two pay for most compilation."""
    python = [sys.executable, "-m", *(["tests.support.driver"] if emulate else [])]
    workers = ["-n", str(min(8, os.cpu_count() or 1))] if find_spec("xdist") and not emulate else []
    # The test suite runs every test on the stand-in driver already, which takes minutes.
    files = ["tests/test_distances.py"] if emulate else files_with_gpu_tests()

    def tests(name: str, share: float, *options: str) -> Step:
        junit = folder / f"{name}.xml"
        command = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", f"--junitxml={junit}"]
        command += ["--continue-on-collection-errors", *workers, *options, *files]
        return Step(name, command, share, partial(count_tests, junit))

    def sanitizer(tool: str) -> Step:
        # Libraries probe the driver with calls that fail by design.
        options = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
        wrapper = [] if emulate else [find_sanitizer(), *options]
        return Step(tool, [*wrapper, *python, "tests.support.public_calls"], share=3)

    figures = folder / "benchmarks.json"
    bench = [*python, "bench", "--device", "cuda", "--json", str(figures)]
    return [
        Step("smoke", [*python, "bench.gpu_check", "--smoke"], share=8),
        tests("tests", 14),
        tests("tests-on-side-stream", 4, "--side-stream"),
        *(sanitizer(tool) for tool in ("memcheck", "racecheck", "initcheck")),
        Step(
            "benchmarks",
            [*bench, "--quick"] if emulate else bench,
            share=12,
            results=partial(read_figures, figures, keep=not emulate),
            quiet=emulate,
        ),
    ]


def files_with_gpu_tests() -> list[str]:
    """Only these are collected, since the others may import what a GPU machine lacks."""
    files = sorted(CHECKOUT.glob("tests/**/test_*.py"))
    uses_gpu = re.compile(r"\bbackend\b|\bmark\.gpu\b|def test\w+\((.*, )?cuda\b")
    return [str(file) for file in files if uses_gpu.search(file.read_text("utf-8"))]


def find_sanitizer() -> str:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    name = "compute-sanitizer"
    return shutil.which(name) or shutil.which(name, path=toolkit) or name


def count_tests(junit: Path) -> dict[str, int]:
    suite = next(ElementTree.parse(junit).iter("testsuite"))
    counts = {key: int(suite.attrib[key]) for key in ("tests", "failures", "errors", "skipped")}
    if counts["tests"] == counts["skipped"]:
        raise StepFailed(f"no test ran ({counts['skipped']} skipped)")
    return counts


def read_figures(file: Path, keep: bool) -> Any:
    figures = json.loads(file.read_text("utf-8"))
    return figures if keep else "left out, because they time the stand-in driver"


def run_steps(steps: Sequence[Step], seconds: float, file: Path, emulate: bool = False) -> bool:
    """Run every step and tell whether all passed. Time that one leaves over goes to the next."""
    records: list[dict[str, Any]] = []
    report = {"rehearsal": REHEARSAL if emulate else False, "passed": False, "steps": records}
    seconds_per_share = seconds / sum(step.share for step in steps)
    deadline = time.monotonic()
    for step in steps:
        deadline += step.share * seconds_per_share
        record = run_step(step, deadline - time.monotonic())
        records.append(record)
        report["passed"] = len(records) == len(steps) and all(each["passed"] for each in records)
        file.write_text(json.dumps(report, indent=2) + "\n", "utf-8")
        verdict = "passed" if record["passed"] else "FAILED: " + "; ".join(record["problems"])
        print(f"{step.name:22}{record['seconds']:6.1f} s  {verdict}", flush=True)
    return bool(report["passed"])


def run_step(step: Step, seconds: float) -> dict[str, Any]:
    start = time.monotonic()
    problems = []
    results = None
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
        try:
            run_command(step.command, seconds, log.fileno())
        except (StepFailed, OSError) as error:
            problems.append(str(error))
        log.seek(0)
        output = log.read()[-OUTPUT_CHARACTERS:]
    try:
        results = step.results() if step.results else None
    except StepFailed as error:
        problems.append(str(error))
    except (OSError, ValueError, ElementTree.ParseError):
        problems.append("it left no readable results")
    return {
        "name": step.name,
        "passed": not problems,
        "problems": problems,
        "seconds": round(time.monotonic() - start, 1),
        "command": step.command,
        "results": results,
        "output": "" if step.quiet and not problems else output,
    }


def run_command(command: list[str], seconds: float, log: int) -> None:
    """Run a command in its own process group, of which nothing outlives this call."""
    process = subprocess.Popen(
        command,
        cwd=CHECKOUT,
        env={**os.environ, "PYTHONUNBUFFERED": "1"},
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        start_new_session=True,
    )
    try:
        status = process.wait(seconds)
    except subprocess.TimeoutExpired:
        # An interrupt lets pytest report on the tests that it has run so far.
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGINT)
            process.wait(3)
        raise StepFailed(f"stopped at its limit of {seconds:.0f} s") from None
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        # A process that is stuck in the driver may not die at once.
        with suppress(subprocess.TimeoutExpired):
            process.wait(1)
    if status:
        raise StepFailed(f"exit status {status}")


def smoke_test() -> bool:
    """Name the GPU, and compare its results with the CPU's."""
    from gpuclust.diagnostics import compare_with_cpu
    from gpuclust.ops import gpu

    try:
        print(gpu.open_gpu().describe())
    except gpu.GpuUnavailableError as error:
        print(error)
        return False
    comparisons = compare_with_cpu("cuda")
    for comparison in comparisons:
        print(f"{comparison.name}: error {comparison.error}, {'ok' if comparison.ok else 'WRONG'}")
    return bool(comparisons) and all(comparison.ok for comparison in comparisons)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu_check", description=__doc__)
    parser.add_argument("--report", type=Path, default=Path("gpu-report.json"), metavar="FILE")
    parser.add_argument("--seconds", type=float, default=SECONDS, help="time for all steps")
    parser.add_argument("--emulate", action="store_true", help="rehearse on the stand-in driver")
    parser.add_argument("--smoke", action="store_true", help="run the smoke test alone")
    parser.add_argument("--only", nargs="+", metavar="STEP", help="such as tests or benchmarks")
    options = parser.parse_args(arguments)
    isolate_numba_cache()  # the cache of the tests, so that all steps share compiled kernels
    if options.smoke:
        return 0 if smoke_test() else 1
    if options.emulate:
        print(REHEARSAL)
    with tempfile.TemporaryDirectory() as folder:
        steps = plan(Path(folder), options.emulate)
        names = [step.name for step in steps]
        if unknown := set(options.only or ()) - set(names):
            parser.error(f"no step {unknown.pop()!r}; choose from {', '.join(names)}")
        steps = [step for step in steps if step.name in (options.only or names)]
        passed = run_steps(steps, options.seconds, options.report, options.emulate)
    print(f"The report is in {options.report}.")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
