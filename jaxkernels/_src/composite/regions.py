"""Choosing the eigenvalues that a sorted Schur form puts first."""

from collections.abc import Collection

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


def region(
    function: str, name: str, alpha: Array, beta: Array, closed: Collection[str] = ()
) -> Array:
    """Whether alpha / beta is in a half plane, or in or outside the unit circle, for beta >= 0.

    The regions in `closed` include their border. Infinity lies only outside the circle.
    """
    if name in ("lhp", "rhp"):
        value, border = jnp.where(beta > 0, alpha.real, 0), jnp.zeros_like(beta)
    elif name in ("iuc", "ouc"):
        value, border = jnp.abs(alpha), beta
    else:
        raise ValueError(
            f"{function}: sort must be 'lhp', 'rhp', 'iuc', 'ouc' or a function, got {name!r}"
        )
    less, more = (value, border) if name in ("lhp", "iuc") else (border, value)
    return less <= more if name in closed else less < more


def as_choice(function: str, answer: ArrayLike, values: Array) -> Array:
    """Checks what a user's `sort` returned for these eigenvalues."""
    chosen = jnp.asarray(answer)
    if chosen.dtype != bool or chosen.shape not in (values.shape, ()):
        raise TypeError(
            f"{function}: sort must return a boolean for each eigenvalue, in shape "
            f"{values.shape}, got {chosen.dtype} of shape {chosen.shape}"
        )
    return jnp.zeros_like(values, bool) | chosen
