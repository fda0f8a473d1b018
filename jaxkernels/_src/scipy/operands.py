"""For functions of several matrices whose batches broadcast."""

import functools

import jax.numpy as jnp
from jax import Array, lax

from jaxkernels._src.core.matrices import keep
from jaxkernels._src.primitives.tangents.linear_maps import varying_alike


def check_core(function: str, name: str, x: Array, core: tuple[int, ...], model: str) -> None:
    if x.shape[-2:] != core:
        raise ValueError(
            f"{function}: {name} must have shape (..., {core[0]}, {core[1]}) to match {model}, "
            f"got {x.shape}"
        )


def with_one_batch(*arrays: Array) -> list[Array]:
    """Broadcasts matrices' batch axes, and how they are sharded."""
    rank = max(x.ndim for x in arrays)
    aligned = varying_alike(*(lax.expand_dims(x, range(rank - x.ndim)) for x in arrays))
    everywhere = functools.reduce(
        jnp.logical_and,
        (jnp.isfinite(x[..., :0, :0]).all((-2, -1), keepdims=True) for x in aligned),
    )
    return [keep(everywhere, x) for x in aligned]
