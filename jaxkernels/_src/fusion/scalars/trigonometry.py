"""Sine, cosine, tangent and their inverses."""

import math

import numpy as np

from jaxkernels._src.fusion.lanes.ir import FLOAT32, FLOAT64, INT64, Scalar
from jaxkernels._src.fusion.scalars import coefficients, floats, integers
from jaxkernels._src.fusion.scalars.floats import bits, fma, format_of, polynomial
from jaxkernels._src.fusion.scalars.inlining import inlined_at_first, unless_in_library

# Up to here, a few words of pi / 2 reduce an angle accurately.
_MODERATE = {FLOAT32: 2.0**17, FLOAT64: 2.0**23}


def _reduce(x: Scalar) -> tuple[Scalar, Scalar]:
    """x = k pi / 2 + r. Returns an integer whose two low bits are those of k, and r."""
    rounder = format_of(x).rounder
    rounded = fma(x, 2 / math.pi, rounder)
    k, r = rounded - rounder, x
    if x.builder.machine.has_fma:
        words = coefficients.HALF_PI[x.dtype]
    else:
        words = coefficients.HALF_PI_IN_SHORT_WORDS[x.dtype]
        k, r = k.convert(FLOAT64), r.convert(FLOAT64)
    for word in words:
        r = fma(k, -word, r)
    return bits(rounded), r.convert(x.dtype)


def _reduce_huge(x: Scalar) -> tuple[Scalar, Scalar]:
    """The same for a positive float64, after Payne and Hanek.

    The significand is multiplied by the 192 bits of 2 / pi that give neither whole turns nor a
    negligible amount.
    """
    builder, form = x.builder, format_of(x)
    significand = bits(x) & form.fraction_mask | 2**52
    # The table starts with a word of zeros, and the window two bits above the binary point.
    start = (bits(x) >> 52).apply("max", form.bias) - (form.bias + 52 + 2 - 64)
    table = builder.table(np.array(coefficients.TWO_OVER_PI_BITS, np.uint64))
    words = [builder.load(table, (start >> 6).bitcast(INT64), i) for i in range(4)]
    shift = start & 63
    window = [words[i] << shift | words[i + 1] >> 1 >> 63 - shift for i in range(3)]
    middle = significand * window[1]
    low = middle + integers.multiply_high(significand, window[2])
    high = significand * window[0] + integers.multiply_high(significand, window[1])
    high += (low < middle).select(high.like(1), 0)

    # What follows the two bits of k is a signed fraction. Each piece converts exactly.
    pieces = (
        (high << 2).bitcast(INT64) >> 14,
        (high & 2**12 - 1) << 38 | low >> 26,
        low & 2**26 - 1,
    )
    first, second, third = (piece.bitcast(INT64).convert(FLOAT64) for piece in pieces)
    fraction, error = floats.fast_two_sum(first * 2.0**-50, second * 2.0**-100)
    half_pi, half_pi_error, _ = coefficients.HALF_PI[FLOAT64]
    r, r_error = floats.two_product(fraction, half_pi)
    r += fma(fma(third, 2.0**-126, error), half_pi, fma(fraction, half_pi_error, r_error))
    return high + 2**61 >> 62, (x < math.inf).select(r, math.nan)


def _small_sin_and_cos(r: Scalar) -> tuple[Scalar, Scalar]:
    square = r * r
    # Adding +0 keeps the sign of sin(-0).
    sine = fma(r, fma(square, polynomial(square, coefficients.SIN[r.dtype]), 0), r)
    return sine, fma(square, fma(square, polynomial(square, coefficients.COS[r.dtype]), -0.5), 1)


def _sin_of_parts(k: Scalar, r: Scalar) -> Scalar:
    sine, cosine = _small_sin_and_cos(r)
    negative = (k << 8 * r.dtype.itemsize - 2).bitcast(r.dtype)
    return floats.flip_sign((k & 1).eq(0).select(sine, cosine), negative)


def _tan_of_parts(k: Scalar, r: Scalar) -> Scalar:
    sine, cosine = _small_sin_and_cos(r)
    is_even = (k & 1).eq(0)
    return is_even.select(sine, -cosine) / is_even.select(cosine, sine)


def _huge_sin(x: Scalar) -> Scalar:
    result = _sin_of_parts(*_reduce_huge(abs(x).convert(FLOAT64)))
    return floats.flip_sign(result.convert(x.dtype), x)


