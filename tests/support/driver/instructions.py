"""One PTX instruction as a C statement, in the terms of kernel.h."""

import re
from dataclasses import dataclass

_TYPE = re.compile(r"[usbf](8|16|32|64)|pred")
_SPECIAL = {
    "%laneid": "place.laneid",
    "%warpid": "place.warpid",
    "%lanemask_lt": "(1u << place.laneid) - 1",
    "%lanemask_le": "(2u << place.laneid) - 1",
    "%lanemask_gt": "~((2u << place.laneid) - 1)",
    "%lanemask_ge": "~((1u << place.laneid) - 1)",
    "WARP_SZ": "32",
}
_ORDERS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_ORDERS |= {"lo": "<", "ls": "<=", "hi": ">", "hs": ">="}
_LOGIC = {"and": "&", "or": "|", "xor": "^"}
_TO_INTEGER = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}

_translators = {}


def bits(kind):
    return 1 if kind == "pred" else int(kind[1:])


def c_type(kind):
    named = {"f16": "float", "f32": "float", "f64": "double", "pred": "_Bool"}
    return named.get(kind) or f"{'' if kind[0] == 's' else 'u'}int{bits(kind)}_t"


def c_name(name):
    return "ptx_" + re.sub(r"\W", lambda match: f"_{ord(match[0]):x}", name)


def split_operands(text):
    """At the commas that no brackets enclose."""
    return [part.strip() for part in re.findall(r"(?:\{.*?\}|\[.*?\]|\(.*?\)|[^,])+", text, re.S)]


def elements(operand):
    """Of a vector `{a, b}` or a list `(a, b)`."""
    return split_operands(operand[1:-1]) if operand[0] in "{(" else [operand]


def raw(operand):
    """The bits of a register, a constant or an address."""
    operand = operand.strip("[] ")
    if operand[0] == "!":
        return f"(u64)!{raw(operand[1:])}"
    if "+" in operand:
        return "(" + " + ".join(map(raw, operand.split("+"))) + ")"
    if match := re.fullmatch(r"%(n?tid|n?ctaid)\.([xyz])", operand):
        return f"(u64)place.{match[1]}[{'xyz'.index(match[2])}]"
    if match := re.fullmatch(r"0[fFdD]([0-9a-fA-F]{8,16})", operand):
        return f"0x{match[1]}ull"
    if match := re.fullmatch(r"(-?(?:0[xX][0-9a-fA-F]+|\d+))U?", operand):
        return f"({match[1]}ull)"
    return f"(u64)({_SPECIAL.get(operand) or c_name(operand)})"


@dataclass
class Instruction:
    """`name.modifiers operands`. The first operand is usually the destination."""

    name: str
    modifiers: list[str]
    operands: list[str]

    def __contains__(self, modifier):
        return modifier in self.modifiers

    @property
    def kinds(self):
        return [modifier for modifier in self.modifiers if _TYPE.fullmatch(modifier)]

    @property
    def kind(self):
        return self.kinds[-1]

    @property
    def is_float(self):
        return self.kind[0] == "f"

    @property
    def rounding(self):
        return next((mode for mode in ("rz", "rm", "rp") if mode in self), None)

    def builtin(self, function):
        return f"__builtin_{function}{'' if self.kind == 'f64' else 'f'}"

    def read(self, operand, kind=None):
        """The value of an operand, or of the one at that position."""
        kind = kind or self.kind
        value = raw(self.operands[operand] if isinstance(operand, int) else operand)
        if kind[0] == "f":
            value = f"as_{kind}({self._flushed(value, kind)})"
        else:
            value = f"(({c_type(kind)}){value})"
        return f"OPAQUE({value})" if self.rounding else value

    def sources(self):
        return [self.read(operand) for operand in self.operands[1:]]

    def write(self, value, kind=None, to=None):
        kind = kind or self.kind
        target = to or self.operands[0]
        if target == "_":
            return ""
        if kind[0] != "f":
            return f"{c_name(target)} = ({c_type(kind)})({value});"
        if "sat" in self:
            value = f"__builtin_fmin(__builtin_fmax({value}, 0), 1)"
        value = f"of_{kind}({value})"
        if self.rounding:
            value = f"ROUNDED({self.rounding}, {value})"
        return f"{c_name(target)} = {self._flushed(value, kind)};"

    def _flushed(self, value, kind):
        return f"flushed({value})" if "ftz" in self and kind == "f32" else value


