"""Simplifications that change no result, applied as each Scalar is built."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxkernels._src.fusion.lanes.ir import BOOL, COMPARISONS, Scalar

_EXACT: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "rounded_mul": operator.mul,
    "neg": operator.neg,
    "abs": abs,
    "min": min,
    "max": max,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "lt": operator.lt,
    "le": operator.le,
    "eq": operator.eq,
    "ne": operator.ne,
}
COMMUTATIVE = frozenset(("add", "mul", "rounded_mul", "min", "max", "and", "or", "xor", "eq", "ne"))


def normal(value: Any, dtype: np.dtype) -> bool | int | float:
    """A Python number as the type holds it."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return float(value) if dtype.itemsize == 8 else float(np.float32(value))
    if dtype.kind == "b":
        return bool(value)
    span = 1 << 8 * dtype.itemsize
    least = -span // 2 if dtype.kind == "i" else 0
    return (int(value) - least) % span + least


def _is_subnormal(value: Any, dtype: np.dtype) -> bool:
    """Kernels flush these, and Python does not."""
    return dtype.kind == "f" and 0 < abs(value) < (2.0**-126 if dtype.itemsize == 4 else 2.0**-1022)


def _evaluate(op: str, dtype: np.dtype, values: list[Any]) -> Any:
    if op in _EXACT:
        return _EXACT[op](*values)
    if op in ("shl", "shr") and 0 <= values[1] < 8 * dtype.itemsize:
        return values[0] << values[1] if op == "shl" else values[0] >> values[1]
    if op == "div" and dtype.kind == "f" and values[1] != 0:
        return values[0] / values[1]
    if op in ("div", "rem") and dtype.kind != "f" and values[0] >= 0 and values[1] > 0:
        return divmod(values[0], values[1])[op == "rem"]
    return None


def _with_constant(op: str, x: Scalar, constant: Scalar) -> Scalar | None:
    value, dtype = constant.detail, x.dtype
    if op in ("mul", "rounded_mul", "div") and value == 1:
        return x
    if dtype.kind == "f":
        if op == "mul" and value == -1:
            return -x
        # Adding +0 turns -0 into +0, and 0 * x may be NaN.
        neutral = value == 0 and op == ("add" if np.signbit(value) else "sub")
        return x if neutral else None
    if value == 0 and op in ("add", "sub", "or", "xor", "shl", "shr"):
        return x
    if value == 0 and op in ("mul", "and"):
        return constant
    if op in ("and", "or") and value == normal(-1, dtype):
        return x if op == "and" else constant
    if op == "sub":
        return x + -value
    if op in ("add", "xor") and x.op == op and x.args[1].op == "const":
        return x.args[0].apply(op, x.args[1].apply(op, constant))
    return None


def arithmetic(op: str, args: tuple[Scalar, ...]) -> Scalar | None:
    """A constant argument of a commutative operation must come last."""
    first, last = args[0], args[-1]
    dtype = first.dtype
    if last.op == "const":
        if all(arg.op == "const" for arg in args):
            values = [arg.detail for arg in args]
            result = _evaluate(op, dtype, values)
            if result is None or any(_is_subnormal(x, dtype) for x in (*values, result)):
                return None
            return first.builder.const(result, BOOL if op in COMPARISONS else dtype)
        return _with_constant(op, first, last) if len(args) == 2 else None
    if op == "neg" and first.op == "neg":
        return first.args[0]
    if first is last and len(args) == 2 and dtype.kind != "f":
        if op in ("and", "or", "min", "max"):
            return first
        if op in COMPARISONS:
            return first.builder.const(op in ("le", "eq"), BOOL)
    return None


def select(condition: Scalar, yes: Scalar, no: Scalar) -> Scalar | None:
    if condition.op == "const":
        return yes if condition.detail else no
    if yes is no:
        return yes
    if yes.op == "select" and yes.args[0] is condition:
        return condition.select(yes.args[1], no)
    if no.op == "select" and no.args[0] is condition:
        return condition.select(yes, no.args[2])
    if condition.op == "xor" and condition.args[1].op == "const":
        return condition.args[0].select(no, yes)
    return None


def pack(scalars: Sequence[Scalar]) -> Scalar | None:
    first = scalars[0]
    if all(x is first for x in scalars):
        return first
    if all(x.op == "lane" and (x.args, x.detail) == (first.args, i) for i, x in enumerate(scalars)):
        return first.args[0]
    return None


def cast(op: str, x: Scalar, dtype: np.dtype) -> Scalar | None:
    if x.dtype == dtype:
        return x
    if op == x.op == "bitcast":
        return x.args[0].bitcast(dtype)
    if x.op != "const" or x.detail != x.detail:  # Python may change the bits of a NaN.
        return None
    if op == "bitcast":
        value = np.array(x.detail, x.dtype).view(dtype).item()
        return x.builder.const(value, dtype) if value == value else None
    if x.dtype.kind == "f" and dtype.kind in "iu" and not abs(x.detail) < 2.0**64:
        return None
    value = np.array(x.detail, x.dtype).astype(dtype) if x.dtype.kind in "iu" else x.detail
    if _is_subnormal(x.detail, x.dtype) or _is_subnormal(value, dtype):
        return None
    return x.builder.const(value, dtype)
