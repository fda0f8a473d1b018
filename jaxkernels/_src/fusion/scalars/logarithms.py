"""Logarithms and powers."""

import math

from jaxkernels._src.fusion.lanes.ir import FLOAT32, Scalar
from jaxkernels._src.fusion.scalars import basic, coefficients, exponentials, floats
from jaxkernels._src.fusion.scalars.floats import bits, fma, format_of, polynomial
from jaxkernels._src.fusion.scalars.inlining import inlined_at_first


def _split(x: Scalar) -> tuple[Scalar, Scalar]:
    """x = 2**k m, with m within a factor sqrt(2) of 1. Returns k, and what it adds to the bits."""
    form = format_of(x)
    offset = bits(x) - form.bits(math.sqrt(0.5))
    scaling = offset & ~form.fraction_mask
    if x.dtype == FLOAT32:
        return (offset.bitcast(form.signed) >> form.fraction_bits).convert(FLOAT32), scaling
    # Before AVX-512, 64-bit integers have neither an arithmetic shift nor a conversion.
    shifted = 2.0**52 + 2**11
    return (offset >> form.fraction_bits ^ form.bits(shifted)).bitcast(x.dtype) - shifted, scaling


def _unscale(x: Scalar, scaling: Scalar) -> Scalar:
    return (bits(x) - scaling).bitcast(x.dtype)


def _log_of_parts(k: Scalar, f: Scalar) -> Scalar:
    """k log 2 + log(1 + f)."""
    table = coefficients.LOG[f.dtype]
    if f.dtype == FLOAT32:
        small = fma(f * f, fma(f, polynomial(f, table), -0.5), f)
    else:
        # log(1 + f) = 2 atanh(s), and 2 s = f - s f.
        s = f / (f + 2)
        small = fma(s, fma(s * s, polynomial(s * s, table), -f), f)
    return fma(k, math.log(2), small)


@inlined_at_first
def log(x: Scalar) -> Scalar:
    k, scaling = _split(x)
    # The special values enter through k, which is ready long before the polynomial.
    k = (x > 0).select((x < math.inf).select(k, x), x.eq(0).select(x.like(-math.inf), math.nan))
    return _log_of_parts(k, _unscale(x, scaling) - 1)


@inlined_at_first
def log1p(x: Scalar) -> Scalar:
    k, scaling = _split(x + 1)
    # (1 + x) / 2**k - 1 without the sum's rounding error. Unlike 1 / 2**k, 4 / 2**k is normal.
    f = _unscale(x, scaling) + fma(_unscale(x.like(4), scaling), 0.25, -1)
    special = (x < -1).select(math.nan, x.eq(-1).select(-math.inf, x))
    return ((x > -1) & (x < math.inf) & x.ne(0)).select(_log_of_parts(k, f), special)


def precise_log(x: Scalar) -> tuple[Scalar, Scalar]:
    """The logarithm of a positive finite number as the sum of two, with ten more bits."""
    k, scaling = _split(x)
    f = _unscale(x, scaling) - 1
    inverse = 1 / (f + 2)
    s = f.apply("rounded_mul", inverse)
    s_error = floats.residual(fma(s, -2, f), s, f) * inverse
    # 2 atanh(s) = 2 s + 2 s**3 / 3 + ..., and the first two terms need two words each.
    square, square_error = floats.two_product(s, s)
    cube, cube_error = floats.two_product(square, s)
    two_thirds = format_of(x).round(2 / 3)
    cubic, cubic_error = floats.two_product(cube, two_thirds)
    series = fma(square, polynomial(square, coefficients.PRECISE_LOG[x.dtype]), _third_error(x))
    low = fma(fma(square_error, s, cube_error), two_thirds, cubic_error)
    low = fma(s_error, fma(fma(square, square, square), 2, 2), low)
    log_2_high, log_2_low = coefficients.LOG_2[x.dtype]
    high, first_error = floats.fast_two_sum(k * log_2_high, s + s)
    high, second_error = floats.fast_two_sum(high, cubic)
    low = fma(cube, series, fma(k, log_2_low, low) + (first_error + second_error))
    return floats.fast_two_sum(high, low)


def _third_error(x: Scalar) -> float:
    """What rounding takes from 2/3."""
    rounded = format_of(x).round(2 / 3)
    return math.fsum((2, -rounded, -rounded, -rounded)) / 3


@inlined_at_first
def _general_power(x: Scalar, y: Scalar) -> Scalar:
    size, largest = abs(x), format_of(x).max
    high, low = precise_log(size)
    high = (size < math.inf).select(size.eq(0).select(-math.inf, high), size)
    # With y finite, (-1) ** inf is 1.
    finite_y = floats.at_least(floats.at_most(y, largest), -largest)
    product, error = floats.two_product(high, finite_y)
    result = exponentials.exp_of_sum(product, fma(low, finite_y, error))
    is_whole = basic.round_to_even(y).eq(y)
    is_odd = is_whole & basic.round_to_even(y * 0.5).ne(y * 0.5)
    result = floats.flip_sign(result, is_odd.select(x, 0))
    result = ((x < 0) & (x > -math.inf) & ~is_whole).select(math.nan, result)
    return (x.eq(1) | y.eq(0)).select(1, result)


def power(x: Scalar, y: Scalar) -> Scalar:
    exponent = floats.constant(y)
    if exponent == 0:
        return x.like(1)
    if exponent in (1, 2, 3, 4):
        return x if exponent == 1 else x * x * power(x, y - 2)
    if exponent == -1:
        return 1 / x
    return _general_power(x, y)
