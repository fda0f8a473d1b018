"""General solves and inverses, fused with their factorisation."""

from typing import Any

from jax import Array

from jaxkernels._src.core import matrices
from jaxkernels._src.core.problem import is_static
from jaxkernels._src.factory import derivatives
from jaxkernels._src.factory.derivatives import minus
from jaxkernels._src.factory.kernel import Kernel
from jaxkernels._src.primitives.lu import GETRF, getrs
from jaxkernels._src.primitives.product import matmul
from jaxkernels._src.routing import MOST_FUSED_COLUMNS


def _solve_factored(lu: Array, pivots: Array, status: Array, b: Array) -> list[Array]:
    return [getrs(lu, pivots, b), matrices.with_input_status(status, matrices.all_finite(b))]


def _factor_then_solve(a: Array, b: Array) -> list[Array]:
    lu, pivots, status = GETRF(a)
    return _solve_factored(lu, pivots, status, b)


def _unfuse(a: Array, b: Array) -> list[Array] | None:
    """A shared matrix is factored once, and many right-hand sides are spread over the machine."""
    shared = any(
        matrix != full and full != 1
        for matrix, full in zip(a.shape[:-2], b.shape[:-2], strict=True)
    )
    n, k = b.shape[-2:]
    wide = is_static(n, k) and k > max(n, MOST_FUSED_COLUMNS)
    return _factor_then_solve(a, b) if shared or wide else None


GESV = Kernel("jaxkernels_gesv", fallback=_factor_then_solve, rewrite=_unfuse)
INV = Kernel("jaxkernels_inv", fallback=lambda a: _factor_then_solve(a, matrices.identity_like(a)))


@derivatives.jvp(GESV)
def _gesv_jvp(primals: Any, tangents: Any) -> Any:
    (a, b), (da, db) = primals, tangents
    lu, pivots, status = GETRF(a)
    x, status = _solve_factored(lu, pivots, status, b)
    return [x, status], [getrs(lu, pivots, minus(db, None if da is None else matmul(da, x))), None]


@derivatives.jvp(INV)
def _inv_jvp(primals: Any, tangents: Any) -> Any:
    inverse, status = INV(*primals)
    return [inverse, status], [-matmul(matmul(inverse, tangents[0]), inverse), None]


# Reached only by `jax.linear_transpose`: derivatives go through GETRS.
@derivatives.transpose(GESV)
def _gesv_transpose(a: Array, cotangent: Array) -> Array:
    return GESV(a.mT, cotangent)[0]
