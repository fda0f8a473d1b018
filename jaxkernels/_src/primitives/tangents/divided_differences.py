"""Divided differences of a function at each matrix's ascending eigenvalues.

A quotient of differences loses its digits as the points close in, and an estimate from derivatives
loses them as the points part. The estimate is taken wherever the two agree to within the
quotient's rounding error, so nothing need be known of the scale on which the function varies.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxkernels._src.core.matrices import indices, keep
from jaxkernels._src.core.scaling import over, times


class Samples(NamedTuple):
    """A function and its first two derivatives at some points."""

    values: Array
    slopes: Array
    curvatures: Array


def _roundings(count: int, w: Array) -> float:
    return count * float(jnp.finfo(w.dtype).eps)


def _pair_sums(x: Array) -> Array:
    return x[..., :, None] + x[..., None, :]


def _pair_differences(x: Array) -> Array:
    return x[..., :, None] - x[..., None, :]


def first(w: Array, f: Samples) -> Array:
    """f[w_i, w_j] at [i, j]."""
    gaps = _pair_differences(w)
    tied, distance = gaps == 0, jnp.abs(gaps)
    quotient = over(_pair_differences(f.values), jnp.where(tied, 1, gaps))
    # The trapezoidal rule for the mean slope, with its end correction: exact up to degree 4.
    bend = keep(~tied, _pair_differences(f.curvatures))
    estimate = _pair_sums(f.slopes) / 2 - times(bend, gaps / 12)

    values, slopes, curvatures = (_pair_sums(jnp.abs(x)) for x in f)
    largest = jnp.abs(w).max(-1, keepdims=True, initial=0)[..., None]
    # Where f is nearly straight, allow too for rounding inside it, as in exp(w) - 1.
    straight = distance * curvatures <= _roundings(1, w) ** 0.2 * slopes
    noise = _roundings(2, w) * (values + keep(straight, largest * slopes))
    close = tied | (jnp.abs(estimate - quotient) * distance < noise)
    # Distant points can agree by chance, as for f = 1 + c sin at c = 0, while their derivatives in
    # a parameter of f do not. So those derivatives come from the quotient.
    near = close & (distance <= _roundings(1, w) ** 0.2 * largest)
    correction = lax.stop_gradient(keep(close & ~near, estimate - quotient))
    return jnp.where(near, estimate, quotient) + correction


def second(w: Array, f: Samples) -> Array:
    """f[w_i, w_k, w_j] at [i, k, j]."""
    slopes, gaps = first(w, f), _pair_differences(w)
    ik, kj, ij = slopes[..., :, :, None], slopes[..., None, :, :], slopes[..., :, None, :]
    i, k, j = indices(ik, -3), indices(ik, -2), indices(kj, -1)

    def by_middle(if_k: Array, if_i: Array, if_j: Array) -> Array:
        """Dividing by the widest of the three gaps loses least."""
        otherwise = jnp.where((k - i) * (i - j) >= 0, if_i, if_j)
        return jnp.where((i - k) * (k - j) >= 0, if_k, otherwise)

    def total(x: Array) -> Array:
        return _pair_sums(x)[..., None] + x[..., None, None, :]

    minuend, subtrahend = by_middle(ik, ik, ij), by_middle(kj, ij, kj)
    span = by_middle(gaps[..., :, None, :], gaps[..., None, :, :], gaps[..., :, :, None])
    quotient = over(minuend - subtrahend, jnp.where(span == 0, 1, span))
    estimate = total(f.curvatures) / 6

    largest = jnp.abs(w).max(-1, keepdims=True, initial=0)[..., None, None]
    spread = jnp.abs(_pair_differences(f.curvatures))
    steady = spread[..., None] + spread[..., None, :, :] <= 0.01 * jnp.abs(estimate)
    noise = jnp.abs(minuend) + jnp.abs(subtrahend) + keep(steady, largest * jnp.abs(estimate))
    close = jnp.abs(estimate - quotient) * jnp.abs(span) < _roundings(8, w) * noise
    return jnp.where((span == 0) | close, estimate, quotient)