def translate_instruction(text):
    guard, opcode, operands = re.fullmatch(r"(?:@(\S+)\s+)?([\w.:]+)\s*(.*)", text, re.S).groups()
    name, *modifiers = opcode.split(".")
    if name not in _translators or any(re.match("bf16|f16x2", each) for each in modifiers):
        raise NotImplementedError(f"the stand-in driver lacks the instruction {opcode}")
    statement = _translators[name](Instruction(name, modifiers, split_operands(operands)))
    return f"if ({raw(guard)}) {{ {statement} }}" if guard else statement


def translates(names):
    def register(translator):
        _translators.update(dict.fromkeys(names.split(), translator))
        return translator

    return register


# Memory and moves


def _pointer(op, address, kind, count=1):
    location = f"(uint32_t){raw(address)}" if "shared" in op else raw(address)
    return f"{c_type(kind)} *at = aligned({location}, {count * bits(kind) // 8});"


@translates("ld ldu st")
def _load_or_store(op):
    kind = op.kind.replace("f", "b")
    address, values = op.operands[:2] if op.name == "st" else op.operands[1::-1]
    values = elements(values)
    steps = [_pointer(op, address, kind, len(values))]
    for i, value in enumerate(values):
        if op.name == "st":
            steps.append(f"at[{i}] = {op.read(value, kind)};")
        else:
            steps.append(op.write(f"at[{i}]", kind, value))
    if op.name != "st" and "global" in op:
        steps.append(f"bytes_read += {len(values)} * sizeof *at;")
        steps.append(f"if (place.notes_loads) note_load(at, {len(values)} * sizeof *at);")
    return "{ " + " ".join(steps) + " }"


@translates("atom red")
def _atomic(op):
    target, address, *values = op.operands if op.name == "atom" else ["_", *op.operands]
    updates = {name: f"old {symbol} {{0}}" for name, symbol in _LOGIC.items()} | {
        "add": "old + {0}",
        "exch": "{0}",
        "min": "old < {0} ? old : {0}",
        "max": "old > {0} ? old : {0}",
        "cas": "old == {0} ? {1} : old",
    }
    (update,) = (updates[name] for name in op.modifiers if name in updates)
    new = update.format(*map(op.read, values))
    steps = f"{c_type(op.kind)} old = *at; *at = {new}; {op.write('old', to=target)}"
    return f"{{ {_pointer(op, address, op.kind)} {steps} }}"


@translates("mov cvta")
def _move(op):
    """Also packs and unpacks vectors. All address spaces are one."""
    targets, sources = map(elements, op.operands)
    if len(targets) == len(sources):
        return f"{c_name(targets[0])} = {raw(sources[0])};"
    width = bits(op.kind) // max(len(targets), len(sources))
    if len(sources) > 1:
        parts = (
            f"(u64){op.read(part, f'b{width}')} << {i * width}" for i, part in enumerate(sources)
        )
        return op.write(" | ".join(parts))
    steps = (op.write(f"whole >> {i * width}", f"b{width}", to) for i, to in enumerate(targets))
    return f"{{ u64 whole = {raw(sources[0])}; {' '.join(steps)} }}"


@translates("cvt")
def _convert(op):
    to, source = op.kinds
    value = op.read(1)
    for modifier in _TO_INTEGER.keys() & op.modifiers:
        value = f"__builtin_{_TO_INTEGER[modifier]}({value})"
    if to[0] == "f" or not (source[0] == "f" or "sat" in op):
        return op.write(value, to)
    least = -(2 ** (bits(to) - 1)) if to[0] == "s" else 0
    most = least + 2 ** bits(to) - 1
    saturated = f"x != x ? 0 : x >= {most}.0 ? {most}ull : x <= {least}.0 ? {least}ull"
    return f"{{ double x = {value}; {op.write(f'{saturated} : (u64)({c_type(to)})x', to)} }}"


@translates("selp")
def _select(op):
    target, if_true, if_false, predicate = op.operands
    return f"{c_name(target)} = {raw(predicate)} ? {raw(if_true)} : {raw(if_false)};"


# Arithmetic


