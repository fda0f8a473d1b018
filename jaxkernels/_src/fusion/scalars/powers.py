"""Powers and cube roots."""

import math

from jaxkernels._src.fusion.lanes.ir import Scalar
from jaxkernels._src.fusion.scalars import basic, exponentials, floats, logarithms
from jaxkernels._src.fusion.scalars.floats import fma, format_of
from jaxkernels._src.fusion.scalars.inlining import inlined_at_first, unless_in_library


def _any_power(x: Scalar, y: Scalar) -> Scalar:
    size, huge = abs(x), format_of(x).max / 4
    high, low = logarithms.precise_log(size)
    high = (size < math.inf).select(size.eq(0).select(-math.inf, high), size)
    finite_y = floats.at_least(floats.at_most(y, huge), -huge)  # (-1) ** inf is 1.
    product, error = floats.two_product(high, finite_y)
    result = exponentials.exp_of_sum(product, fma(low, finite_y, error))
    result = floats.flip_sign(result, (basic.is_whole(y) & ~basic.is_even(y)).select(x, 0))
    result = ((x < 0) & (x > -math.inf) & ~basic.is_whole(y)).select(math.nan, result)
    return (x.eq(1) | y.eq(0)).select(1, result)


@unless_in_library("pow")
@inlined_at_first
def _general_power(x: Scalar, y: Scalar) -> Scalar:
    """The special cases are a third of the work, and most programs meet none of them."""
    high, low = logarithms.precise_log(x)
    product, error = floats.two_product(high, y)
    correction = fma(low, y, error)
    usual = exponentials.moderate_exp(product, correction)
    is_usual = (x > 0) & (x < math.inf) & (abs(product) < -math.log(format_of(x).tiny) - 1)
    if not x.builder.machine.has_fma:
        is_usual &= ~floats.is_nan(error)  # Splitting the largest exponents overflows.
    return x.builder.call_if(~is_usual, _any_power, x, y, usual=usual)


@unless_in_library("pow")
@inlined_at_first
def _root(x: Scalar, y: Scalar) -> Scalar:
    """For 0 < |y| < 0.99, where the result cannot overflow and log2(x) needs no second word."""
    rounder = format_of(x).rounder
    k, rest = logarithms.log2_parts(x)
    product, error = floats.two_product(k, y)
    rounded = fma(rest, y, product) + rounder
    r = fma(rest, y, error) + (product - (rounded - rounder))
    result = floats.scale(exponentials.small_exp2(r), rounded)
    at_zero, at_infinity = ((y > 0).select(x.like(a), b) for a, b in ((0, math.inf), (math.inf, 0)))
    result = (x > 0).select(result, x.eq(0).select(at_zero, math.nan))
    return floats.is_infinite(x).select(at_infinity, result)


def _whole_power(x: Scalar, exponent: int) -> Scalar:
    if exponent < 0:
        return _whole_power(1 / x, -exponent)
    if exponent < 2:
        return x if exponent else x.like(1)
    return _whole_power(x, exponent // 2) * _whole_power(x, exponent - exponent // 2)


def power(x: Scalar, y: Scalar) -> Scalar:
    exponent = floats.constant(y)
    if exponent in (-2, -1, 0, 1, 2, 3, 4):  # Beyond these, the rounding errors add up.
        return _whole_power(x, int(exponent))
    if exponent in (-1.5, -0.5, 0.5, 1.5):
        base = x.eq(-math.inf).select(math.inf, x + 0)  # Adding turns -0 into +0.
        if exponent == -1.5:
            return 1 / base / floats.sqrt(base)
        root = floats.sqrt(base)
        return root if exponent == 0.5 else 1 / root if exponent < 0 else base * root
    if exponent is not None and format_of(x).tiny <= abs(exponent) < 0.99:
        return _root(x, y)
    return _general_power(x, y)


@unless_in_library("cbrt")
@inlined_at_first
def cbrt(x: Scalar) -> Scalar:
    size = abs(x)
    estimate = exponentials.moderate_exp(logarithms.ordinary_log(size) * (1 / 3))
    root = fma(size / (estimate * estimate) - estimate, 1 / 3, estimate)  # Newton's step.
    return ((size > 0) & (size < math.inf)).select(floats.flip_sign(root, x), x)
