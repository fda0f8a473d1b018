"""The exponential and the hyperbolic functions."""

import math

from jaxkernels._src.fusion.lanes.ir import FLOAT32, FLOAT64, Scalar
from jaxkernels._src.fusion.scalars import coefficients, floats
from jaxkernels._src.fusion.scalars.floats import at_least, fma, format_of, polynomial
from jaxkernels._src.fusion.scalars.inlining import inlined_at_first, unless_in_library

# The least and greatest numbers whose exponentials are normal.
_RANGE = {
    FLOAT32: (-87.33654022216797, 88.72283172607422),
    FLOAT64: (-708.3964185322641, 709.782712893384),
}


def _reduce(x: Scalar) -> tuple[Scalar, Scalar]:
    """x = k log 2 + r. Returns k plus the format's `rounder`, and r."""
    rounder = format_of(x).rounder
    high, low = coefficients.LOG_2[x.dtype]
    rounded = fma(x, 1 / math.log(2), rounder)
    k = rounded - rounder
    return rounded, fma(k, -low, fma(k, -high, x))


def _small_expm1(r: Scalar) -> Scalar:
    return fma(r * r, polynomial(r, coefficients.EXPM1[r.dtype]), r)


def moderate_exp(x: Scalar, correction: Scalar | None = None) -> Scalar:
    """For results that are known to be normal. See `exp_of_sum` for the correction."""
    rounded, r = _reduce(x)
    r = r if correction is None else r + correction
    return floats.scale(fma(r * r, polynomial(r, coefficients.EXP[x.dtype]), r) + 1, rounded)


def exp_of_sum(x: Scalar, correction: Scalar) -> Scalar:
    """exp(x + correction), for a correction of the order of x's rounding error."""
    least, greatest = _RANGE[x.dtype]
    rounded, r = _reduce(x)
    # The correction may decide whether the result is in range, so a multiplication does.
    result = _scale_widely(_small_expm1(r + correction) + 1, rounded)
    return (x >= least - 1).select((x > greatest + 1).select(math.inf, result), at_least(x, 0))


def _scale_widely(x: Scalar, rounded: Scalar) -> Scalar:
    """As `floats.scale`, but it overflows and underflows properly, for |k| below twice the bias."""
    form = format_of(x)
    half = floats.bits(rounded) >> 1
    rest = floats.bits(rounded) - half
    return floats.scale(x, half.bitcast(form.dtype)) * floats.power_of_two(rest.bitcast(form.dtype))


@unless_in_library("exp")
@inlined_at_first
def exp(x: Scalar) -> Scalar:
    least, greatest = _RANGE[x.dtype]
    return (x <= greatest).select((x < least).select(0, moderate_exp(x)), x + math.inf)


def small_exp2(r: Scalar) -> Scalar:
    """For |r| up to a half."""
    first, *others = coefficients.EXP2[r.dtype]
    return fma(r, fma(r, polynomial(r, others), first), 1)


@unless_in_library("exp2")
@inlined_at_first
def exp2(x: Scalar) -> Scalar:
    form = format_of(x)
    rounded = x + form.rounder
    result = floats.scale(small_exp2(x - (rounded - form.rounder)), rounded)
    return (x < form.bias + 1).select((x < 1 - form.bias).select(0, result), x + math.inf)


@unless_in_library("expm1")
@inlined_at_first
def expm1(x: Scalar) -> Scalar:
    rounded, r = _reduce(at_least(x, -40))
    half = floats.power_of_two(rounded, -1)  # The whole power may overflow.
    result = fma(half, _small_expm1(r), half - 0.5) * 2
    result = (x > _RANGE[x.dtype][1]).select(math.inf, result)
    return (abs(x) < format_of(x).eps / 4).select(x, result)


def logistic(x: Scalar) -> Scalar:
    return 1 / (exp(-x) + 1)


@inlined_at_first  # Even on a GPU, whose own function branches and so cannot overlap with another.
def tanh(x: Scalar) -> Scalar:
    """By the addition formula, with |x| = k log(2) / 2 + r and 2**k known exactly."""
    rounder, size = format_of(x).rounder, floats.at_most(abs(x), 20)
    rounded = fma(size, 2 / math.log(2), rounder)
    # One word of log 2 is enough: the function flattens faster than the error grows.
    r = fma(rounded - rounder, -math.log(2) / 2, size)
    square = r * r
    small = fma(r * square, polynomial(square, coefficients.TANH[x.dtype]), r)
    power = floats.power_of_two(rounded)
    below, above = power - 1, power + 1
    return floats.flip_sign(fma(above, small, below) / fma(below, small, above), x)


def _hyperbolic_parts(x: Scalar) -> tuple[Scalar, Scalar, Scalar, Scalar]:
    """With |x| = k log 2 + r: sinh(k log 2) / 2, cosh(k log 2) / 2, sinh r and cosh r - 1."""
    rounder = format_of(x).rounder
    rounded, r = _reduce(floats.at_most(abs(x), _RANGE[x.dtype][1] + 0.9))
    growing = floats.power_of_two(rounded, -2)
    decaying = floats.power_of_two(2 * rounder - floats.at_most(rounded, rounder + 60), -2)
    square, terms = r * r, coefficients.EXPM1[x.dtype]
    odd = fma(r * square, polynomial(square, terms[1::2]), r)
    return growing - decaying, growing + decaying, odd, square * polynomial(square, terms[::2])


@unless_in_library("sinh")
@inlined_at_first
def sinh(x: Scalar) -> Scalar:
    half_sinh, half_cosh, odd, even = _hyperbolic_parts(x)
    result = (fma(half_cosh, odd, half_sinh * even) + half_sinh) * 2
    return (abs(x) < format_of(x).eps).select(x, floats.flip_sign(result, x))


@unless_in_library("cosh")
@inlined_at_first
def cosh(x: Scalar) -> Scalar:
    half_sinh, half_cosh, odd, even = _hyperbolic_parts(x)
    return (fma(half_sinh, odd, half_cosh * even) + half_cosh) * 2
