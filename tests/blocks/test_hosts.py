"""Dask on several hosts: `across_hosts.py` is run inside namespaces that end with it."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ISOLATED = [
    *("unshare", "--user", "--map-root-user", "--net", "--mount"),
    *("--pid", "--mount-proc", "--kill-child"),
]


def test_a_cluster_of_hosts_that_fail(tmp_path):
    for program in ("unshare", "nsenter", "ip"):
        if shutil.which(program) is None:
            pytest.skip(f"network namespaces need {program} on the PATH")
    wiring = "ip link add switch type bridge && ip link add port type veth peer name card"
    trial = subprocess.run([*ISOLATED, "sh", "-c", wiring], capture_output=True, text=True)
    if trial.returncode:
        pytest.skip(f"network namespaces are not allowed here: {trial.stderr.strip()}")
    tests = Path(__file__).with_name("across_hosts.py")
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", tests]
    done = subprocess.run(
        [*ISOLATED, *command, f"--basetemp={tmp_path}/inner"],
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout
