"""Every signature compiles to clean machine code, and each planted flaw is reported."""

from dataclasses import replace

import pytest

from tests.support.machine_code import compile_signature, describe, find_problems, main
from tests.support.requirements import missing_toolchain
from tests.support.signatures import Signature, find_signatures

pytestmark = pytest.mark.toolchain

# Without the toolchain there is nothing to list, and one test stands for all to skip or fail.
SIGNATURES = [None] if missing_toolchain() else find_signatures()


def planted_signature(fault, real="float32"):
    from tests.proof import planted_kernels

    return Signature.of(planted_kernels.scale, getattr(planted_kernels, fault), real)


def problems_of(signature):
    return find_problems(signature, compile_signature(signature))


@pytest.mark.parametrize("signature", SIGNATURES, ids=str)
def test_kernel_compiles_cleanly(signature):
    assert problems_of(signature) == []


def test_kernels_are_found():
    assert {signature.real for signature in SIGNATURES} == {"float32", "float64"}


@pytest.mark.parametrize("real", ["float32", "float64"])
def test_a_sound_kernel_passes(real):
    assert problems_of(planted_signature("SOUND", real)) == []


@pytest.mark.parametrize(
    ("fault", "message"), [("FLOAT64_LEAK", "float64 instructions"), ("ON_THE_STACK", "of stack")]
)
def test_a_flaw_is_reported_for_each_target(fault, message):
    problems = problems_of(planted_signature(fault))
    assert [problem[:3] for problem in problems if message in problem] == ["7.5", "8.0", "9.0"]


def test_too_much_shared_memory_does_not_link():
    with pytest.raises(Exception, match="too much shared data"):
        compile_signature(planted_signature("TOO_MUCH_SHARED"))


def test_resources_are_read_and_held_to_their_limits():
    signature = replace(planted_signature("SOUND"), name="merge_closest")
    code = compile_signature(planted_signature("SOUND"))["7.5"]
    assert code.shared_bytes == 256 * 4
    assert f"{code.registers} registers, 1024 B shared" in describe("7.5", code)

    at_limits = replace(code, registers=128, shared_bytes=49152)
    beyond = replace(code, registers=129, shared_bytes=49153)
    assert find_problems(signature, {"7.5": at_limits}) == []
    assert find_problems(signature, {"7.5": beyond}) == [
        "7.5: 49153 bytes of shared memory",
        "7.5: 129 registers for each of 512 threads",
    ]


def test_the_command_describes_the_chosen_signature(capsys):
    main([str(SIGNATURES[0])])
    output = capsys.readouterr().out
    assert output.startswith(f"{SIGNATURES[0]}\n  7.5: ")
    assert "inner loop of" in output
