"""`python -m bench.gpu_check` reports every step, whatever happens to the ones before."""

import json
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import psutil
import pytest

from bench import gpu_check
from bench.gpu_check import Step, count_tests, plan, read_figures, run_step, run_steps
from tests.support.cache import CHECKOUT

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")

HANG_WITH_A_CHILD = """
import signal, subprocess, sys, time
signal.signal(signal.SIGINT, signal.SIG_IGN)
print(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"]).pid)
time.sleep(60)
"""


def python_step(name, code, share=1):
    return Step(name, [sys.executable, "-c", code], share)


def ends_soon(pid):
    deadline = time.monotonic() + 10
    while time.monotonic() < deadline:
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.05)
    return False


def test_it_carries_on_past_a_hanging_a_failing_and_a_missing_step(tmp_path):
    file = tmp_path / "report.json"
    steps = [
        python_step("hangs", HANG_WITH_A_CHILD, share=2),
        python_step("fails", "raise SystemExit('wrong result')", share=10),
        Step("missing", [str(tmp_path / "compute-sanitizer")], share=1),
        python_step("reads the report", f"print(open({str(file)!r}).read())", share=10),
    ]
    assert not run_steps(steps, 23, file)

    report = json.loads(file.read_text())
    hangs, fails, missing, last = report["steps"]
    assert (report["passed"], report["rehearsal"]) == (False, False)
    assert hangs["problems"] == ["stopped at its limit of 2 s"]
    assert ends_soon(int(hangs["output"]))
    assert (fails["problems"], fails["output"]) == (["exit status 1"], "wrong result\n")
    assert "No such file" in missing["problems"][0]
    assert last["passed"]
    assert len(json.loads(last["output"])["steps"]) == 3


@pytest.mark.parametrize(("code", "status"), [("pass", 0), ("raise SystemExit(3)", 1)])
def test_the_exit_status_and_a_rehearsal_are_reported(tmp_path, code, status):
    file = tmp_path / "report.json"
    with mock.patch.object(gpu_check, "plan", return_value=[python_step("only", code)]):
        assert gpu_check.main(["--emulate", "--report", str(file)]) == status
    report = json.loads(file.read_text())
    assert report["passed"] == (status == 0)
    assert "No GPU was used" in report["rehearsal"]


@pytest.mark.parametrize(
    ("body", "problems"), [("pass", []), ("pytest.skip()", ["no test ran (1 skipped)"])]
)
def test_a_step_fails_if_all_its_tests_skip(tmp_path, body, problems):
    test, junit = tmp_path / "test_one.py", tmp_path / "junit.xml"
    test.write_text(f"import pytest\ndef test_one():\n    {body}\n")
    command = [sys.executable, "-m", "pytest", f"--rootdir={tmp_path}", f"--junitxml={junit}"]
    step = Step("tests", [*command, str(test)], 1, partial(count_tests, junit))
    assert run_step(step, 60)["problems"] == problems


def test_a_step_fails_if_it_leaves_no_results(tmp_path):
    results = partial(read_figures, tmp_path / "absent.json", keep=True)
    step = Step("benchmarks", [sys.executable, "-c", "pass"], 1, results)
    assert run_step(step, 60)["problems"] == ["it left no readable results"]


def test_a_rehearsal_has_the_same_steps_but_no_figures(tmp_path):
    real, rehearsed = plan(tmp_path, emulate=False), plan(tmp_path, emulate=True)
    assert [step.name for step in real] == [step.name for step in rehearsed]
    assert all({"tests.support.driver", "pytest"} & set(step.command) for step in rehearsed)
    assert not any("tests.support.driver" in step.command for step in real)

    (tmp_path / "benchmarks.json").write_text('{"seconds": 1.5}')
    assert real[-1].results() == {"seconds": 1.5}
    printing = replace(rehearsed[-1], command=[sys.executable, "-c", "print('1.5 s')"])
    record = run_step(printing, 60)
    assert "left out" in record["results"]
    assert (record["passed"], record["output"]) == (True, "")


def test_steps_can_be_picked(tmp_path, capsys):
    file = tmp_path / "report.json"
    steps = [python_step("fails", "raise SystemExit(1)"), python_step("passes", "pass")]
    with mock.patch.object(gpu_check, "plan", return_value=steps):
        assert gpu_check.main(["--only", "passes", "--report", str(file)]) == 0
        with pytest.raises(SystemExit):
            gpu_check.main(["--only", "other"])
    assert "no step 'other'; choose from fails, passes" in capsys.readouterr().err


FAKE_CHECK = """
import json, sys
rows = [{"work": "ward", "seconds": 1.5, "agrees": True}]
steps = [
    {"name": "tests", "passed": False, "problems": ["exit status 1"], "output": "1 failed"},
    {"name": "benchmarks", "passed": True, "results": {"machine": {}, "rows": rows}},
]
with open(sys.argv[2].removeprefix("--report="), "w") as file:
    json.dump({"passed": False, "steps": steps}, file)
"""


def test_the_notebook_clones_installs_checks_and_shows_the_report(tmp_path, monkeypatch, capsys):
    """With a repository whose check is instant, a pip that only records, and a made-up card."""
    origin = tmp_path / "origin"
    for name, text in {
        "bench/__init__.py": "",
        "bench/gpu_check.py": FAKE_CHECK,
        "pip.py": "import sys; open('installed', 'w').write(sys.argv[-1])",
        "nvidia-smi": "#!/bin/sh\necho 'CUDA Version: 12.4'",
    }.items():
        (origin / name).parent.mkdir(parents=True, exist_ok=True)
        (origin / name).write_text(text)
        (origin / name).chmod(0o755)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "A check"]):
        subprocess.run(["git", *command], cwd=origin, check=True, capture_output=True)
    monkeypatch.setenv("PATH", str(origin), prepend=":")
    monkeypatch.setattr("importlib.util.find_spec", lambda name, package=None: None)
    monkeypatch.chdir(tmp_path)

    cells = json.loads((CHECKOUT / "examples" / "gpu_check.ipynb").read_text())["cells"]
    code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    with pytest.raises(RuntimeError, match="Set SOURCE"):
        exec(code, {})
    exec(code.replace('SOURCE = ""', f"SOURCE = {origin.as_uri()!r}"), {})
    assert (tmp_path / "gpuclust-checkout" / "installed").read_text() == ".[test,cuda12]"
    shown = capsys.readouterr().out
    assert all(part in shown for part in ("tests: exit status 1", "ward", "Some steps failed"))


def test_every_kind_of_gpu_test_is_collected():
    names = {Path(file).name for file in gpu_check.files_with_gpu_tests()}
    assert {"test_distances.py", "test_estimators.py", "test_commands.py"} <= names
    assert "test_delimited.py" not in names


@pytest.mark.parametrize(("verdicts", "status"), [([True], 0), ([True, False], 1), ([], 1)])
def test_the_smoke_test_needs_results_and_all_of_them_right(cuda, verdicts, status):
    comparisons = [SimpleNamespace(name="ward", error=0.0, ok=ok) for ok in verdicts]
    with mock.patch("gpuclust.diagnostics.compare_with_cpu", return_value=comparisons):
        assert gpu_check.main(["--smoke"]) == status
