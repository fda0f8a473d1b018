"""The error functions and a Bessel function."""

import math

from jaxkernels._src.fusion.lanes.ir import FLOAT32, FLOAT64, Scalar
from jaxkernels._src.fusion.scalars import coefficients, exponentials, floats, logarithms
from jaxkernels._src.fusion.scalars.floats import fma, polynomial
from jaxkernels._src.fusion.scalars.inlining import (
    inlined_at_first,
    never_inlined,
    unless_in_library,
)

_ERF_IS_ONE = {FLOAT32: 4, FLOAT64: 6}
_ERFC_IS_ZERO = {FLOAT32: 10, FLOAT64: 28}
# Of 1 - x**2. Beyond it lie 0.2% and 0.1% of normal deviates.
_ERF_INV_TAIL = {FLOAT32: math.exp(-5.5), FLOAT64: math.exp(-6.25)}


def _enlarged(x: Scalar, excess: Scalar) -> Scalar:
    """x (1 + excess). On its own, the product of x and the excess might underflow."""
    return fma(x, excess, x) if x.builder.machine.has_fma else x * (excess + 1)


@unless_in_library("erf")
@inlined_at_first
def erf(x: Scalar) -> Scalar:
    size = floats.at_most(abs(x), _ERF_IS_ONE[x.dtype])
    near = _enlarged(size, floats.careful_polynomial(x * x, coefficients.ERF_NEAR[x.dtype]))
    exponent = fma(-size, size, polynomial(size - 1, coefficients.ERF_FAR[x.dtype]))
    return floats.flip_sign((size >= 1).select(1 - exponentials.moderate_exp(exponent), near), x)


@unless_in_library("erfc")
@inlined_at_first
def erfc(x: Scalar) -> Scalar:
    size = floats.at_most(abs(x), _ERFC_IS_ZERO[x.dtype])
    excess = floats.careful_polynomial((size - 3) / (size + 3), coefficients.ERFC[x.dtype])
    gaussian = exponentials.exp_of_sum(*floats.two_product(-size, size))
    result = fma(gaussian, excess, gaussian) / fma(size, 2, 1)
    return (x < 0).select(2 - result, result)


def _one_minus_square(x: Scalar) -> Scalar:
    return fma(-x, x, 1) if x.builder.machine.has_fma else (1 - x) * (1 + x)


def _erf_inv_tail(x: Scalar) -> Scalar:
    root = floats.sqrt(-logarithms.ordinary_log(_one_minus_square(x)))
    rest = polynomial(1 / root - 0.3125, coefficients.ERF_INV_FAR[x.dtype])
    return (abs(x) < 1).select(root + rest, abs(x).eq(1).select(x.like(math.inf), math.nan)) * x


@inlined_at_first
def erf_inv(x: Scalar) -> Scalar:
    """In Giles's variable, -log(1 - x**2). A NaN passes through the last multiplication."""
    gap = _one_minus_square(x)
    shifted = -2 - logarithms.ordinary_log(gap)
    excess = floats.careful_polynomial(shifted, coefficients.ERF_INV_NEAR[x.dtype])
    usual = (excess + 1) * x  # A fused operation would lose the sign of zero.
    return x.builder.call_if(gap < _ERF_INV_TAIL[x.dtype], _erf_inv_tail, x, usual=usual)


@never_inlined
def bessel_i1e(x: Scalar) -> Scalar:
    size = abs(x)
    square = size * size
    series = fma(square, floats.horner(square, coefficients.BESSEL_NEAR[x.dtype]), 0.5)
    near = series * size * exponentials.moderate_exp(-size)
    far = floats.horner(1 / size, coefficients.BESSEL_FAR[x.dtype]) / floats.sqrt(size)
    return floats.flip_sign((size < 12).select(near, far), x)
