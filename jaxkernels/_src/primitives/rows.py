"""Choosing rows of a stack of matrices, on any mesh."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxkernels._src.core.matrices import indices
from jaxkernels._src.primitives.product import matmul


def take_rows(a: Array, rows: Array) -> Array:
    """a[..., rows[..., i], :], with the batch shapes broadcast."""
    spec = jax.typeof(a).sharding.spec
    if any(
        axis is not None for axis in (*spec.partitions, *jax.typeof(rows).sharding.spec.partitions)
    ):
        # Gathers have no general rule on an Explicit mesh.
        return matmul((rows[..., None] == indices(a, -2).mT).astype(a.dtype), a)
    return jnp.take_along_axis(a, rows[..., None], axis=-2, mode="promise_in_bounds")
