"""Changing a Cholesky factor for a term of rank one."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxkernels._src.core import matrices
from jaxkernels._src.core.matrices import adjoint, indices, keep, triu
from jaxkernels._src.core.scaling import magnitude, over
from jaxkernels._src.factory import derivatives, stock
from jaxkernels._src.factory.kernel import Kernel
from jaxkernels._src.primitives.product import matmul
from jaxkernels._src.primitives.triangular import trsm


def _rotate_rows(r: Array, w: Array, *, downdate: bool) -> list[Array]:
    columns = indices(w, -1)

    def rotate(state: tuple[Array, Array], old: Array) -> Any:
        k, z = state
        f, g = (keep(columns == k, x).sum(-1, keepdims=True) for x in (old, z.conj()))
        idle, unit = g == 0, magnitude(jnp.concatenate([f, g], -1), (-1,))
        f, g = over(f, unit), over(g, unit)
        p, q = jnp.abs(f), jnp.abs(g)
        length = jnp.sqrt((p - q) * (p + q) if downdate else p * p + q * q)
        c, s = jnp.where(idle, 1, over(f, length)), keep(~idle, over(g, length))
        row = c.conj() * old + (-s if downdate else s) * z
        z = (z - s.conj() * row) / c.conj() if downdate else c * z - s.conj() * old
        row = jnp.where((columns == k) & ~idle, (length * unit).astype(r.dtype), row)
        return (k + 1, keep(columns > k, z)), row

    rows = lax.scan(rotate, (jnp.int32(0), w.conj()), jnp.moveaxis(triu(r), -2, 0))[1]
    factor = jnp.moveaxis(rows, 0, -2)
    return [matrices.nan_unless(matrices.all_finite(factor), factor)]


CHOLESKY_UPDATE = Kernel("jaxkernels_cholesky_update", fallback=_rotate_rows)


@derivatives.jvp(CHOLESKY_UPDATE)
def _update_jvp(primals: Any, tangents: Any, *, downdate: bool) -> Any:
    # With F the new factor, F^-H dA F^-1 = G + G^H, where G = dF F^-1 is upper triangular.
    (r, w), (dr, dw) = primals, tangents
    (factor,) = CHOLESKY_UPDATE(r, w, downdate=downdate)

    def term(x: Array, dx: Array) -> Array:
        x, dx = (trsm(factor, y, lower=False, left=False) for y in (x, dx))
        return matmul(adjoint(x), dx)

    terms = [] if dr is None else [term(triu(r), triu(dr))]
    if dw is not None:
        terms.append(term(w.conj()[..., None, :], (-dw if downdate else dw).conj()[..., None, :]))
    both = sum(terms[1:], terms[0])
    both += adjoint(both)
    half = jnp.where(matrices.diagonal_offsets(both) == 0, both * 0.5, triu(both))
    return [factor], [matmul(half, factor)]


@stock.replaces("cholesky_update")
def _replace_cholesky_update(r: Any, w: Any) -> stock.Replacement:
    return stock.Replacement(CHOLESKY_UPDATE, {"downdate": False})
