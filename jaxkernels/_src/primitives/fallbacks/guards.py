"""Making stock JAX's iterative decompositions keep the contract."""

from collections.abc import Callable, Sequence

import jax.numpy as jnp
from jax import Array

from jaxkernels._src.core import matrices, scaling


def guarded(decompose: Callable[[Array], Sequence[Array]], a: Array) -> list[Array]:
    """Runs `decompose`, which returns real values and then vectors, and appends a status.

    It sees only finite matrices of moderate size: LAPACK's SVD never returns from an infinity.
    """
    finite = matrices.all_finite(a)
    scale = scaling.magnitude(a)
    values, *vectors = decompose(
        scaling.times(matrices.keep(finite[..., None, None], a), 1 / scale)
    )
    converged = jnp.isfinite(values).all(-1)
    for x in vectors:
        converged &= matrices.all_finite(x)
    status = jnp.where(converged, jnp.int32(0), jnp.int32(matrices.STATUS_UNCONVERGED))
    return [
        *(matrices.nan_unless(finite & converged, x) for x in (values * scale[..., 0], *vectors)),
        matrices.with_input_status(status, finite),
    ]
