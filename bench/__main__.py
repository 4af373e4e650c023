"""Run the benchmarks and print them as one Markdown table. Exits with 1 if any result disagrees."""

import argparse
import json
import os
import platform
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

_COLUMNS = ("work", "seconds", "peer", "ratio", "MB", "ceiling", "agrees")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("suites", nargs="*", help="such as hierarchy (default all)")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=2, help="for every library (default 2)")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to try the benchmarks")
    parser.add_argument("--json", type=Path, help="also write the rows to this file, as they come")
    options = parser.parse_args()
    folder = Path(__file__).parent / options.device
    known = sorted(path.stem for path in folder.glob("[!_]*.py"))
    if unknown := set(options.suites) - set(known):
        parser.error(f"no suite {unknown.pop()!r}; choose from {', '.join(known)}")
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[name] = str(options.threads)

    report: dict[str, Any] = {"machine": _machine(options.device), "rows": []}
    print(json.dumps(report["machine"]), flush=True)
    print(f"\n| {' | '.join(_COLUMNS)} | notes |\n{'| --- ' * (len(_COLUMNS) + 1)}|")
    suites = (import_module(f"bench.{options.device}.{name}") for name in options.suites or known)
    for row in (row for suite in suites for row in suite.rows(options.quick)):
        report["rows"].append(row)
        print(_line(row), flush=True)
        if options.json:
            options.json.write_text(json.dumps(report, indent=2))
    return 0 if all(row.get("agrees", True) for row in report["rows"]) else 1


def _machine(device: str) -> Any:
    from threadpoolctl import threadpool_info

    from gpuclust import diagnostics
    from gpuclust.ops.host import thread_count

    return {
        "platform": platform.platform(),
        "threads": thread_count(),
        "blas": [pool.get("architecture") for pool in threadpool_info()],
        "gpus": diagnostics.gpus() if device == "cuda" else [],
        **diagnostics.versions(),
    }


def _line(row: dict[str, Any]) -> str:
    notes = "; ".join(f"{name} {_shown(x)}" for name, x in row.items() if name not in _COLUMNS)
    return f"| {' | '.join(_shown(row.get(name, '')) for name in _COLUMNS)} | {notes} |"


def _shown(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


if __name__ == "__main__":
    sys.exit(main())