def _with_carry(op, first, sign, second):
    carried = f" {sign} carry" if op.name[-1] == "c" else ""
    kept = f"carry = total >> {bits(op.kind)} & 1;" if "cc" in op else ""
    unsigned = f"(u128)(uint{bits(op.kind)}_t)"
    total = f"{unsigned}({first}) {sign} {unsigned}({second}){carried}"
    return f"{{ u128 total = {total}; {kept} {op.write('total')} }}"


@translates("add sub addc subc")
def _add(op):
    a, b = op.sources()
    sign = "+" if op.name.startswith("add") else "-"
    if "cc" in op or op.name[-1] == "c":
        return _with_carry(op, a, sign, b)
    return op.write(f"{a} {sign} {b}")


@translates("mul mad madc fma")
def _multiply(op):
    a, b, *c = op.sources()
    if op.is_float and c:
        return "multiply_adds++; " + op.write(f"{op.builtin('fma')}({a}, {b}, {c[0]})")
    if op.is_float:
        return op.write(f"{a} * {b}")
    signed = op.kind[0] == "s"
    if "hi" in op:
        product = f"(({'__int128' if signed else 'u128'}){a} * {b} >> {bits(op.kind)})"
    else:
        product = f"({'int64_t' if signed else 'u64'}){a} * {b}"
    if "cc" in op or op.name == "madc":
        return _with_carry(op, product, "+", c[0])
    kind = f"{op.kind[0]}{2 * bits(op.kind)}" if "wide" in op else op.kind
    return op.write(f"{product} + {op.read(3, kind)}" if c else product, kind)


@translates("div rem")
def _divide(op):
    a, b = op.sources()
    result = f"{a} {'/' if op.name == 'div' else '%'} {b}"
    return op.write(result if op.is_float else f"{b} ? {result} : -1")


@translates("min max")
def _extreme(op):
    a, b = op.sources()
    chosen = f"{a} {'<' if op.name == 'min' else '>'} {b} ? {a} : {b}"
    if not op.is_float:
        return op.write(chosen)
    if "NaN" in op:
        return op.write(f"{a} != {a} ? {a} : {chosen}")
    return op.write(f"{b} != {b} ? {a} : {chosen}")  # a NaN loses


@translates("abs neg sqrt rsqrt rcp ex2 lg2 sin cos copysign")
def _function(op):
    x, *y = op.sources()
    if op.name == "neg":
        return op.write(f"-{x}")
    if op.name == "rcp":
        return op.write(f"1 / {x}")
    if op.name == "rsqrt":
        return op.write(f"1 / {op.builtin('sqrt')}({x})")
    if not op.is_float:
        return op.write(f"{x} < 0 ? -{x} : {x}")
    function = {"abs": "fabs", "ex2": "exp2", "lg2": "log2"}.get(op.name, op.name)
    return op.write(f"{op.builtin(function)}({', '.join([*y, x])})")


# Bits


@translates("and or xor not")
def _logic(op):
    if op.name == "not":
        return op.write(("!" if op.kind == "pred" else "~") + op.read(1))
    return op.write(f" {_LOGIC[op.name]} ".join(op.sources()))


@translates("shl shr")
def _shift(op):
    """By any amount: C leaves those of the width or more undefined."""
    value, amount, width = op.read(1), op.read(2, "u32"), bits(op.kind)
    if op.name == "shr" and op.kind[0] == "s":
        return op.write(f"{value} >> ({amount} < {width} ? {amount} : {width - 1})")
    symbol = "<<" if op.name == "shl" else ">>"
    return op.write(f"{amount} < {width} ? (u64){value} {symbol} {amount} : 0")


@translates("shf")
def _funnel_shift(op):
    low, high, amount = op.sources()
    amount = f"({amount} & 31)" if "wrap" in op else f"({amount} < 32 ? {amount} : 32)"
    both = f"((u64){high} << 32 | {low})"
    return op.write(f"{both} << {amount} >> 32" if "l" in op else f"{both} >> {amount}")


@translates("bfe")
def _extract_field(op):
    start, length = op.read(2, "u8"), op.read(3, "u8")
    wide = "int64_t" if op.kind[0] == "s" else "u64"
    at_top = f"({wide})((u64){op.read(1)} >> {start} << (64 - {length}))"
    return op.write(f"{length} ? {at_top} >> (64 - {length}) : 0")


