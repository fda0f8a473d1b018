"""Exact scaling, for computations that would overflow or underflow at the ends of the range."""

import jax.numpy as jnp
from jax import Array, lax


def power_of_two_below(x: Array) -> Array:
    """A scale that causes no rounding. It and its reciprocal are normal numbers."""
    limits = jnp.finfo(x.dtype)
    bits = jnp.clip(x, limits.tiny, 1 / limits.tiny).view(f"int{limits.bits}")
    return (bits >> limits.nmant << limits.nmant).view(x.dtype)


def magnitude(a: Array, axes: tuple[int, ...] = (-2, -1)) -> Array:
    """A power of two near the largest entry along `axes`, which are kept. It has no derivative.

    It is 1 where the entries are all zero, or not all finite.
    """
    a = lax.stop_gradient(a)
    sizes = jnp.maximum(jnp.abs(a.real), jnp.abs(a.imag))
    largest = sizes.max(axes, keepdims=True, initial=0)
    return power_of_two_below(jnp.where(jnp.isfinite(largest) & (largest > 0), largest, 1))


def times(a: Array, factor: Array) -> Array:
    """`a` times a real factor."""
    return lax.complex(a.real * factor, a.imag * factor) if jnp.iscomplexobj(a) else a * factor


def over(a: Array, divisor: Array) -> Array:
    """`a` over a real divisor, which complex division would square."""
    return lax.complex(a.real / divisor, a.imag / divisor) if jnp.iscomplexobj(a) else a / divisor


def over_huge(a: Array, divisor: Array) -> Array:
    """Like `over`, even if XLA multiplies by the reciprocal and that would underflow."""
    shrink = 1 / power_of_two_below(lax.stop_gradient(divisor))
    return over(times(a, shrink), divisor * shrink)
