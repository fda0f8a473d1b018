"""Exact scaling, for computations that would overflow or underflow at the ends of the range."""

import jax.numpy as jnp
from jax import Array, lax


def magnitude(a: Array) -> Array:
    """A power of two near each matrix's largest entry, of shape (..., 1, 1), with no derivative.

    It and its reciprocal are normal numbers. It is 1 for a zero or non-finite matrix.
    """
    a = lax.stop_gradient(a)
    sizes = jnp.maximum(jnp.abs(a.real), jnp.abs(a.imag))
    largest = sizes.max((-2, -1), keepdims=True, initial=0)
    limits = jnp.finfo(largest.dtype)
    largest = jnp.where(jnp.isfinite(largest) & (largest > 0), largest, 1)
    bits = jnp.clip(largest, limits.tiny, 1 / limits.tiny).view(f"int{limits.bits}")
    return (bits >> limits.nmant << limits.nmant).view(largest.dtype)


def times(a: Array, factor: Array) -> Array:
    """`a` times a real factor."""
    return lax.complex(a.real * factor, a.imag * factor) if jnp.iscomplexobj(a) else a * factor


def over(a: Array, divisor: Array) -> Array:
    """`a` over a real divisor, which complex division would square."""
    return lax.complex(a.real / divisor, a.imag / divisor) if jnp.iscomplexobj(a) else a / divisor
