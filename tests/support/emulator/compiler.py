"""The process that compiles kernels for the emulator.

Numba compiles a device helper once for each process. In the process of the tests, a helper would
thus either lack the emulator's checks or carry them into code that is meant for a GPU.

Each line of input is a JSON request. Each line of output is JSON too: null, or a traceback.
"""

import json
import sys
import tempfile
import traceback
from contextlib import redirect_stdout
from pathlib import Path

from tests.support.emulator.build import link, runtime_library
from tests.support.emulator.retarget import host_object
from tests.support.fake_device import fake_device
from tests.support.signatures import Signature

CAPABILITY = (7, 5)


def compile_kernel(signature: Signature, library: Path) -> None:
    # The kernel's module comes first: through the launcher, it prepares numba-cuda for NumPy 2.5.
    function = signature.kernel.function(signature.variant)

    from numba.cuda import types
    from numba.cuda.compiler import compile_cuda

    from tests.support.emulator.instrument import instrumented

    with instrumented(), fake_device(CAPABILITY):
        result = compile_cuda(function, types.void, signature.numba_types(), cc=CAPABILITY)
    name = result.fndesc.llvm_func_name
    parameter_types = [str(parameter.type) for parameter in result.library.get_function(name).args]
    with tempfile.TemporaryDirectory() as folder:
        object_file = Path(folder, "kernel.o")
        object_file.write_bytes(host_object(result.library.llvm_strs, name, parameter_types))
        link(library, object_file, runtime_library())


def serve(request: dict) -> str | None:
    try:
        with redirect_stdout(sys.stderr):
            compile_kernel(Signature(**request["signature"]), Path(request["library"]))
    except Exception:
        return traceback.format_exc()
    return None


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(serve(json.loads(line))), flush=True)
