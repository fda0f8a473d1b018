"""The elementwise operations of StableHLO and CHLO, by their names without the dialect.

Later versions of JAX make custom calls for two of them, which go by the names of their targets.
"""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxkernels._src.fusion.lanes.builder import Builder
from jaxkernels._src.fusion.lanes.ir import Machine, Scalar
from jaxkernels._src.fusion.scalars import (
    basic,
    complex_functions,
    exponentials,
    floats,
    gamma,
    integers,
    logarithms,
    powers,
    special,
    trigonometry,
)
from jaxkernels._src.fusion.scalars.complex import Complex, Element

_Rule = Callable[..., Element]


def _instruction(name: str) -> _Rule:
    return lambda x, *others: x.builder.apply(name, x, *others)


def _clamp(low: Scalar, x: Scalar, high: Scalar) -> Element:
    kind = x.dtype.kind
    return _RULES["minimum"][kind](_RULES["maximum"][kind](x, low), high)


def _select(flag: Scalar, yes: Any, no: Any) -> Element:
    if isinstance(yes, Complex):
        return complex_functions.select(flag, yes, no)
    return flag.builder.select(flag, yes, no)


def _compare(x: Any, y: Any, *, dtype: np.dtype, attributes: Mapping[str, Any]) -> Scalar:
    direction = attributes["comparison_direction"]
    if isinstance(x, Scalar):
        return basic.compare(x, y, direction, attributes.get("compare_type") == "TOTALORDER")
    # Lexicographic, which for equality is the same as comparing both parts.
    return x.re.eq(y.re).select(
        basic.compare(x.im, y.im, direction), basic.compare(x.re, y.re, direction)
    )


def _convert(x: Element, *, dtype: np.dtype, attributes: Mapping[str, Any]) -> Element:
    if dtype.kind != "c":
        return basic.convert(x.re if isinstance(x, Complex) else x, dtype)
    part = np.finfo(dtype).dtype
    if isinstance(x, Complex):
        return Complex(x.re.convert(part), x.im.convert(part))
    return Complex(x.convert(part), x.builder.const(0, part))


def _bitcast(x: Scalar, *, dtype: np.dtype, attributes: Mapping[str, Any]) -> Scalar:
    return x.bitcast(dtype)


def _reduce_precision(x: Scalar, *, dtype: np.dtype, attributes: Mapping[str, Any]) -> Scalar:
    return basic.reduce_precision(x, attributes["exponent_bits"], attributes["mantissa_bits"])


