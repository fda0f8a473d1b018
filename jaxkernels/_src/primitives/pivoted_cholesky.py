"""The Cholesky factor of a semidefinite matrix, with the largest remaining pivot at each step."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxkernels._src.core import matrices
from jaxkernels._src.core.matrices import adjoint, diagonal_offsets, indices, keep
from jaxkernels._src.core.scaling import over
from jaxkernels._src.factory import derivatives
from jaxkernels._src.factory.kernel import Kernel
from jaxkernels._src.primitives.product import matmul
from jaxkernels._src.primitives.rows import take_rows
from jaxkernels._src.primitives.triangular import trsm


def _column_by_column(a: Array, rtol: Array, *, columns: int) -> list[Array]:
    a = matrices.hermitian_from(a, lower=True)
    finite, rows, n = matrices.all_finite(a), indices(a, -2), a.shape[-1]
    remaining = keep(finite[..., None], matrices.diagonal(a).real)[..., None]
    cutoff = jnp.maximum(remaining.max(-2, keepdims=True, initial=0) * rtol[..., None, None], 0)

    def row(x: Array, i: Array) -> Array:
        return keep(rows == i, x).sum(-2, keepdims=True, dtype=x.dtype)

    def step(k: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        pivot = keep(rows >= k, state[2]).max(-2, keepdims=True)
        active = pivot > cutoff
        largest = jnp.where((rows >= k) & (state[2] == pivot), rows, n).min(-2, keepdims=True)
        chosen = jnp.where(active, largest, k)
        factor, order, remaining = (
            jnp.where(rows == k, row(x, chosen), jnp.where(rows == chosen, row(x, k), x))
            for x in state
        )
        column = take_rows(adjoint(row(a, row(order, k))), order[..., 0])
        root = jnp.sqrt(jnp.where(active, pivot, 1))
        column = over(column - matmul(factor, adjoint(row(factor, k))), root)
        column = keep(active & (rows >= k), jnp.where(rows == k, root.astype(a.dtype), column))
        factor = jnp.where(indices(factor, -1) == k, column, factor)
        return factor, order, remaining - (column * column.conj()).real

    start = jnp.zeros_like(a[..., :columns]), jnp.zeros_like(remaining, jnp.int32) + rows, remaining
    factor, order, _ = (
        lax.fori_loop(jnp.int32(0), jnp.int32(columns), step, start) if columns else start
    )
    rank = (factor != 0).any(-2).sum(-1, dtype=jnp.int32)
    return [matrices.nan_unless(finite, factor), order[..., 0], rank]


PSTRF = Kernel(
    "jaxkernels_pstrf", fallback=_column_by_column, sizes=lambda _, columns: {"r": columns}
)


@derivatives.jvp(PSTRF)
def _pstrf_jvp(primals: Any, tangents: Any, *, columns: int) -> Any:
    # With the pivots and the rank fixed, the leading columns of A are L T^H, where T is L's top.
    factor, order, rank = results = PSTRF(*primals, columns=columns)
    if tangents[0] is None:
        return results, [None] * 3
    da = derivatives.broadcast_like(
        matrices.hermitian_from(tangents[0], lower=True), order[..., None, :] + order[..., None]
    )
    da = take_rows(take_rows(da.mT, order[..., :columns]).mT, order)
    kept = indices(factor, -1) < rank[..., None, None]
    top = jnp.where(kept, factor, matrices.identity_like(factor))[..., :columns, :]
    left = keep(kept, trsm(top, da, lower=True, left=False, transpose=True, conjugate=True))
    both = keep(kept.mT, trsm(top, left[..., :columns, :], lower=True))
    half = jnp.where(diagonal_offsets(both) == 0, both * 0.5, matrices.tril(both))
    return results, [matrices.tril(left - matmul(factor, adjoint(half))), None, None]
