"""Functions of complex numbers. Where a part is infinite or NaN, they follow XLA and not C."""

import functools
import math

from jaxkernels._src.fusion.lanes.ir import Scalar
from jaxkernels._src.fusion.scalars import basic, exponentials, floats, logarithms, powers
from jaxkernels._src.fusion.scalars.complex import Complex
from jaxkernels._src.fusion.scalars.floats import fma, format_of, is_finite, is_infinite, is_nan
from jaxkernels._src.fusion.scalars.trigonometry import atan2, cos, sin


def select(flag: Scalar, yes: Complex, no: Complex) -> Complex:
    return Complex(flag.select(yes.re, no.re), flag.select(yes.im, no.im))


def _scaled(z: Complex, factor: Scalar | float) -> Complex:
    return Complex(z.re * factor, z.im * factor)


def _is_zero(z: Complex) -> Scalar:
    return z.re.eq(0) & z.im.eq(0)


def _is_finite(z: Complex) -> Scalar:
    return is_finite(z.re) & is_finite(z.im)


def _is_infinite(z: Complex) -> Scalar:
    return is_infinite(z.re) | is_infinite(z.im)


def conjugate(z: Complex) -> Complex:
    return Complex(z.re, -z.im)


def square(z: Complex) -> Complex:
    cancels = is_finite(z.re) & abs(z.re).eq(abs(z.im))
    return Complex(cancels.select(0, (z.re - z.im) * (z.re + z.im)), z.re * z.im * 2)


def _recovered_quotient(a: Scalar, b: Scalar, c: Scalar, d: Scalar) -> Complex:
    """The infinities and zeros that C's Annex G asks for where the formula gives two NaNs."""

    def direction(z: Complex) -> Complex:
        parts = (floats.flip_sign(is_infinite(x).select(x.like(1), 0), x) for x in (z.re, z.im))
        return Complex(*parts)

    z, w, nan = Complex(a, b), Complex(c, d), a.like(math.nan)
    vanishing = _scaled(z * conjugate(direction(w)), 0)
    result = select(_is_finite(z) & _is_infinite(w), vanishing, Complex(nan, nan))
    infinite = _scaled(direction(z) * conjugate(w), math.inf)
    result = select(_is_infinite(z) & _is_finite(w), infinite, result)
    return select(_is_zero(w), _scaled(z, floats.flip_sign(c.like(math.inf), c)), result)


def _recovered_re(*parts: Scalar) -> Scalar:
    return _recovered_quotient(*parts).re


def _recovered_im(*parts: Scalar) -> Scalar:
    return _recovered_quotient(*parts).im


def divide(z: Complex, w: Complex) -> Complex:
    """Smith's algorithm."""
    is_steep = abs(w.re) < abs(w.im)
    small, large = is_steep.select(w.re, w.im), is_steep.select(w.im, w.re)
    ratio = small / large
    denominator = fma(small, ratio, large)
    re = is_steep.select(fma(z.re, ratio, z.im), fma(z.im, ratio, z.re)) / denominator
    im = is_steep.select(fma(z.im, ratio, -z.re), fma(-z.re, ratio, z.im)) / denominator
    recover = functools.partial(re.builder.call_if, is_nan(re) & is_nan(im))
    parts = (z.re, z.im, w.re, w.im)
    return Complex(
        recover(_recovered_re, *parts, usual=re), recover(_recovered_im, *parts, usual=im)
    )


def _sorted_sizes(z: Complex) -> tuple[Scalar, Scalar]:
    return basic.minimum(abs(z.re), abs(z.im)), basic.maximum(abs(z.re), abs(z.im))


def absolute(z: Complex) -> Scalar:
    small, large = _sorted_sizes(z)
    ratio = small / large
    return is_nan(ratio).select(small, large * floats.sqrt(fma(ratio, ratio, 1)))


def sign(z: Complex) -> Complex:
    size = absolute(z)
    return select(_is_zero(z), z, Complex(z.re / size, z.im / size))


def exp(z: Complex) -> Complex:
    size, turn = exponentials.exp(z.re), Complex(cos(z.im), sin(z.im))
    # The size may overflow where the parts do not.
    overflows = size.eq(math.inf)
    root = exponentials.exp(z.re * 0.5)
    result = _scaled(_scaled(turn, overflows.select(root, size)), overflows.select(root, 1))
    undefined_turn = Complex(size, (z.re < 0).select(size, math.nan))
    result = select(is_infinite(z.re) & ~is_finite(z.im), undefined_turn, result)
    return Complex(result.re, z.im.eq(0).select(0, result.im))