@translates("bfi")
def _insert_field(op):
    field, base, start, length = op.sources()
    mask = f"bit_mask({start}, {length})"
    return op.write(f"({base} & ~{mask}) | ((u64){field} << ({start} & 255) & {mask})")


@translates("prmt lop3")
def _permute(op):
    return op.write(f"{op.name}({', '.join(op.sources())})")


@translates("popc clz bfind brev")
def _count_bits(op):
    x, width = op.read(1), bits(op.kind)
    if op.name == "brev":
        return op.write(f"reversed_bits({x}, {width})")
    if op.name == "popc":
        return op.write(f"__builtin_popcountll({x})", "u32")
    zeros = f"({x} ? __builtin_clzll({x}) - {64 - width} : {width})"
    if op.name == "clz":
        return op.write(zeros, "u32")
    return op.write(f"{x} ? {'' if 'shiftamt' in op else f'{width - 1} - '}{zeros} : -1", "u32")


# Comparisons


@translates("setp set")
def _compare(op):
    order, a, b = op.modifiers[0], op.read(1), op.read(2)
    unordered = f"__builtin_isunordered({a}, {b})"
    if order in ("nan", "num"):
        truth = unordered if order == "nan" else f"!{unordered}"
    elif order not in _ORDERS:  # such as "ltu"
        truth = f"{unordered} || {a} {_ORDERS[order[:2]]} {b}"
    elif order == "ne" and op.is_float:
        truth = f"__builtin_islessgreater({a}, {b})"
    else:
        truth = f"{a} {_ORDERS[order]} {b}"
    joined = f" {_LOGIC[op.modifiers[1]]} {op.read(3, 'pred')}" if op.operands[3:] else ""
    if op.name == "set":
        kind = op.kinds[0]
        steps = [op.write(f"(truth{joined}) ? {1 if kind[0] == 'f' else -1} : 0", kind)]
    else:
        results = zip(op.operands[0].split("|"), ("truth", "!truth"), strict=False)
        steps = [op.write(value + joined, "pred", to) for to, value in results]
    return f"{{ _Bool truth = {truth}; {' '.join(steps)} }}"


@translates("testp")
def _classify(op):
    test = op.modifiers[0]
    function = {"finite": "isfinite", "infinite": "isinf", "normal": "isnormal"}.get(test, "isnan")
    return op.write(f"{'!' * (test == 'number')}__builtin_{function}({op.read(1)})", "pred")


# Control, and threads that work together


@translates("bra")
def _branch(op):
    return f"goto {c_name(op.operands[0])};"


@translates("ret exit")
def _return(op):
    return "goto finish;"


@translates("trap")
def _trap(op):
    return 'fault(ASSERTION, "trap");'


@translates("membar fence")
def _fence(op):
    return ";"


@translates("call")
def _call(op):
    results = elements(op.operands.pop(0)) if op.operands[0][0] == "(" else []
    function, *lists = op.operands
    if function in ("__assertfail", "vprintf"):
        return 'fault(ASSERTION, "assertion");'
    arguments = results + (elements(lists[0]) if lists else [])
    return f"{c_name(function)}({', '.join(c_name(each) for each in arguments if each)});"


@translates("bar barrier")
def _barrier(op):
    if "warp" in op:
        return f"sync_warp({raw(op.operands[0])});"
    if "red" not in op:
        return "sync_block();"
    vote = op.read(-1, "pred")
    return op.write(f"!count_in_block(!{vote})" if "and" in op else f"count_in_block({vote})")


@translates("vote")
def _vote(op):
    vote, mask = op.read(1, "pred"), raw(op.operands[2])
    return op.write(f"!ballot({mask}, !{vote})" if "all" in op else f"ballot({mask}, {vote})")


@translates("shfl")
def _shuffle(op):
    target, *in_range = op.operands[0].split("|")
    value, offset, limits, mask = op.sources()
    steps = [
        f"int lane = shuffle_source({op.modifiers[1]}, {offset}, {limits});",
        op.write(f"exchange({mask}, {value}, lane)", to=target),
        *(op.write("lane >= 0", "pred", predicate) for predicate in in_range),
    ]
    return "{ " + " ".join(steps) + " }"
