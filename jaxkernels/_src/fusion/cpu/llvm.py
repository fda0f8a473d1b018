"""Renders the scheduled lane IR as LLVM's, with a vector for each varying Scalar."""

import struct
from collections.abc import Sequence

import numpy as np

from jaxkernels._src.fusion.cpu import program
from jaxkernels._src.fusion.lanes import ir
from jaxkernels._src.fusion.lanes.ir import BOOL, INT64, Array, Block, Scalar
from jaxkernels._src.fusion.lanes.memory import Memory

ENTRY = "kernel"
_FRAME = program.Frame()
_BYTE = np.dtype(np.uint8)

# For floats, signed integers, and the rest. A leading @ marks an intrinsic.
_OPERATIONS = {
    "add": ("fadd contract", "add", "add"),
    "sub": ("fsub contract", "sub", "sub"),
    "mul": ("fmul contract", "mul", "mul"),
    "rounded_mul": ("fmul", "", ""),
    "div": ("fdiv", "sdiv", "udiv"),
    "rem": ("", "srem", "urem"),
    "and": ("", "and", "and"),
    "or": ("", "or", "or"),
    "xor": ("", "xor", "xor"),
    "shl": ("", "shl", "shl"),
    "shr": ("", "ashr", "lshr"),
    "lt": ("fcmp olt", "icmp slt", "icmp ult"),
    "le": ("fcmp ole", "icmp sle", "icmp ule"),
    "eq": ("fcmp oeq", "icmp eq", "icmp eq"),
    "ne": ("fcmp une", "icmp ne", "icmp ne"),
    "fma": ("@fmuladd", "", ""),
    "abs": ("@fabs", "", ""),
    "sqrt": ("@sqrt", "", ""),
    "floor": ("@floor", "", ""),
    "ceil": ("@ceil", "", ""),
    "rint": ("@roundeven", "", ""),
    "min": ("", "@smin", "@umin"),
    "max": ("", "@smax", "@umax"),
    "popcount": ("", "@ctpop", "@ctpop"),
    "clz": ("", "@ctlz", "@ctlz"),
}
_COLUMN = {"f": 0, "i": 1, "u": 2, "b": 2}


def _element(dtype: np.dtype) -> str:
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"


def _literal(value: bool | int | float, dtype: np.dtype) -> str:
    if dtype.kind == "f":
        return "0x" + struct.pack(">d", value).hex()
    return str(int(value))


def _conversion(source: np.dtype, target: np.dtype) -> str:
    if "f" in (source.kind, target.kind) and source.kind != target.kind:
        sign = "s" if "i" in (source.kind, target.kind) else "u"
        return f"{sign}itofp" if target.kind == "f" else f"fpto{sign}i"
    if source.kind == "f":
        return "fpext" if target.itemsize > source.itemsize else "fptrunc"
    if source.kind == "b" or target.itemsize > source.itemsize:
        return "sext" if source.kind == "i" else "zext"
    return "trunc" if target.itemsize < source.itemsize else "bitcast"


