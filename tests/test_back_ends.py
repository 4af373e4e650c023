"""Only ops/ knows the back ends, and each of them has the same files and primitives."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "gpuclust"
OPS = PACKAGE / "ops"
MOST_FILES = 40
FAST = {"cpu": "Cpu", "cuda": "Cuda"}  # folders, and the prefixes of their classes
HARDWARE = ("gpuclust.ops.cpu.", "gpuclust.ops.cuda.", "cupy.", "numba.cuda.")
PROBES = ("isinstance", "issubclass", "type", "hasattr", "getattr", "is_cupy_namespace")
IDENTITY = ("name", "device", "device_argument", "xp")
PRIVATE = ("gpu", "__class__", "_package", "_prefix", "_own")


def is_ops(node):
    """The code calls a back end `ops` throughout, as a variable or as a field."""
    return ast.unparse(node).rpartition(".")[2] == "ops"


def is_field(node, names):
    return isinstance(node, ast.Attribute) and node.attr in names and is_ops(node.value)


def asks(node):
    match node:
        case ast.Import(names):
            return any(f"{alias.name}.".startswith(HARDWARE) for alias in names)
        case ast.ImportFrom(module, names):
            return any(f"{module}.{alias.name}.".startswith(HARDWARE) for alias in names)
        case ast.Call(function, [first, *_]) if ast.unparse(function).endswith(PROBES):
            if is_ops(first) or is_field(first, IDENTITY):
                return True
    match node:
        case ast.Compare(left, _, others):
            return any(is_field(side, IDENTITY) for side in (left, *others))
        case ast.Subscript(value, index):
            return is_field(value, IDENTITY) or is_field(index, IDENTITY)
        case ast.Match(subject):
            return is_field(subject, IDENTITY)
        case ast.Attribute(value, field):
            looks_inside = is_field(value, IDENTITY) and (value.attr != "xp" or field == "__name__")
            return looks_inside or is_field(node, PRIVATE) or field == "is_gpu"
    return False


def questions(source):
    return [ast.unparse(node) for node in ast.walk(ast.parse(source)) if asks(node)]


def bases_in(path):
    classes = (node for node in ast.parse(path.read_bytes()).body if isinstance(node, ast.ClassDef))
    return {node.name: [ast.unparse(base) for base in node.bases] for node in classes}


def layout_faults(ops):
    files = {path.name for path in ops.glob("*/*.py")}
    for folder in ("portable", *FAST):
        yield from (f"no {folder}/{name}" for name in files if not (ops / folder / name).exists())
    if len(list(ops.rglob("*.py"))) > MOST_FILES:
        yield "too many files"


def test_no_algorithm_asks_which_back_end_it_has():
    sources = [
        path for path in PACKAGE.rglob("*.py") if not {OPS, PACKAGE / "kernels"} & {*path.parents}
    ]
    assert len(sources) > 100
    found = {str(path): questions(path.read_bytes()) for path in sources}
    assert {path: asked for path, asked in found.items() if asked} == {}


@pytest.mark.parametrize(
    "source",
    [
        "from gpuclust.ops.cpu import CpuOps",
        "from gpuclust.ops import cuda",
        "import gpuclust.ops.cuda.partition",
        "import cupy",
        "isinstance(self.ops, kind)",
        "type(ops) is kind",
        "hasattr(ops, 'gpu')",
        "compat.is_cupy_namespace(ops.xp)",
        "ops.name == 'cpu'",
        "'cuda' in data.ops.name",
        "ops.name.startswith('cuda')",
        "sizes[ops.name]",
        "ops.xp is np",
        "ops.xp.__name__",
        "ops.gpu.launch()",
        "ops.is_gpu",
    ],
)
def test_each_way_to_ask_is_seen(source):
    assert questions(source)


def test_reporting_the_device_is_no_question():
    assert not questions("self.device_ = ops.name; a.dtype == ops.xp.float32; f(ops.device)")


def test_the_back_ends_have_the_same_few_files():
    assert list(layout_faults(OPS)) == []


def test_a_missing_file_and_too_many_are_seen(tmp_path):
    for name in ("portable/a", "cpu/a", "cpu/b", *range(MOST_FILES - 2)):
        (tmp_path / str(name)).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.py").touch()
    expected = {"no cuda/a.py", "no cuda/b.py", "no portable/b.py", "too many files"}
    assert set(layout_faults(tmp_path)) == expected


@pytest.mark.parametrize("folder", FAST)
def test_each_primitive_that_is_handed_out_extends_its_contract(folder):
    """`Ops._own` finds classes by name, which mypy cannot follow."""
    handed_out = [
        [argument.value for argument in node.args]
        for node in ast.walk(ast.parse((OPS / "portable/__init__.py").read_bytes()))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "self._own"
    ]
    assert len(handed_out) >= 8
    for file, contract in handed_out:
        assert contract in bases_in(OPS / "portable" / f"{file}.py")
        assert bases_in(OPS / folder / f"{file}.py")[FAST[folder] + contract] == [contract]


def test_k_means_on_the_cpu_loads_only_its_own_primitives():
    code = (
        "import sys, gpuclust; gpuclust.KMeans(2).fit([[0.0], [1.0], [5.0]]); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert [name for name in loaded if name.startswith("gpuclust.ops.cpu.")] == [
        "gpuclust.ops.cpu.partition"
    ]
    unwanted = ("cupy", "gpuclust.ops.cuda", "gpuclust.kernels.cuda.")
    assert [name for name in loaded if name.startswith(unwanted)] == []