def _huge_cos(x: Scalar) -> Scalar:
    k, r = _reduce_huge(abs(x).convert(FLOAT64))
    return _sin_of_parts(k + 1, r).convert(x.dtype)


def _huge_tan(x: Scalar) -> Scalar:
    result = _tan_of_parts(*_reduce_huge(abs(x).convert(FLOAT64)))
    return floats.flip_sign(result.convert(x.dtype), x)


def _is_huge(x: Scalar) -> Scalar:
    return abs(x) > _MODERATE[x.dtype]


@unless_in_library("sin")
@inlined_at_first
def sin(x: Scalar) -> Scalar:
    return x.builder.call_if(_is_huge(x), _huge_sin, x, usual=_sin_of_parts(*_reduce(x)))


@unless_in_library("cos")
@inlined_at_first
def cos(x: Scalar) -> Scalar:
    """All but the last few operations are those of `sin`, so the pair costs little more."""
    k, r = _reduce(x)
    return x.builder.call_if(_is_huge(x), _huge_cos, x, usual=_sin_of_parts(k + 1, r))


@unless_in_library("tan")
@inlined_at_first
def tan(x: Scalar) -> Scalar:
    return x.builder.call_if(_is_huge(x), _huge_tan, x, usual=_tan_of_parts(*_reduce(x)))


def sin_and_cos_of_half_turns(x: Scalar) -> tuple[Scalar, Scalar]:
    """sin(pi x) and cos(pi x), for |x| up to a half."""
    is_small = abs(x) <= 0.25
    sine, cosine = _small_sin_and_cos(is_small.select(abs(x), 0.5 - abs(x)) * math.pi)
    return floats.flip_sign(is_small.select(sine, cosine), x), is_small.select(cosine, sine)


def _angle(quarter_turns: Scalar, rest: Scalar) -> Scalar:
    high, low, _ = coefficients.HALF_PI[rest.dtype]
    return fma(quarter_turns, high, fma(quarter_turns, low, rest))


def _small_atan(t: Scalar) -> Scalar:
    """For |t| up to 1."""
    square = t * t
    first, *others = coefficients.ATAN[t.dtype]
    return fma(t * square, fma(square, polynomial(square, others), first), t)


@unless_in_library("atan")
@inlined_at_first
def atan(x: Scalar) -> Scalar:
    is_steep = abs(x) > 1
    rest = _small_atan(is_steep.select(-1 / abs(x), abs(x)))
    return floats.flip_sign(_angle(is_steep.select(x.like(1), 0), rest), x)


@unless_in_library("atan2")
@inlined_at_first
def atan2(y: Scalar, x: Scalar) -> Scalar:
    is_steep = abs(y) > abs(x)
    ratio = is_steep.select(-abs(x), abs(y)) / is_steep.select(abs(y), abs(x))
    # 0 / 0 and inf / inf have angles too.
    ratio = abs(x).eq(abs(y)).select(y.eq(0).select(y.like(0), 1), ratio)
    quarter_turns = is_steep.select(1, floats.has_sign_bit(x).select(y.like(2), 0))
    return floats.flip_sign(_angle(quarter_turns, floats.flip_sign(_small_atan(ratio), x)), y)


def _asin_parts(x: Scalar) -> tuple[Scalar, Scalar]:
    """Whether |x| is below a half, and then asin |x|; otherwise acos |x|."""
    is_small = abs(x) < 0.5
    square = is_small.select(x * x, fma(abs(x), -0.5, 0.5))
    leading = is_small.select(abs(x), floats.sqrt(square) * 2)
    return is_small, fma(leading * square, polynomial(square, coefficients.ASIN[x.dtype]), leading)


@unless_in_library("asin")
@inlined_at_first
def asin(x: Scalar) -> Scalar:
    is_small, angle = _asin_parts(x)
    high, low, _ = coefficients.HALF_PI[x.dtype]
    return floats.flip_sign(is_small.select(angle, high - angle + low), x)


@unless_in_library("acos")
@inlined_at_first
def acos(x: Scalar) -> Scalar:
    is_small, angle = _asin_parts(x)
    angle = floats.flip_sign(angle, x)
    quarter_turns = is_small.select(1, (x < 0).select(x.like(2), 0))
    return _angle(quarter_turns, is_small.select(-angle, angle))
