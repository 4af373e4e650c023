"""Read a compiled kernel with NVIDIA's cuobjdump and nvdisasm."""

import re
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path

LABEL = re.compile(r"(\.L\w+):")
INSTRUCTION = re.compile(r"\s+/\*[0-9a-f]+\*/\s+(?:@\S+\s+)?(?P<opcode>[A-Z][\w.]*)(?P<rest>.*);")
FLOAT64 = re.compile(r"D(ADD|MUL|FMA|SETP|MNMX)|.*\.F64|MUFU.*64H")
ARITHMETIC = re.compile(r"[FD](ADD|MUL|FMA|SETP|MNMX)")


@dataclass(frozen=True)
class MachineCode:
    """One kernel for one compute capability. Sizes are per thread, except `shared_bytes`."""

    registers: int
    stack_bytes: int
    shared_bytes: int
    cubin: bytes

    @cached_property
    def _listing(self) -> tuple[list[str], list[range]]:
        """Disassembling takes as long as assembling, so it waits until someone asks."""
        return _parse_listing(_run_tool("nvdisasm", self.cubin, "--print-code", "--no-dataflow"))

    @property
    def opcodes(self) -> list[str]:
        return self._listing[0]

    @property
    def loops(self) -> list[range]:
        """Positions in `opcodes`."""
        return self._listing[1]

    def float64_opcodes(self) -> list[str]:
        return [opcode for opcode in self.opcodes if FLOAT64.match(opcode)]

    def inner_loop(self) -> list[str]:
        """Of the loops with no loop inside, the one with the most and the densest arithmetic."""
        innermost = [
            self.opcodes[loop.start : loop.stop]
            for loop in self.loops
            if len(loop) > 1 and not any(_is_inside(other, loop) for other in self.loops)
        ]
        return max(innermost, key=lambda loop: count_arithmetic(loop) ** 2 / len(loop), default=[])


def count_arithmetic(opcodes: list[str]) -> int:
    return sum(1 for opcode in opcodes if ARITHMETIC.match(opcode))


def read_cubin(cubin: bytes) -> MachineCode:
    usage = _run_tool("cuobjdump", cubin, "--dump-resource-usage")
    registers, stack, shared = (_largest(field, usage) for field in ("REG", "STACK", "SHARED"))
    return MachineCode(registers, stack, shared, cubin)


def _run_tool(name: str, cubin: bytes, *options: str) -> str:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(cubin)
        command = [_find_tool(name), *options, file.name]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@cache
def _find_tool(name: str) -> Path:
    files = metadata.files(f"nvidia-cuda-{name}")
    return next(file.locate() for file in files if file.name == name)


def _largest(field: str, usage: str) -> int:
    return max(int(value) for value in re.findall(rf"\b{field}:(\d+)", usage))


def _parse_listing(listing: str) -> tuple[list[str], list[range]]:
    """The opcodes, and a loop for each backward branch."""
    opcodes, loops, labels = [], [], {}
    for line in listing.splitlines():
        if label := LABEL.match(line):
            labels[label[1]] = len(opcodes)
        elif instruction := INSTRUCTION.match(line):
            opcodes.append(instruction["opcode"])
            target = re.search(r"\.L\w+", instruction["rest"])
            if instruction["opcode"].startswith("BRA") and target and target[0] in labels:
                loops.append(range(labels[target[0]], len(opcodes)))
    if not opcodes:
        raise ValueError("no instruction was recognised in the output of nvdisasm")
    return opcodes, loops


def _is_inside(inner: range, outer: range) -> bool:
    return inner != outer and outer.start <= inner.start and inner.stop <= outer.stop
