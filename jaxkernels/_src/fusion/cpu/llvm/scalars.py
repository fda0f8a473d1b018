"""The instructions that compute each Scalar."""

from collections.abc import Sequence

import numpy as np

from jaxkernels._src.fusion.cpu import encoding, program
from jaxkernels._src.fusion.cpu.llvm.text import Text
from jaxkernels._src.fusion.cpu.llvm.values import Values
from jaxkernels._src.fusion.lanes import ir
from jaxkernels._src.fusion.lanes.ir import INT64, Scalar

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


def _conversion(source: np.dtype, target: np.dtype) -> str:
    if "f" in (source.kind, target.kind) and source.kind != target.kind:
        sign = "s" if "i" in (source.kind, target.kind) else "u"
        return f"{sign}itofp" if target.kind == "f" else f"fpto{sign}i"
    if source.kind == "f":
        return "fpext" if target.itemsize > source.itemsize else "fptrunc"
    if source.kind == "b" or target.itemsize > source.itemsize:
        return "sext" if source.kind == "i" else "zext"
    return "trunc" if target.itemsize < source.itemsize else "bitcast"


class Scalars:
    def __init__(self, text: Text, values: Values, members: int) -> None:
        self._text, self._values, self._members = text, values, members

    def compute(self, x: Scalar) -> str:
        op, varying = x.op, x.varying
        kind = self._text.type(x.dtype, varying)
        if op in _OPERATIONS:
            dtype = x.args[0].dtype
            name, operand = _OPERATIONS[op][_COLUMN[dtype.kind]], self._text.type(dtype, varying)
            values = [self._values.value(arg, varying) for arg in x.args]
            if name[0] != "@":
                result = self._text.emit(f"{name} {operand} {values[0]}, {values[1]}")
                if op != "rounded_mul" or encoding.architecture() != "aarch64":
                    return result
                name, values = "@arithmetic.fence", [result]  # There a sum's flag alone contracts.
            arguments = [(operand, value) for value in values] + [("i1", "0")] * (op == "clz")
            return self._text.intrinsic(
                f"{name[1:]}.{self._text.suffix(dtype, varying)}", kind, arguments
            )
        if op == "load":
            return self._values.load(x)
        if op == "select":
            flag, yes, no = x.args
            mask = self._values.typed(flag, flag.varying)
            choices = ", ".join(self._values.typed(each, varying) for each in (yes, no))
            return self._text.emit(f"select {mask}, {choices}")
        if op == "neg":
            value = self._values.value(x.args[0], varying)
            floating = x.dtype.kind == "f"
            return self._text.emit(
                f"fneg {kind} {value}" if floating else f"sub {kind} zeroinitializer, {value}"
            )
        if op in ("convert", "bitcast"):
            cast = "bitcast" if op == "bitcast" else _conversion(x.args[0].dtype, x.dtype)
            return self._text.emit(f"{cast} {self._values.typed(x.args[0], varying)} to {kind}")
        if op == "pack":
            return self._pack(x)
        if op == "lane":
            vector = self._values.typed(x.args[0], True)
            return self._text.emit(f"extractelement {vector}, i64 {x.detail}")
        if op == "any":
            return self._any(x.args[0])
        if op == "member":
            first = self._text.splat(self._values.field(program.FRAME.first, "i64"), INT64)
            number = self._text.emit(f"add {kind} {first}, {self._text.lane_numbers(INT64)}")
            last = self._text.constant(self._members - 1, INT64, True)
            name = f"smin.{self._text.suffix(INT64, True)}"
            return self._text.intrinsic(name, kind, [(kind, number), (kind, last)])
        return self._call(x.detail, x.args) if op == "call" else self._call_if(x)

    def _pack(self, x: Scalar) -> str:
        kind, vector = self._text.type(x.dtype, True), "poison"
        for lane in range(self._text.width):
            entry = self._values.typed(x.args[min(lane, len(x.args) - 1)], False)
            vector = self._text.emit(f"insertelement {kind} {vector}, {entry}, i64 {lane}")
        return vector

    def _any(self, flag: Scalar) -> str:
        lanes = self._text.width if flag.varying else 1
        bits = self._text.emit(f"bitcast {self._values.typed(flag, flag.varying)} to i{lanes}")
        return self._text.emit(f"icmp ne i{lanes} {bits}, 0")

    def _call(self, procedure: ir.Procedure, args: Sequence[Scalar]) -> str:
        varying = procedure.parameters[0].varying
        kind = self._text.type(procedure.body.yields[0].dtype, varying)
        arguments = ", ".join(self._values.typed(arg, varying) for arg in args)
        return self._text.emit(f"call fastcc {kind} @{procedure.name}({arguments})")

    def _call_if(self, x: Scalar) -> str:
        flag, usual, *args = x.args
        kind, slow, join = (
            self._text.type(x.dtype, x.varying),
            self._text.fresh(),
            self._text.fresh(),
        )
        needed, otherwise = self._any(flag), self._values.value(usual, x.varying)
        before = self._text.label
        self._text.lines.append(f"br i1 {needed}, label %{slow}, label %{join}, !prof !0")
        self._text.start(slow)
        name = self._call(x.detail, args)
        if x.varying and not x.detail.parameters[0].varying:
            name = self._text.splat(name, x.dtype)
        mask = self._values.typed(flag, flag.varying)
        mixed = self._text.emit(f"select {mask}, {kind} {name}, {kind} {otherwise}")
        self._text.lines.append(f"br label %{join}")
        self._text.start(join)
        return self._text.emit(f"phi {kind} [{otherwise}, %{before}], [{mixed}, %{slow}]")
