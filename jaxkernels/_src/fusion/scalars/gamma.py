"""The logarithm of the gamma function, its derivatives, and Hurwitz's zeta function."""

import math

from jaxkernels._src.fusion.lanes.ir import FLOAT64, Scalar
from jaxkernels._src.fusion.scalars import (
    basic,
    coefficients,
    exponentials,
    floats,
    logarithms,
    powers,
    trigonometry,
)
from jaxkernels._src.fusion.scalars.floats import careful_polynomial, fma, format_of, polynomial
from jaxkernels._src.fusion.scalars.inlining import (
    inlined_at_first,
    never_inlined,
    unless_in_library,
)

_ASYMPTOTIC = 6.5  # From here on, Stirling's series. Below, the recurrence leads into [1, 2.5].
_STEPS = range(1, 5)
_ZETA_TERMS = 10


def _steps_down(x: Scalar) -> Scalar:
    """How often the recurrence lowers x, which is -1 if it raises x."""
    rounder = format_of(x).rounder
    return (x < 1).select(-1, floats.at_least(x + (rounder - 2) - rounder, 0))


def _positive_lgamma(x: Scalar) -> Scalar:
    steps = _steps_down(x)
    product = x.like(1)
    for step in _STEPS:
        product = (steps >= step).select(product * (x - step), product)
    is_far = x >= _ASYMPTOTIC
    log = logarithms.log((is_far | (x < 1)).select(x, product))

    zeros = (x - (steps + 1)) * (x - (steps + 2))
    ratio = careful_polynomial(x - (steps + 1.75), coefficients.LGAMMA_NEAR[x.dtype])
    near = fma(zeros, ratio, (x < 1).select(-log, log))
    inverse = 1 / x
    series = polynomial(inverse * inverse, coefficients.LGAMMA_FAR[x.dtype])
    far = fma(x - 0.5, log - 1, fma(inverse, series, (math.log(2 * math.pi) - 1) / 2))
    return is_far.select(far, near)


def _negative_lgamma(x: Scalar) -> Scalar:
    """By reflection, whose terms cancel near the function's zeros."""
    size = abs(x).convert(FLOAT64)
    sine, _ = trigonometry.sin_and_cos_of_half_turns(size - basic.round_to_even(size))
    result = -logarithms.log(abs(sine) * size * (1 / math.pi)) - _positive_lgamma(size)
    result = (size < 2.0**-60).select(-logarithms.log(size), result)  # The product may underflow.
    return (size < 2.0**52).select(result, math.inf).convert(x.dtype)


@unless_in_library("lgamma")
@inlined_at_first
def lgamma(x: Scalar) -> Scalar:
    return x.builder.call_if(x < 0, _negative_lgamma, x, usual=_positive_lgamma(x))


def _positive_digamma(x: Scalar) -> Scalar:
    steps = _steps_down(x)
    # The recurrence's sum of reciprocals, as one fraction.
    numerator, denominator = x.like(0), x.like(1)
    for step in _STEPS:
        numerator = (steps >= step).select(fma(numerator, x - step, denominator), numerator)
        denominator = (steps >= step).select(denominator * (x - step), denominator)
    is_far = x >= _ASYMPTOTIC
    is_outside = is_far | (x < 1)
    quotient = is_outside.select(-1, numerator) / is_outside.select(x, denominator)

    root, root_error = coefficients.DIGAMMA_ROOT[x.dtype]
    ratio = careful_polynomial(x - (steps + 1.75), coefficients.DIGAMMA_NEAR[x.dtype])
    near = fma(x - (steps + root) - root_error, ratio, quotient)
    series = polynomial(quotient * quotient, coefficients.DIGAMMA_FAR[x.dtype])
    return is_far.select(fma(quotient, fma(quotient, series, 0.5), logarithms.log(x)), near)


def _negative_digamma(x: Scalar) -> Scalar:
    wide = x.convert(FLOAT64)
    sine, cosine = trigonometry.sin_and_cos_of_half_turns(wide - basic.round_to_even(wide))
    result = _positive_digamma(1 - wide) - cosine * math.pi / sine
    return sine.eq(0).select(math.nan, result).convert(x.dtype)


@inlined_at_first
def digamma(x: Scalar) -> Scalar:
    return x.builder.call_if(x < 0, _negative_digamma, x, usual=_positive_digamma(x))


def digamma_without_poles(x: Scalar) -> Scalar:
    """In the versions of JAX that emit CHLO's operation, it is NaN at zero."""
    return x.eq(0).select(math.nan, digamma(x))


@never_inlined
def zeta(s: Scalar, q: Scalar) -> Scalar:
    """Some terms of the sum, and Euler and Maclaurin's formula for the rest."""
    power = never_inlined(powers.power)
    total = power(q, -s)
    for term in range(1, _ZETA_TERMS):
        total += power(q + term, -s)
    start = q + _ZETA_TERMS
    integral, inverse = power(start, 1 - s), 1 / start
    series = s.like(0)
    for i, ratio in reversed(list(enumerate(coefficients.EVEN_BERNOULLI_OVER_FACTORIAL))):
        series = fma(series, (s + (2 * i + 1)) * (s + (2 * i + 2)) * (inverse * inverse), ratio)
    rest = integral * fma(inverse, fma(s * inverse, series, 0.5), 1 / (s - 1))
    result = integral.eq(0).select(total, total + rest)

    result = ((s < 1) | ((q <= 0) & ~basic.is_whole(s))).select(math.nan, result)
    at_pole = basic.is_even(s).select(s.like(math.inf), math.nan)
    return s.eq(1).select(math.inf, ((q <= 0) & basic.is_whole(q)).select(at_pole, result))


@never_inlined
def polygamma(order: Scalar, x: Scalar) -> Scalar:
    factorial = basic.round_to_even(exponentials.exp(lgamma(order + 1)))
    result = basic.is_even(order).select(-factorial, factorial) * zeta(order + 1, x)
    result = order.eq(0).select(digamma(x), result)
    return (basic.is_whole(order) & (order >= 0)).select(result, math.nan)
