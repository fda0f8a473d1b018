"""Balancing: an exact similarity that evens out the norms of rows and columns."""

from typing import Any

from jax import Array, lax

from jaxkernels._src.core.matrices import indices
from jaxkernels._src.core.scaling import over, times
from jaxkernels._src.factory import derivatives
from jaxkernels._src.factory.kernel import Kernel
from jaxkernels._src.primitives.fallbacks.absent import no_stock_route
from jaxkernels._src.primitives.product import matmul

GEBAL = Kernel("jaxkernels_gebal", fallback=no_stock_route("balancing"))


def permutation_mask(a: Array, origins: Array) -> Array:
    """In the shape of `a`, true in row origins[j] of each column j."""
    return indices(a, -2) == origins[..., None, :]


@derivatives.jvp(GEBAL)
def _gebal_jvp(primals: Any, tangents: Any, *, permute: bool, scale: bool) -> Any:
    """The permutation and the factors are piecewise constant."""
    (a,), (da,) = primals, tangents
    b, factors, origins = GEBAL(a, permute=permute, scale=scale)
    if permute:
        p = permutation_mask(a, origins).astype(a.dtype)
        da = matmul(matmul(p.mT, da), p)
    fixed = lax.stop_gradient(factors)
    db = over(times(da, fixed[..., None, :]), fixed[..., :, None])
    return [b, factors, origins], [db, None, None]
