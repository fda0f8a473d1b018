"""The lane IR's operations as CUDA C++. Integers are held unsigned, so that they wrap."""

import math
from collections.abc import Sequence

import numpy as np

from jaxkernels._src.fusion.lanes import ir
from jaxkernels._src.fusion.lanes.ir import BOOL, Scalar

_INFIX = {"add": "+", "sub": "-", "mul": "*", "and": "&", "or": "|", "xor": "^"}
_SIGNED_INFIX = {"div": "/", "rem": "%", "lt": "<", "le": "<=", "eq": "==", "ne": "!="}
_FUNCTIONS = {"abs": "fabs"} | {name: name for name in ("fma", "sqrt", "floor", "ceil", "rint")}


def type_name(dtype: np.dtype) -> str:
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return "bool" if dtype == BOOL else f"u{8 * dtype.itemsize}"


def bits_type(dtype: np.dtype) -> np.dtype:
    return np.dtype(f"u{dtype.itemsize}") if dtype.kind == "f" else dtype


def from_bits(text: str, dtype: np.dtype) -> str:
    if dtype.kind != "f":
        return text
    return f"{'__uint_as_float' if dtype.itemsize == 4 else '__longlong_as_double'}({text})"


def literal(value: bool | int | float, dtype: np.dtype) -> str:
    if dtype == BOOL:
        return "true" if value else "false"
    if dtype.kind != "f":
        return f"{int(value) % (1 << 8 * dtype.itemsize)}{'ull' if dtype.itemsize == 8 else 'u'}"
    if not math.isfinite(value):
        bits = np.array(value, dtype).view(bits_type(dtype))
        return from_bits(literal(bits.item(), bits.dtype), dtype)
    text = float(value).hex() + "f" * (dtype.itemsize == 4)
    return f"({text})" if text[0] == "-" else text


def signed(text: str, dtype: np.dtype) -> str:
    """The number that a value of this type stands for."""
    return f"i{8 * dtype.itemsize}({text})" if dtype.kind == "i" else text


def _integer(op: str, dtype: np.dtype, args: Sequence[str]) -> str:
    bits, x, y = 8 * dtype.itemsize, args[0], args[-1]
    if op in ("min", "max"):
        return f"{signed(x, dtype)} {'<' if op == 'min' else '>'} {signed(y, dtype)} ? {x} : {y}"
    if op == "shl":
        return f"{x} << ({y} & {bits - 1})"
    if op == "shr":
        return f"{signed(x, dtype)} >> ({y} & {bits - 1})"
    if op == "popcount":
        return f"__popcll({x})" if bits == 64 else f"__popc({x})"
    assert op == "clz", op
    return f"__clzll({x})" if bits == 64 else f"__clz({x}) - {32 - bits}"


def _bitcast(text: str, source: np.dtype, target: np.dtype) -> str:
    if source.kind != "f":
        return from_bits(text, target)
    return f"{'__float_as_uint' if source.itemsize == 4 else '__double_as_longlong'}({text})"


def operation(x: Scalar, args: Sequence[str]) -> str:
    """For arithmetic on named values. Assigning the expression narrows it to the result's type."""
    op, dtype = x.op, x.args[0].dtype
    if op == "mul" and dtype.itemsize < 4:  # C++ would multiply them as signed.
        return f"u32({args[0]}) * {args[1]}"
    if op in _INFIX:
        return f"{args[0]} {_INFIX[op]} {args[1]}"
    if op == "pivot_div":
        return f"Quotient({', '.join(args)})"
    if op in _SIGNED_INFIX:
        return f" {_SIGNED_INFIX[op]} ".join(signed(arg, dtype) for arg in args)
    if op == "select":
        return f"{args[0]} ? {args[1]} : {args[2]}"
    if op == "neg":
        return f"-{args[0]}"
    if op == "rounded_mul":
        return f"__{'f' if dtype == ir.FLOAT32 else 'd'}mul_rn({args[0]}, {args[1]})"
    if op in _FUNCTIONS or op == "library":
        return f"{_FUNCTIONS.get(op, x.detail)}{'f' * (dtype == ir.FLOAT32)}({', '.join(args)})"
    if op == "convert":
        return signed(signed(args[0], dtype), x.dtype)
    if op == "bitcast":
        return _bitcast(args[0], dtype, x.dtype)
    return _integer(op, dtype, args)
