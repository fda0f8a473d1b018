"""Tools for floating-point functions: bit fields, polynomials and error-free arithmetic."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from jaxkernels._src.fusion.lanes.ir import FLOAT32, FLOAT64, Operand, Scalar


class Format:
    def __init__(self, dtype: np.dtype) -> None:
        info = np.finfo(dtype)
        self.dtype = dtype
        self.unsigned = np.dtype(f"u{dtype.itemsize}")
        self.signed = np.dtype(f"i{dtype.itemsize}")
        self.fraction_bits = int(info.nmant)
        self.fraction_mask = (1 << self.fraction_bits) - 1
        self.sign_mask = 1 << info.bits - 1
        self.bias = int(info.maxexp) - 1
        self.eps, self.tiny, self.max = float(info.eps), float(info.tiny), float(info.max)
        # Adding this rounds a small number to an integer, which the sum's low bits then hold.
        self.rounder = 1.5 / self.eps

    def bits(self, value: float) -> int:
        return int(np.array(value, self.dtype).view(self.unsigned))


_FORMATS = {dtype: Format(dtype) for dtype in (FLOAT32, FLOAT64)}


def format_of(x: Scalar) -> Format:
    return _FORMATS[x.dtype]


def constant(x: Scalar) -> float | None:
    """The value of x, if it is known while compiling."""
    return x.detail if x.op == "const" else None


def bits(x: Scalar) -> Scalar:
    return x.bitcast(format_of(x).unsigned)


def sign_bit(x: Scalar) -> Scalar:
    return bits(x) & format_of(x).sign_mask


def has_sign_bit(x: Scalar) -> Scalar:
    return x.bitcast(format_of(x).signed) < 0


def flip_sign(x: Scalar, source: Scalar) -> Scalar:
    """x, negated if `source` has its sign bit set."""
    return (bits(x) ^ sign_bit(source)).bitcast(x.dtype)


def is_nan(x: Scalar) -> Scalar:
    return x.ne(x)


def is_finite(x: Scalar) -> Scalar:
    return abs(x) < math.inf


def is_infinite(x: Scalar) -> Scalar:
    return abs(x).eq(math.inf)


def at_most(x: Scalar, limit: Operand) -> Scalar:
    """One instruction on x86. A NaN in x stays."""
    return (x > limit).select(limit, x)


def at_least(x: Scalar, limit: Operand) -> Scalar:
    return (x < limit).select(limit, x)


def sqrt(x: Scalar) -> Scalar:
    return x.apply("sqrt")


def fma(x: Scalar, y: Operand, z: Operand) -> Scalar:
    return x.apply("fma", y, z)


def horner(x: Scalar, coefficients: Sequence[Operand]) -> Scalar:
    """The polynomial whose constant term comes first."""
    highest_first = map(x.like, reversed(coefficients))
    return functools.reduce(lambda total, term: fma(x, total, term), highest_first)


def polynomial(x: Scalar, coefficients: Sequence[Operand]) -> Scalar:
    """The same by Estrin's scheme, whose chain of dependent operations is shorter."""
    terms = list(coefficients)
    while len(terms) > 3:
        pairs = range(0, len(terms), 2)
        terms, x = [horner(x, terms[i : i + 2]) for i in pairs], x * x
    return horner(x, terms)


def careful_polynomial(x: Scalar, coefficients: Sequence[Operand]) -> Scalar:
    """Horner's rule rounds less, so it takes the two largest terms."""
    return horner(x, [*coefficients[:2], polynomial(x, coefficients[2:])])


def fast_two_sum(large: Scalar, small: Scalar) -> tuple[Scalar, Scalar]:
    """The rounded sum and its error. `large` is zero or has the larger exponent."""
    total = large + small
    return total, (large - total) + small


def two_sum(x: Scalar, y: Scalar) -> tuple[Scalar, Scalar]:
    total = x + y
    share = total - x
    return total, (x - (total - share)) + (y - share)


def _halves(x: Scalar) -> tuple[Scalar, Scalar]:
    """Veltkamp's splitting would overflow far sooner than rounding the bits does."""
    dropped = format_of(x).fraction_bits // 2 + 1
    high = ((bits(x) + (1 << dropped - 1)) & (-1 << dropped)).bitcast(x.dtype)
    return high, x - high


def two_product(x: Scalar, y: Operand) -> tuple[Scalar, Scalar]:
    """The rounded product and its error."""
    product = x.apply("rounded_mul", y)
    if x.builder.machine.has_fma:
        return product, fma(x, y, -product)
    (x_high, x_low), (y_high, y_low) = _halves(x), _halves(x.like(y))
    return product, (x_high * y_high - product) + x_high * y_low + x_low * y_high + x_low * y_low


def residual(target: Scalar, x: Scalar, y: Operand) -> Scalar:
    """`target - x * y`, rounded once, where the two nearly cancel."""
    if x.builder.machine.has_fma:
        return fma(-x, y, target)
    product, error = two_product(x, y)
    return (target - product) - error


def power_of_two(rounded: Scalar, offset: int = 0) -> Scalar:
    """2 ** (k + offset), given k plus the format's `rounder`."""
    form = format_of(rounded)
    return ((bits(rounded) + (form.bias + offset)) << form.fraction_bits).bitcast(rounded.dtype)


def scale(x: Scalar, rounded: Scalar) -> Scalar:
    """x * 2 ** k, given k plus the format's `rounder`. Both x and the result must be normal."""
    return (bits(x) + (bits(rounded) << format_of(x).fraction_bits)).bitcast(x.dtype)