def expm1(z: Complex) -> Complex:
    half_sine = sin(z.im * 0.5)
    re = fma(exponentials.expm1(z.re), cos(z.im), fma(half_sine, half_sine * -2, 0))
    return Complex(re, z.im.eq(0).select(0, exponentials.exp(z.re) * sin(z.im)))


def _log_size(z: Complex) -> Scalar:
    small, large = _sorted_sizes(z)
    ratio = small.eq(large).select(1, small / large)
    is_near_one = (large > 0.5) & (large < 1.5)
    excess = is_near_one.select(fma(large - 1, large + 1, small * small), ratio * ratio)
    return fma(logarithms.log1p(excess), 0.5, is_near_one.select(0, logarithms.log(large)))


def log(z: Complex) -> Complex:
    return Complex(_log_size(z), atan2(z.im, z.re))


def log1p(z: Complex) -> Complex:
    shifted = Complex(z.re + 1, z.im)
    is_small = (abs(z.re) < 0.5) & (abs(z.im) < 1)
    # |1 + z|**2 - 1, whose terms cancel on the unit circle around -1.
    (re_square, re_error), (im_square, im_error) = (floats.two_product(x, x) for x in (z.re, z.im))
    total, first_error = floats.two_sum(z.re * 2, im_square)
    total, second_error = floats.two_sum(total, re_square)
    excess = total + (first_error + second_error + re_error + im_error)
    re = is_small.select(logarithms.log1p(excess) * 0.5, _log_size(shifted))
    return Complex(re, atan2(z.im, shifted.re))


def _root_parts(z: Complex) -> tuple[Scalar, Scalar]:
    """The smaller and the larger size of the square root's parts."""
    is_large = basic.maximum(abs(z.re), abs(z.im)) > 1
    # Scaling by a square keeps the sum within range.
    scaled = _scaled(z, is_large.select(z.re.like(1 / 16), 16))
    large = floats.sqrt((abs(scaled.re) + absolute(scaled)) * 0.5)
    large *= is_large.select(z.re.like(4), 1 / 4)
    small = _is_zero(z).select(0, abs(z.im) / (large * 2))
    return is_infinite(z.im).select(large, small), large


def sqrt(z: Complex) -> Complex:
    small, large = _root_parts(z)
    im = (z.re < 0).select(large, small)
    return Complex((z.re < 0).select(small, large), (z.im < 0).select(-im, im))


def rsqrt(z: Complex) -> Complex:
    small, large = _root_parts(z)
    ratio = small / large
    large = 1 / (large * fma(ratio, ratio, 1))
    re, im = (z.re < 0).select(large * ratio, large), (z.re < 0).select(large, large * ratio)
    zero = z.re.like(0)
    re = is_infinite(z.re).select(floats.flip_sign(zero, z.re), is_infinite(z.im).select(0, re))
    result = Complex(re, floats.flip_sign(-_is_infinite(z).select(0, im), z.im))
    return select(_is_zero(z), Complex(zero + math.inf, zero + math.nan), result)


def power(z: Complex, w: Complex) -> Complex:
    size, angle = absolute(z), atan2(z.im, z.re)
    scale = powers.power(size, w.re) * exponentials.exp(-w.im * angle)
    phase = fma(w.re, angle, w.im * logarithms.log(size))
    result = _scaled(Complex(cos(phase), sin(phase)), scale)
    zero, one = z.re.like(0), z.re.like(1)
    result = select(_is_zero(z) & w.im.eq(0) & (w.re > 0), Complex(zero, zero), result)
    is_real_limit = z.re.eq(math.inf) & z.im.eq(0) & w.im.eq(0) & (abs(w.re) > 0)
    result = select(is_real_limit, Complex((w.re > 0).select(z.re, 0), zero), result)
    return select(_is_zero(w) | (z.re.eq(1) & z.im.eq(0)), Complex(one, zero), result)


def tanh(z: Complex) -> Complex:
    """(sinh x cosh x + i sin y cos y) / (sinh(x)**2 + cos(y)**2), in which nothing cancels."""
    sinh, cosh, sine, cosine = (
        exponentials.sinh(z.re),
        exponentials.cosh(z.re),
        sin(z.im),
        cos(z.im),
    )
    denominator = fma(sinh, sinh, cosine * cosine)
    is_flat = abs(z.re) > -math.log(format_of(z.re).eps)
    is_flat &= is_finite(z.im) | is_infinite(z.re)
    re = is_flat.select(floats.flip_sign(z.re.like(1), z.re), sinh * cosh / denominator)
    is_real = z.im.eq(0) | (is_infinite(z.re) & ~is_finite(z.im))
    return Complex(re, is_real.select(0, sine * cosine / denominator))


def tan(z: Complex) -> Complex:
    mirrored = tanh(Complex(z.im, z.re))
    return Complex(mirrored.im, mirrored.re)
