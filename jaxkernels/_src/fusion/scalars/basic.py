"""Exact operations on floats: ordering, rounding, remainders and conversions."""

import math

import numpy as np

from jaxkernels._src.fusion.lanes.ir import BOOL, FLOAT32, FLOAT64, Scalar
from jaxkernels._src.fusion.scalars import floats
from jaxkernels._src.fusion.scalars.floats import bits, constant, format_of
from jaxkernels._src.fusion.scalars.inlining import unless_in_library

_RELATIONS = {"EQ": "eq", "NE": "ne", "LT": "lt", "LE": "le", "GT": "lt", "GE": "le"}


def _total_order_key(x: Scalar) -> Scalar:
    form = format_of(x)
    signed = x.bitcast(form.signed)
    return (signed < 0).select(signed ^ form.sign_mask - 1, signed)


def compare(x: Scalar, y: Scalar, direction: str, total_order: bool = False) -> Scalar:
    if direction[0] == "G":
        x, y = y, x
    relation = _RELATIONS[direction]
    if x.dtype == BOOL:
        if relation in ("eq", "ne"):
            return x ^ y if relation == "ne" else ~(x ^ y)
        return ~x & y if relation == "lt" else ~x | y
    if total_order and x.dtype.kind == "f":
        x, y = _total_order_key(x), _total_order_key(y)
    return x.apply(relation, y)


def minimum(x: Scalar, y: Scalar) -> Scalar:
    """NaN wins, and -0 is less than +0."""
    if x.op == "const":
        x, y = y, x
    limit = constant(y)
    if limit is not None and not math.isnan(limit):
        return (x >= y if limit == 0 and np.signbit(limit) else x > y).select(y, x)
    # The two differ only for a NaN or opposite zeros, and the union of their bits suits both.
    return (bits(floats.at_most(x, y)) | bits(floats.at_most(y, x))).bitcast(x.dtype)


def maximum(x: Scalar, y: Scalar) -> Scalar:
    if x.op == "const":
        x, y = y, x
    limit = constant(y)
    if limit is not None and not math.isnan(limit):
        return (x <= y if limit == 0 and not np.signbit(limit) else x < y).select(y, x)
    return -minimum(-x, -y)  # In a reduction, most of the negations cancel.


def sign(x: Scalar) -> Scalar:
    return floats.flip_sign((abs(x) > 0).select(1, abs(x) * 0), x)


def round_to_even(x: Scalar) -> Scalar:
    if x.builder.machine.has_rounding:
        return x.apply("rint")
    whole = 1 / format_of(x).eps
    return (abs(x) < whole).select(floats.flip_sign(abs(x) + whole - whole, x), x)


def is_whole(x: Scalar) -> Scalar:
    """Infinities are."""
    return round_to_even(x).eq(x)


def is_even(x: Scalar) -> Scalar:
    return (round_to_even(x * 0.5) * 2).eq(x)


def floor(x: Scalar) -> Scalar:
    if x.builder.machine.has_rounding:
        return x.apply("floor")
    nearest = round_to_even(x)
    return (nearest > x).select(nearest - 1, nearest)


def ceil(x: Scalar) -> Scalar:
    return x.apply("ceil") if x.builder.machine.has_rounding else -floor(-x)


def round_away_from_zero(x: Scalar) -> Scalar:
    # Adding a whole half would round the number just below a half up to 1.
    return floats.flip_sign(floor(abs(x) + (0.5 - format_of(x).eps / 4)), x)


def _long_remainder(x: Scalar, y: Scalar) -> Scalar:
    """|x| mod |y| by long division of the significands."""
    if x.dtype == FLOAT32:
        return _long_remainder(x.convert(FLOAT64), y.convert(FLOAT64)).convert(FLOAT32)
    builder, form = x.builder, format_of(x)
    x_exponent, y_exponent = (bits(each) >> form.fraction_bits for each in (x, y))
    dividend, divisor = (bits(each) & form.fraction_mask | 2**52 for each in (x, y))
    valid = (x < math.inf) & (y > 0)

    def step(carried: list[Scalar]) -> list[Scalar]:
        rest, places = carried
        shift = places.apply("min", 11)
        return [(rest << shift).apply("rem", divisor), places - shift]

    rest, _ = builder.loop(
        [dividend.apply("rem", divisor), (valid & (x >= y)).select(x_exponent - y_exponent, 0)],
        lambda carried: builder.any(carried[1].ne(0)),
        step,
        [x.varying] * 2,
    )
    unit = (y_exponent << form.fraction_bits).bitcast(FLOAT64)
    result = rest.bitcast(form.signed).convert(FLOAT64) * form.eps * unit
    return valid.select((x < y).select(x, result), math.nan)


