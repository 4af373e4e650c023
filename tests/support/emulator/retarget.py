"""Turn a kernel's NVVM IR into object code for this machine.

The object exports `emu_entry(words)`, which runs one thread on arguments packed into 64-bit
words, and `emu_watch_shared()`, which declares the kernel's shared arrays to memory.c.
"""

import re

import llvmlite.binding as llvm

# Every other function of libdevice has the same name in the C library, less the prefix.
C_NAMES = {
    "isfinited": "finite",
    "isinfd": "isinf",
    "isnand": "isnan",
    "powi": "__powidf2",
    "powif": "__powisf2",
}

SHARED_ARRAY = re.compile(r'(@"[^"]+") = addrspace\(3\) global \[(\d+) x (\w+)\] undef')
ITEM_SIZES = {"i8": 1, "i16": 2, "i32": 4, "i64": 8, "float": 4, "double": 8}

# C cannot return NVVM's pair of a value and a flag.
SHUFFLE = """
declare i32 @emu_shuffle(i32, i32, i32, i32)
define {i32, i1} @emu_shfl_sync_i32(i32 %mask, i32 %mode, i32 %value, i32 %operand, i32 %clamp) {
  %received = call i32 @emu_shuffle(i32 %mask, i32 %mode, i32 %value, i32 %operand)
  %pair = insertvalue {i32, i1} {i32 0, i1 true}, i32 %received, 0
  ret {i32, i1} %pair
}
"""


def host_object(sources: list[str], kernel_name: str, parameter_types: list[str]) -> bytes:
    """Compile the IR modules of a kernel and its helpers."""
    sources = list(dict.fromkeys(sources))  # a helper is listed once for each of its callers
    module = llvm.parse_assembly(_host_source(sources[0]))
    for source in sources[1:]:
        module.link_in(llvm.parse_assembly(_host_source(source)))
    for source in (SHUFFLE, _entry(kernel_name, parameter_types), _watch_shared(sources)):
        module.link_in(llvm.parse_assembly(source))
    module.verify()
    return _emit(module)


def _host_source(source: str) -> str:
    if " asm " in source:
        raise NotImplementedError("the emulator runs neither inline PTX nor dynamic shared memory")
    source = re.sub(r"(?m)^(target |!nvvm).*$", "", source)
    source = re.sub(r'@"llvm\.nvvm\.([^"]+)"', _runtime_name, source)
    source = re.sub(r'@"__nv_(\w+)"', _c_name, source)
    return SHARED_ARRAY.sub(r"\1 = addrspace(3) global [\2 x \3] zeroinitializer", source)


def _runtime_name(intrinsic: re.Match) -> str:
    return "@emu_" + intrinsic[1].replace(".", "_")


def _c_name(function: re.Match) -> str:
    return "@" + C_NAMES.get(function[1], function[1])


def _entry(kernel_name: str, parameter_types: list[str]) -> str:
    lines = [
        f'declare i32 @"{kernel_name}"({", ".join(parameter_types)})',
        "define i32 @emu_entry(ptr %words) {",
    ]
    arguments = []
    for position, kind in enumerate(parameter_types):
        lines.append(f"%word{position} = getelementptr i64, ptr %words, i64 {position}")
        lines.append(f"%argument{position} = load {kind}, ptr %word{position}")
        arguments.append(f"{kind} %argument{position}")
    lines.append(f'%status = call i32 @"{kernel_name}"({", ".join(arguments)})')
    return "\n".join([*lines, "ret i32 %status", "}"])


def _watch_shared(sources: list[str]) -> str:
    declarations = ["declare void @emu_watch(ptr, i64, i64, i32)"]
    calls = []
    for name, length, item in SHARED_ARRAY.findall("\n".join(sources)):
        declarations.append(f"{name} = external addrspace(3) global [{length} x {item}]")
        start = f"ptr addrspacecast (ptr addrspace(3) {name} to ptr)"
        calls.append(f"call void @emu_watch({start}, i64 {length}, i64 {ITEM_SIZES[item]}, i32 1)")
    return "\n".join([*declarations, "define void @emu_watch_shared() {", *calls, "ret void", "}"])


def _emit(module: llvm.ModuleRef) -> bytes:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_default_triple()
    machine = target.create_target_machine(opt=1, reloc="pic", codemodel="small")
    module.triple = machine.triple
    module.data_layout = str(machine.target_data)
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
    passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)
