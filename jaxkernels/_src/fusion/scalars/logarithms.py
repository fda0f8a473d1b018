"""Logarithms and the inverse hyperbolic functions."""

import math

from jaxkernels._src.fusion.lanes.ir import FLOAT32, Scalar
from jaxkernels._src.fusion.scalars import coefficients, floats
from jaxkernels._src.fusion.scalars.floats import bits, fma, format_of, polynomial
from jaxkernels._src.fusion.scalars.inlining import inlined_at_first, unless_in_library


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


def _log1p_tail(f: Scalar) -> tuple[Scalar, Scalar]:
    """Two factors of log(1 + f) - f, with 1 + f within a factor sqrt(2) of 1."""
    terms = coefficients.LOG[f.dtype]
    if f.dtype == FLOAT32:
        return f * f, fma(f, polynomial(f, terms), -0.5)
    # log(1 + f) = 2 atanh(s), and 2 s = f - s f.
    s = f / (f + 2)
    return s, fma(s * s, polynomial(s * s, terms), -f)


def _log_of_parts(k: Scalar, f: Scalar) -> Scalar:
    """k log 2 + log(1 + f)."""
    return fma(k, math.log(2), fma(*_log1p_tail(f), f))


def _with_special_values(k: Scalar, x: Scalar) -> Scalar:
    """They enter a logarithm through k, which is ready long before the polynomial."""
    not_positive = x.eq(0).select(x.like(-math.inf), math.nan)
    return (x > 0).select((x < math.inf).select(k, x), not_positive)


def ordinary_log(x: Scalar) -> Scalar:
    """For numbers that are known to be positive and finite."""
    k, scaling = _split(x)
    return _log_of_parts(k, _unscale(x, scaling) - 1)


@unless_in_library("log")
@inlined_at_first
def log(x: Scalar) -> Scalar:
    k, scaling = _split(x)
    return _log_of_parts(_with_special_values(k, x), _unscale(x, scaling) - 1)


def log2_parts(x: Scalar) -> tuple[Scalar, Scalar]:
    """The nearest integer to the logarithm of a positive finite number, and the rest."""
    k, scaling = _split(x)
    f = _unscale(x, scaling) - 1
    high, low = coefficients.LOG2_E[x.dtype]
    first, second = _log1p_tail(f)
    return k, fma(f, high, fma(first * high, second, f * low))


@unless_in_library("log2")
@inlined_at_first
def log2(x: Scalar) -> Scalar:
    k, rest = log2_parts(x)
    return _with_special_values(k, x) + rest


@unless_in_library("log1p")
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
    two_thirds, two_thirds_error = coefficients.TWO_THIRDS[x.dtype]
    cubic, cubic_error = floats.two_product(cube, two_thirds)
    series = fma(square, polynomial(square, coefficients.PRECISE_LOG[x.dtype]), two_thirds_error)
    low = fma(fma(square_error, s, cube_error), two_thirds, cubic_error)
    low = fma(s_error, fma(fma(square, square, square), 2, 2), low)
    log_2_high, log_2_low = coefficients.LOG_2[x.dtype]
    high, first_error = floats.fast_two_sum(k * log_2_high, s + s)
    high, second_error = floats.fast_two_sum(high, cubic)
    low = fma(cube, series, fma(k, log_2_low, low) + (first_error + second_error))
    return floats.fast_two_sum(high, low)


@unless_in_library("asinh")
@inlined_at_first
def asinh(x: Scalar) -> Scalar:
    size = abs(x)
    is_large = size > 1 / format_of(x).eps
    result = log1p(is_large.select(size, size + x * x / (floats.sqrt(fma(x, x, 1)) + 1)))
    return floats.flip_sign(result + is_large.select(x.like(math.log(2)), 0), x)


@unless_in_library("acosh")
@inlined_at_first
def acosh(x: Scalar) -> Scalar:
    excess = x - 1
    is_large = x > 1 / format_of(x).eps
    result = log1p(is_large.select(x, excess + floats.sqrt(fma(excess, excess, excess * 2))))
    return (x < 1).select(math.nan, result + is_large.select(x.like(math.log(2)), 0))


@unless_in_library("atanh")
@inlined_at_first
def atanh(x: Scalar) -> Scalar:
    size = abs(x)
    return floats.flip_sign(log1p(size * 2 / (1 - size)) * 0.5, x)