class _Renderer:
    def __init__(self, width: int, members: int, memory: Memory) -> None:
        self.lines: list[str] = []
        self.globals: dict[object, str] = {}
        self.steps: list[ir.Transfer | ir.Routine] = []
        self._width, self._members, self._places = width, members, memory.places
        self._names: dict[Scalar | Array, str] = {}
        self._prologue: list[str] = []
        self._resumes: list[str] = []
        self._label = ""
        self._count = 0
        self._types: dict[tuple[np.dtype, bool], str] = {}

    def _type(self, dtype: np.dtype, varying: bool) -> str:
        name = self._types.get((dtype, varying))
        if name is None:
            name = _element(dtype)
            if varying and self._width > 1:
                name = f"<{self._width} x {name}>"
            self._types[dtype, varying] = name
        return name

    def _fresh(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def _emit(self, instruction: str) -> str:
        self._count += 1
        self.lines.append(f"%v{self._count} = {instruction}")
        return f"%v{self._count}"

    def _start(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self._label = label

    def _splat(self, name: str, dtype: np.dtype) -> str:
        if self._width == 1:
            return name
        vector = self._type(dtype, True)
        one = self._emit(f"insertelement {vector} poison, {_element(dtype)} {name}, i64 0")
        return self._emit(
            f"shufflevector {vector} {one}, {vector} poison, <{self._width} x i32> zeroinitializer"
        )

    def _lane_numbers(self, dtype: np.dtype) -> str:
        lanes = ", ".join(f"{_element(dtype)} {lane}" for lane in range(self._width))
        return f"<{lanes}>" if self._width > 1 else "0"

    def _constant(self, value: bool | int | float, dtype: np.dtype, varying: bool) -> str:
        text = _literal(value, dtype)
        return f"splat ({_element(dtype)} {text})" if varying and self._width > 1 else text

    def _value(self, x: Scalar, varying: bool) -> str:
        if x.op == "const":
            return self._constant(x.detail, x.dtype, varying)
        in_state = x in self._places
        name = self._read(self._base(x), x.dtype, x.varying) if in_state else self._names[x]
        return self._splat(name, x.dtype) if varying and not x.varying else name

    def _typed(self, x: Scalar, varying: bool) -> str:
        return f"{self._type(x.dtype, varying)} {self._value(x, varying)}"

    def _define(self, x: Scalar, name: str) -> None:
        self._names[x] = name
        if x in self._places:
            self._write(self._base(x), name, x.dtype, x.varying)

    def _intrinsic(self, name: str, result: str, arguments: Sequence[tuple[str, str]]) -> str:
        types = ", ".join(kind for kind, _ in arguments)
        self.globals[name] = f"declare {result} @llvm.{name}({types})"
        call = f"call {result} @llvm.{name}({', '.join(map(' '.join, arguments))})"
        if result != "void":
            return self._emit(call)
        self.lines.append(call)
        return ""

    def _suffix(self, dtype: np.dtype, varying: bool) -> str:
        element = f"{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"
        return f"v{self._width}{element}" if varying and self._width > 1 else element

    # Memory.

    def _field(self, offset: int, kind: str) -> str:
        address = self._emit(f"getelementptr i8, ptr %frame, i64 {offset}")
        return self._emit(f"load {kind}, ptr {address}")

    def _base(self, thing: Array | Scalar) -> str:
        if thing in self._places:
            in_state, offset = self._places[thing]
            area = "%state" if in_state else "%scratch"
            return self._emit(f"getelementptr inbounds i8, ptr {area}, i64 {offset}")
        assert isinstance(thing, Array)
        if thing not in self._names:
            name = self._fresh()
            if thing.data is None:
                self._prologue += [
                    f"%{name}.at = getelementptr ptr, ptr %buffers, i64 {thing.buffer}",
                    f"%{name} = load ptr, ptr %{name}.at",
                ]
            else:
                text = "".join(f"\\{byte:02x}" for byte in thing.data.tobytes())
                kind = f"[{thing.data.nbytes} x i8]"
                self.globals[thing] = f'@{name} = private constant {kind} c"{text}", align 8'
            self._names[thing] = f"%{name}" if thing.data is None else f"@{name}"
        return self._names[thing]

    def _address(self, array: Array, index: Scalar, offset: int) -> str:
        """A vector of pointers if the index varies."""
        stored = _BYTE if array.dtype == BOOL else array.dtype
        entry = self._type(stored, array.varying)
        address = self._base(array)
        if offset:
            address = self._emit(f"getelementptr {entry}, ptr {address}, i64 {offset}")
        if index.op == "const":
            return address
        kind, position = self._type(index.dtype, index.varying), self._value(index, False)
        if index.varying and array.varying:
            width = self._constant(self._width, index.dtype, True)
            row = self._emit(f"mul {kind} {position}, {width}")
            position = self._emit(f"add {kind} {row}, {self._lane_numbers(index.dtype)}")
            entry = _element(stored)
        return self._emit(f"getelementptr {entry}, ptr {address}, {kind} {position}")

    def _alignment(self, dtype: np.dtype, varying: bool) -> int:
        return min(64, dtype.itemsize * (self._width if varying else 1))

    def _read(self, address: str, dtype: np.dtype, varying: bool, gather: bool = False) -> str:
        stored = _BYTE if dtype == BOOL else dtype
        kind = self._type(stored, varying)
        if gather and self._width > 1:
            name = self._intrinsic(
                f"masked.gather.{self._suffix(stored, True)}.v{self._width}p0",
                kind,
                [
                    (f"<{self._width} x ptr>", address),
                    ("i32", str(dtype.itemsize)),
                    (self._type(BOOL, True), self._constant(True, BOOL, True)),
                    (kind, "poison"),
                ],
            )
        else:
            name = self._emit(
                f"load {kind}, ptr {address}, align {self._alignment(dtype, varying)}"
            )
        return self._emit(f"icmp ne {kind} {name}, zeroinitializer") if dtype == BOOL else name

    def _write(
        self, address: str, name: str, dtype: np.dtype, varying: bool, scatter: bool = False
    ) -> None:
        if dtype == BOOL:
            flags, dtype = self._type(BOOL, varying), _BYTE
            name = self._emit(f"zext {flags} {name} to {self._type(dtype, varying)}")
        kind = self._type(dtype, varying)
        if scatter and self._width > 1:
            self._intrinsic(
                f"masked.scatter.{self._suffix(dtype, True)}.v{self._width}p0",
                "void",
                [
                    (kind, name),
                    (f"<{self._width} x ptr>", address),
                    ("i32", str(dtype.itemsize)),
                    (self._type(BOOL, True), self._constant(True, BOOL, True)),
                ],
            )
        else:
            alignment = self._alignment(dtype, varying)
            self.lines.append(f"store {kind} {name}, ptr {address}, align {alignment}")

    def _store(self, store: ir.Store) -> None:
        dtype, varying, scatter = store.array.dtype, store.array.varying, store.index.varying
        name = self._value(store.value, varying)
        address = self._address(store.array, store.index, store.offset)
        if store.mask is not None:
            kind, old = self._type(dtype, varying), self._read(address, dtype, varying, scatter)
            mask = self._typed(store.mask, store.mask.varying)
            name = self._emit(f"select {mask}, {kind} {name}, {kind} {old}")
        self._write(address, name, dtype, varying, scatter)

    # Scalars.

    def _scalar(self, x: Scalar) -> str:
        op, varying = x.op, x.varying
        kind = self._type(x.dtype, varying)
        if op in _OPERATIONS:
            dtype = x.args[0].dtype
            name, operand = _OPERATIONS[op][_COLUMN[dtype.kind]], self._type(dtype, varying)
            values = [self._value(arg, varying) for arg in x.args]
            if name[0] != "@":
                return self._emit(f"{name} {operand} {values[0]}, {values[1]}")
            arguments = [(operand, value) for value in values] + [("i1", "0")] * (op == "clz")
            return self._intrinsic(f"{name[1:]}.{self._suffix(dtype, varying)}", kind, arguments)
        if op == "load":
            address = self._address(x.detail[0], x.args[0], x.detail[1])
            return self._read(address, x.dtype, varying, x.args[0].varying)
        if op == "select":
            flag, yes, no = x.args
            flag_text = self._typed(flag, flag.varying)
            return self._emit(
                f"select {flag_text}, {self._typed(yes, varying)}, {self._typed(no, varying)}"
            )
        if op == "neg":
            value = self._value(x.args[0], varying)
            floating = x.dtype.kind == "f"
            return self._emit(
                f"fneg {kind} {value}" if floating else f"sub {kind} zeroinitializer, {value}"
            )
        if op in ("convert", "bitcast"):
            cast = "bitcast" if op == "bitcast" else _conversion(x.args[0].dtype, x.dtype)
            return self._emit(f"{cast} {self._typed(x.args[0], varying)} to {kind}")
        if op == "any":
            return self._any(x.args[0])
        if op == "member":
            first = self._splat(self._field(_FRAME.first, "i64"), INT64)
            number = self._emit(f"add {kind} {first}, {self._lane_numbers(INT64)}")
            last = self._constant(self._members - 1, INT64, True)
            name = f"smin.{self._suffix(INT64, True)}"
            return self._intrinsic(name, kind, [(kind, number), (kind, last)])
        return self._call(x.detail, x.args) if op == "call" else self._call_if(x)

    def _any(self, flag: Scalar) -> str:
        lanes = self._width if flag.varying else 1
        bits = self._emit(f"bitcast {self._typed(flag, flag.varying)} to i{lanes}")
        return self._emit(f"icmp ne i{lanes} {bits}, 0")

    def _call(self, procedure: ir.Procedure, args: Sequence[Scalar]) -> str:
        varying = procedure.parameters[0].varying
        kind = self._type(procedure.body.yields[0].dtype, varying)
        arguments = ", ".join(self._typed(arg, varying) for arg in args)
        return self._emit(f"call fastcc {kind} @{procedure.name}({arguments})")

    def _call_if(self, x: Scalar) -> str:
        flag, usual, *args = x.args
        kind, slow, join = self._type(x.dtype, x.varying), self._fresh(), self._fresh()
        needed, otherwise = self._any(flag), self._value(usual, x.varying)
        before = self._label
        self.lines.append(f"br i1 {needed}, label %{slow}, label %{join}, !prof !0")
        self._start(slow)
        name = self._call(x.detail, args)
        if x.varying and not x.detail.parameters[0].varying:
            name = self._splat(name, x.dtype)
        mask = self._typed(flag, flag.varying)
        mixed = self._emit(f"select {mask}, {kind} {name}, {kind} {otherwise}")
        self.lines.append(f"br label %{join}")
        self._start(join)
        return self._emit(f"phi {kind} [{otherwise}, %{before}], [{mixed}, %{slow}]")

    # Control flow.

    def _block(self, block: Block) -> None:
        for item in block.items:
            if isinstance(item, Scalar):
                self._define(item, self._scalar(item))
            elif isinstance(item, ir.Store):
                self._store(item)
            elif isinstance(item, ir.Loop):
                self._loop(item)
            elif isinstance(item, ir.Branch):
                self._branch(item)
            elif isinstance(item, ir.Vote):
                self._vote(item)
            elif isinstance(item, ir.GiveUp):
                self.lines.append(f"ret i32 {program.GAVE_UP}")
                self._start(self._fresh())
            elif isinstance(item, ir.Transfer | ir.Routine):
                slot = self._emit(f"getelementptr ptr, ptr %steps, i64 {len(self.steps)}")
                step = self._emit(f"load ptr, ptr {slot}")
                function = self._emit(f"load ptr, ptr {step}")
                self.lines.append(f"call void {function}(ptr {step}, ptr %frame)")
                self.steps.append(item)

    def _jump(self, label: str, values: list[Scalar], targets: list[Scalar]) -> list[str]:
        """Ends a block, and returns its entries for the phis of `targets`."""
        names = [self._value(x, to.varying) for x, to in zip(values, targets, strict=True)]
        self.lines.append(f"br label %{label}")
        return [f"[{name}, %{self._label}]" for name in names]

    def _loop(self, loop: ir.Loop) -> None:
        head, body, done = self._fresh(), self._fresh(), self._fresh()
        entering = self._jump(head, loop.initial, loop.carried)
        self._start(head)
        first_phi = len(self.lines)
        phis = [
            self._emit(f"phi {self._type(x.dtype, x.varying)} {entry}")
            for x, entry in zip(loop.carried, entering, strict=True)
        ]
        for x, phi in zip(loop.carried, phis, strict=True):
            self._define(x, phi)
        self._block(loop.head)
        flag = self._value(loop.head.yields[0], False)
        self.lines.append(f"br i1 {flag}, label %{body}, label %{done}")
        self._start(body)
        self._block(loop.body)
        for i, entry in enumerate(self._jump(head, loop.body.yields, loop.carried)):
            self.lines[first_phi + i] += f", {entry}"
        self._start(done)
        finals = [self._value(x, x.varying) for x in loop.carried]
        for result, name in zip(loop.results, finals, strict=True):
            self._define(result, name)

    def _branch(self, branch: ir.Branch) -> None:
        *labels, join = self._fresh(), self._fresh(), self._fresh()
        flag = self._value(branch.condition, False)
        self.lines.append(f"br i1 {flag}, label %{labels[0]}, label %{labels[1]}")
        entries = []
        for label, block in zip(labels, branch.blocks(), strict=True):
            self._start(label)
            self._block(block)
            entries.append(self._jump(join, block.yields, branch.results))
        self._start(join)
        phis = [
            self._emit(f"phi {self._type(x.dtype, x.varying)} {taken}, {otherwise}")
            for x, taken, otherwise in zip(branch.results, *entries, strict=True)
        ]
        for result, phi in zip(branch.results, phis, strict=True):
            self._define(result, phi)

    def _vote(self, vote: ir.Vote) -> None:
        self._resumes.append(self._fresh())
        flag = self._value(vote.flag, False)
        self.lines.append(f"store i64 {len(self._resumes)}, ptr %state")
        code = self._emit(f"select i1 {flag}, i32 {program.VOTES_YES}, i32 {program.VOTES_NO}")
        self.lines.append(f"ret i32 {code}")
        self._start(self._resumes[-1])
        outcome = self._field(_FRAME.outcome, "i64")
        self._define(vote.result, self._emit(f"icmp ne i64 {outcome}, 0"))

    def kernel(self, kernel: ir.Procedure) -> None:
        self._start("start")
        self._block(kernel.body)
        entry = [f"define i32 @{ENTRY}(ptr %frame) #0 {{"]
        for name in ("scratch", "state", "buffers", "steps"):
            entry.append(f"%{name}.at = getelementptr i8, ptr %frame, i64 {getattr(_FRAME, name)}")
            entry.append(f"%{name} = load ptr, ptr %{name}.at")
        entry += self._prologue
        cases = " ".join(f"i64 {i}, label %{label}" for i, label in enumerate(self._resumes, 1))
        if cases:
            entry += [
                "%resume = load i64, ptr %state",
                f"switch i64 %resume, label %start [{cases}]",
            ]
        else:
            entry.append("br label %start")
        self.lines = [*entry, *self.lines, f"ret i32 {program.FINISHED}", "}"]

    def function(self, procedure: ir.Procedure) -> None:
        varying, result = procedure.parameters[0].varying, procedure.body.yields[0]
        self._names.update({x: f"%{self._fresh()}" for x in procedure.parameters})
        parameters = ", ".join(self._typed(x, varying) for x in procedure.parameters)
        kind = self._type(result.dtype, varying)
        self.lines.append(f"define internal fastcc {kind} @{procedure.name}({parameters}) #0 {{")
        self._start("start")
        self._block(procedure.body)
        returned = self._typed(result, varying)
        self.lines += [f"ret {returned}", "}"]


def render(
    procedures: Sequence[ir.Procedure], width: int, members: int, memory: Memory
) -> tuple[str, list[ir.Transfer | ir.Routine]]:
    """The module for a kernel and its functions, and the steps that it calls by number."""
    renderer = _Renderer(width, members, memory)
    renderer.kernel(procedures[0])
    for procedure in procedures[1:]:
        renderer.function(procedure)
    ending = [
        # The code must stand alone: no calls to memset, and no tables of addresses.
        'attributes #0 = { nounwind "no-builtins" "no-jump-tables"="true" '
        '"min-legal-vector-width"="512" "prefer-vector-width"="512" }',
        '!0 = !{!"branch_weights", i32 1, i32 2000}',
    ]
    return "\n".join([*renderer.lines, *renderer.globals.values(), *ending, ""]), renderer.steps