@unless_in_library("fmod")
def remainder(x: Scalar, y: Scalar) -> Scalar:
    """C's `fmod`."""
    form, size, modulus = format_of(x), abs(x), abs(y)
    quotient = size / modulus
    rest = floats.residual(size, quotient + form.rounder - form.rounder, modulus)
    rest = (rest < 0).select(rest + modulus, rest)
    # The residual is exact unless the quotient is long, or a product overflows or underflows.
    extreme = (modulus < form.tiny / form.eps**2) | (modulus > form.max * form.eps)
    hard = (quotient > 0.25 / form.eps) | extreme
    return floats.flip_sign(x.builder.call_if(hard, _long_remainder, size, modulus, usual=rest), x)


def _emulated_fma(x: Scalar, y: Scalar, z: Scalar) -> Scalar:
    """Boldo and Melquiond's rounding to odd, on operands scaled to be near 1."""
    form = format_of(x)
    width, reach = form.fraction_bits, 2 * form.fraction_bits + 8

    def exponent(value: Scalar) -> Scalar:
        return (bits(abs(value)) >> width).bitcast(form.signed) - form.bias

    def with_exponent(value: Scalar, power: Scalar) -> Scalar:
        rest = value.bitcast(form.signed) & (form.sign_mask | form.fraction_mask)
        return (rest | ((power + form.bias) << width)).bitcast(x.dtype)

    shift = exponent(x) + exponent(y)
    gap, zero = exponent(z) - shift, shift.like(0)
    product, product_error = floats.two_product(with_exponent(x, zero), with_exponent(y, zero))
    addend = z.eq(0).select(0, with_exponent(z, gap.apply("max", -reach).apply("min", reach)))
    total, total_error = floats.two_sum(product, addend)
    low, lost = floats.two_sum(total_error, product_error)
    truncated = floats.has_sign_bit(floats.flip_sign(lost, low)).select(bits(low) - 1, bits(low))
    result = total + lost.eq(0).select(low, (truncated | 1).bitcast(x.dtype))
    for part in (shift >> 1, shift - (shift >> 1)):
        result = result.apply("rounded_mul", with_exponent(x.like(1), part))
    result = (((gap > reach) & z.ne(0)) | ~floats.is_finite(z)).select(z, result)
    ordinary = floats.is_finite(x) & floats.is_finite(y) & x.ne(0) & y.ne(0)
    return ordinary.select(result, x * y + z)


def fused_multiply_add(x: Scalar, y: Scalar, z: Scalar) -> Scalar:
    """Rounded once, on any machine."""
    if x.builder.machine.has_fma:
        return floats.fma(x, y, z)
    return x.builder.call(_emulated_fma, x, y, z)


def next_after(x: Scalar, target: Scalar) -> Scalar:
    """Integers tell the sign and the size, because floats would take subnormals for zero."""
    form, pattern = format_of(x), bits(x)
    size = pattern & ~form.sign_mask
    if constant(target) == math.inf:
        stepped = (pattern > form.sign_mask).select(pattern - 1, size + 1)
        return (x < target).select(stepped.bitcast(x.dtype), x)
    if constant(target) == -math.inf:
        stepped = (x.bitcast(form.signed) > 0).select(pattern - 1, (pattern | form.sign_mask) + 1)
        return (x > target).select(stepped.bitcast(x.dtype), x)
    inward = (x < target) ^ ~floats.has_sign_bit(x)
    stepped = inward.select(pattern - 1, pattern + 1)
    stepped = size.eq(0).select(floats.sign_bit(target) | 1, stepped)
    result = x.eq(target).select(target, stepped.bitcast(x.dtype))
    return (floats.is_nan(x) | floats.is_nan(target)).select(math.nan, result)


def convert(x: Scalar, dtype: np.dtype) -> Scalar:
    """Floats saturate to an integer's range, and NaN becomes 0."""
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return x.convert(dtype)
    info = np.iinfo(dtype)
    too_large = x >= float(info.max + 1)
    within = (x < float(info.max + 1)).select(floats.at_least(x, float(info.min)), 0)
    return too_large.select(info.max, within.convert(dtype))


def reduce_precision(x: Scalar, exponent_bits: int, mantissa_bits: int) -> Scalar:
    form, pattern = format_of(x), bits(x)
    dropped = form.fraction_bits - mantissa_bits
    if dropped > 0:
        ties_to_even = (pattern >> dropped & 1) + ((1 << dropped - 1) - 1)
        pattern = (pattern + ties_to_even) & (-1 << dropped)
    result = pattern.bitcast(x.dtype)
    bias = (1 << exponent_bits - 1) - 1
    if bias < form.bias:
        size = abs(result)
        size = (size < 2.0 ** (1 - bias)).select(0, size)
        result = floats.flip_sign((size >= 2.0 ** (bias + 1)).select(math.inf, size), x)
    return floats.is_nan(x).select(x, result)
