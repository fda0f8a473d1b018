"""Integer operations, with XLA's results where the machine's are undefined."""

import numpy as np

from jaxkernels._src.fusion.lanes.ir import FLOAT64, Scalar


def _width(x: Scalar) -> int:
    return 8 * x.dtype.itemsize


def _unsigned(x: Scalar) -> Scalar:
    return x.bitcast(f"u{x.dtype.itemsize}")


def _safe_divisor(x: Scalar, y: Scalar) -> Scalar:
    """1 where the division would trap."""
    traps = y.eq(0)
    if x.dtype.kind == "i":
        traps |= x.eq(np.iinfo(x.dtype).min) & y.eq(-1)
    return traps.select(1, y)


def _divides_as_floats(x: Scalar, y: Scalar) -> bool:
    """Vectors have no integer division, and float64's is exact for 32 bits."""
    return _width(x) <= 32 and y.op != "const" and (x.varying or y.varying)


def _quotient(x: Scalar, y: Scalar) -> Scalar:
    if _divides_as_floats(x, y):
        return (x.convert(FLOAT64) / y.convert(FLOAT64)).convert(x.dtype)
    return x / y


def divide(x: Scalar, y: Scalar) -> Scalar:
    return y.eq(0).select(-1, _quotient(x, _safe_divisor(x, y)))


def remainder(x: Scalar, y: Scalar) -> Scalar:
    divisor = _safe_divisor(x, y)
    if _divides_as_floats(x, divisor):
        return y.eq(0).select(x, x - _quotient(x, divisor) * divisor)
    return y.eq(0).select(x, x.apply("rem", divisor))


def absolute(x: Scalar) -> Scalar:
    return x.apply("max", -x) if x.dtype.kind == "i" else x


def sign(x: Scalar) -> Scalar:
    return x.apply("min", 1).apply("max", -1 if x.dtype.kind == "i" else 0)


def shift_left(x: Scalar, count: Scalar) -> Scalar:
    return (_unsigned(count) < _width(x)).select(x << count, 0)


def shift_right_logical(x: Scalar, count: Scalar) -> Scalar:
    count = _unsigned(count)
    return (count < _width(x)).select(_unsigned(x) >> count, 0).bitcast(x.dtype)


def shift_right_arithmetic(x: Scalar, count: Scalar) -> Scalar:
    signed = x.bitcast(f"i{x.dtype.itemsize}")
    count = _unsigned(count).apply("min", _width(x) - 1)
    return (signed >> count.bitcast(signed.dtype)).bitcast(x.dtype)


def multiply_high(x: Scalar, y: Scalar) -> Scalar:
    """The upper half of the full product."""
    if _width(x) < 64:
        wide = f"{x.dtype.kind}{2 * x.dtype.itemsize}"
        return (x.convert(wide) * y.convert(wide) >> _width(x)).convert(x.dtype)
    if x.dtype.kind == "i":
        high = multiply_high(_unsigned(x), _unsigned(y)).bitcast(x.dtype)
        return high - (x < 0).select(y, 0) - (y < 0).select(x, 0)
    mask = 2**32 - 1
    x_high, x_low, y_high, y_low = x >> 32, x & mask, y >> 32, y & mask
    first = x_high * y_low + (x_low * y_low >> 32)
    second = x_low * y_high + (first & mask)
    return x_high * y_high + (first >> 32) + (second >> 32)