# By operation and by the kinds of dtype that the first operand may have.
_TABLE: dict[str, dict[str, _Rule]] = {
    "add": {"b": operator.or_, "iufc": operator.add},
    "subtract": {"iufc": operator.sub},
    "multiply": {"b": operator.and_, "iufc": operator.mul},
    "divide": {"iu": integers.divide, "f": operator.truediv, "c": complex_functions.divide},
    "remainder": {"iu": integers.remainder, "f": basic.remainder},
    "negate": {"iufc": operator.neg},
    "square": {"iuf": lambda x: x * x, "c": complex_functions.square},
    "mulhi": {"iu": integers.multiply_high},
    "abs": {"iu": integers.absolute, "f": abs, "c": complex_functions.absolute},
    "sign": {"iu": integers.sign, "f": basic.sign, "c": complex_functions.sign},
    "minimum": {"b": operator.and_, "iu": _instruction("min"), "f": basic.minimum},
    "maximum": {"b": operator.or_, "iu": _instruction("max"), "f": basic.maximum},
    "clamp": {"biuf": _clamp},
    "compare": {"biufc": _compare},
    "select": {"b": _select},
    "and": {"biu": operator.and_},
    "or": {"biu": operator.or_},
    "xor": {"biu": operator.xor},
    "not": {"biu": operator.invert},
    "shift_left": {"iu": integers.shift_left},
    "shift_right_logical": {"iu": integers.shift_right_logical},
    "shift_right_arithmetic": {"iu": integers.shift_right_arithmetic},
    "popcnt": {"iu": _instruction("popcount")},
    "count_leading_zeros": {"iu": _instruction("clz")},
    "convert": {"biufc": _convert},
    "bitcast_convert": {"iuf": _bitcast},
    "reduce_precision": {"f": _reduce_precision},
    "floor": {"f": basic.floor},
    "ceil": {"f": basic.ceil},
    "round_nearest_even": {"f": basic.round_to_even},
    "round_nearest_afz": {"f": basic.round_away_from_zero},
    "is_finite": {"f": floats.is_finite},
    "next_after": {"f": basic.next_after},
    "complex": {"f": Complex},
    "real": {"f": lambda x: x, "c": lambda z: z.re},
    "imag": {"f": lambda x: x.like(0), "c": lambda z: z.im},
    "conj": {"f": lambda x: x, "c": complex_functions.conjugate},
    "fma": {"f": basic.fused_multiply_add},
    "sqrt": {"f": floats.sqrt, "c": complex_functions.sqrt},
    "rsqrt": {"f": lambda x: 1 / floats.sqrt(x), "c": complex_functions.rsqrt},
    "cbrt": {"f": powers.cbrt},
    "power": {"f": powers.power, "c": complex_functions.power},
    "exponential": {"f": exponentials.exp, "c": complex_functions.exp},
    "exponential_minus_one": {"f": exponentials.expm1, "c": complex_functions.expm1},
    "exp2": {"f": exponentials.exp2},
    "logistic": {"f": exponentials.logistic},
    "sinh": {"f": exponentials.sinh},
    "cosh": {"f": exponentials.cosh},
    "tanh": {"f": exponentials.tanh, "c": complex_functions.tanh},
    "log": {"f": logarithms.log, "c": complex_functions.log},
    "log_plus_one": {"f": logarithms.log1p, "c": complex_functions.log1p},
    "log2": {"f": logarithms.log2},
    "asinh": {"f": logarithms.asinh},
    "acosh": {"f": logarithms.acosh},
    "atanh": {"f": logarithms.atanh},
    "sine": {"f": trigonometry.sin},
    "cosine": {"f": trigonometry.cos},
    "tan": {"f": trigonometry.tan, "c": complex_functions.tan},
    "asin": {"f": trigonometry.asin},
    "acos": {"f": trigonometry.acos},
    "atan": {"f": trigonometry.atan},
    "atan2": {"f": trigonometry.atan2},
    "erf": {"f": special.erf},
    "erfc": {"f": special.erfc},
    "erf_inv": {"f": special.erf_inv},
    "bessel_i1e": {"f": special.bessel_i1e},
    "lgamma": {"f": gamma.lgamma},
    "digamma": {"f": gamma.digamma_without_poles},
    "polygamma": {"f": gamma.polygamma},
    "zeta": {"f": gamma.zeta},
    "cpu_lgamma_ffi": {"f": gamma.lgamma},
    "cpu_digamma_ffi": {"f": gamma.digamma},
}
_RULES = {
    op: {kind: rule for kinds, rule in row.items() for kind in kinds} for op, row in _TABLE.items()
}
_WITH_ATTRIBUTES = frozenset(("compare", "convert", "bitcast_convert", "reduce_precision"))
_BINARY = (
    "add subtract multiply divide remainder mulhi minimum maximum and or xor shift_left "
    "shift_right_logical shift_right_arithmetic next_after complex power atan2 polygamma zeta"
)
_ARITY = {"clamp": 3, "fma": 3} | dict.fromkeys(_BINARY.split(), 2)
_DTYPES = frozenset(np.dtype(code) for code in "?bhiqBHIQfdFD")

NAMES = frozenset(_RULES)


def apply(
    op: str, operands: Sequence[Element], dtype: np.dtype, attributes: Mapping[str, Any]
) -> Element:
    """One element of the result, whose type is `dtype`."""
    first = operands[0]
    rule = _RULES[op][first.dtype.kind if isinstance(first, Scalar) else "c"]
    if op in _WITH_ATTRIBUTES:
        return rule(*operands, dtype=dtype, attributes=attributes)
    return rule(*operands)


def supports(op: str, operand_dtypes: Sequence[np.dtype], dtype: np.dtype) -> bool:
    if op not in _RULES or not _DTYPES.issuperset((*operand_dtypes, dtype)):
        return False
    first = operand_dtypes[0]
    if op == "bitcast_convert" and (dtype.kind in "bc" or dtype.itemsize != first.itemsize):
        return False
    if op != "select" and any(other != first for other in operand_dtypes):
        return False
    return first.kind in _RULES[op]


@functools.cache
def cost(op: str, dtype: np.dtype) -> int:
    """Roughly the instructions that it executes, given the type of its first operand."""
    if op in _WITH_ATTRIBUTES or op == "select":
        return 1
    builder = Builder(Machine(vector_bytes=32, registers=16, has_fma=True, has_rounding=True))

    def operand() -> Element:
        if dtype.kind == "c":
            return Complex(*(builder.bound(np.finfo(dtype).dtype, True) for _ in range(2)))
        return builder.bound(dtype, True)

    result = apply(op, [operand() for _ in range(_ARITY.get(op, 1))], dtype, {})
    return _instructions([result] if isinstance(result, Scalar) else [result.re, result.im])


def _instructions(results: Sequence[Scalar]) -> int:
    """Without the rare paths behind `call_if`."""
    pending, seen, total = list(results), set(), 0
    while pending:
        scalar = pending.pop()
        if scalar not in seen:
            seen.add(scalar)
            pending += scalar.args
            if scalar.op == "call":
                total += _instructions(scalar.detail.body.yields)
            total += scalar.op not in ("const", "bound", "bitcast")
    return total
