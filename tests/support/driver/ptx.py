"""A module of PTX as a file of C. Each kernel becomes a function of one thread."""

import re
from typing import NamedTuple

from tests.support.driver.instructions import bits, c_name, elements, raw, translate_instruction

_NOISE = re.compile(
    r"//[^\n]*|/\*.*?\*/|\.section\s[^{]*\{[^}]*\}"
    r"|^\s*\.(?:version|target|address_size|file|loc)\b[^\n]*",
    re.M | re.S,
)
_HEADING = re.compile(
    r"\s*(?:\.\w+\s+)*?\.(?P<kind>entry|func)\s*(?:\((?P<results>[^)]*)\))?\s*(?P<name>[\w$]+)"
    r"\s*(?:\((?P<parameters>[^)]*)\))?[^{;]*(?P<end>[{;])"
)
_STATEMENT = re.compile(r"\s*([{}]|[\w$]+:|[^;]*;)")
_VARIABLE = re.compile(
    r"\.(?P<kind>[usbf]\d+)\s+(?:\.\w+\s+|\d+\s+)*(?P<name>[\w$%]+)"
    r"\s*(?:\[(?P<count>\d*)\])?\s*(?:=\s*(?P<values>.*))?$",
    re.S,
)
_SYNCHRONISES = re.compile(r"\b(bar|barrier|shfl|vote)\.")
_ALIGNED = "__attribute__((aligned(16)))"
_PROLOGUE = "u64 carry = 0, bytes_read = 0, multiply_adds = 0;"
_EPILOGUE = "finish: place.bytes_read += bytes_read; place.multiply_adds += multiply_adds;"


class Variable(NamedTuple):
    name: str
    kind: str
    count: int  # 0 for shared memory that the launch sizes
    values: str | None

    @staticmethod
    def parse(declaration):
        found = _VARIABLE.search(declaration.strip())
        count = 1 if found["count"] is None else int(found["count"] or 0)
        return Variable(c_name(found["name"]), found["kind"], count, found["values"])

    @property
    def size(self):
        return self.count * bits(self.kind) // 8


def synchronises(ptx):
    """Whether threads wait for each other, so that each needs a fiber."""
    return bool(_SYNCHRONISES.search(ptx))


def translate_module(ptx):
    return "\n".join(['#include "kernel.h"', *_Module(_NOISE.sub("", ptx).rstrip()).lines()])


class _Module:
    def __init__(self, text):
        self.text = text
        self.depth = 0  # of braces
        self.shared_bytes = 0

    def lines(self):
        position = 0
        while position < len(self.text):
            found = None if self.depth else _HEADING.match(self.text, position)
            if found:
                yield from self._heading(found)
            else:
                found = _STATEMENT.match(self.text, position)
                yield self._statement(found[1].removesuffix(";").strip())
            position = found.end()

    def _heading(self, found):
        declared = f"{found['results'] or ''},{found['parameters'] or ''}".split(",")
        parameters = [Variable.parse(each) for each in declared if each.strip()]
        if found["kind"] == "func":
            pointers = ", ".join(f"char *{each.name}" for each in parameters)
            yield f"static void {c_name(found['name'])}({pointers}) {found['end']}"
        else:
            yield f"void {c_name(found['name'])}(void **parameters) {{"
            for i, each in enumerate(parameters):
                yield f"char {each.name}[{each.size}] {_ALIGNED};"
                yield f"__builtin_memcpy({each.name}, parameters[{i}], {each.size});"
        if found["end"] == "{":
            self.depth = 1
            yield _PROLOGUE

    def _statement(self, text):
        if text in ("{", "}"):
            self.depth += 1 if text == "{" else -1
            return text if self.depth else f"{_EPILOGUE} }}"
        if not text or text.startswith(".pragma"):
            return ""
        if text.endswith(":"):
            return f"{c_name(text[:-1])}:;"
        if text.startswith(".reg"):
            return _registers(re.sub(r"^\.reg\s*\.\w+", "", text))
        return self._variable(text) if text[0] == "." else translate_instruction(text)

    def _variable(self, text):
        variable = Variable.parse(text)
        if ".shared" in text:
            offset = self.shared_bytes if variable.size else "STATIC_SHARED_BYTES"
            self.shared_bytes += -(-variable.size // 16) * 16
            return f"#undef {variable.name}\n#define {variable.name} (place.shared + {offset})"
        if re.search(r"\.(local|param)\b", text):
            return f"char {variable.name}[{variable.size}] {_ALIGNED};"
        constant = variable.values and "generic(" not in variable.values  # and not a pointer
        values = ", ".join(map(raw, elements(variable.values))) if constant else "0"
        array = f"{variable.name}[{max(variable.count, 1)}]"
        return f"static uint{bits(variable.kind)}_t {array} {_ALIGNED} = {{{values}}};"


def _registers(declared):
    """`%r<3>` declares %r0, %r1 and %r2."""
    names = []
    for each in declared.split(","):
        stem, _, count = each.strip().removesuffix(">").partition("<")
        names += [f"{stem}{i}" for i in range(int(count))] if count else [stem]
    return f"u64 {', '.join(map(c_name, names))};"
