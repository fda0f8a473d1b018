"""Stock JAX's Householder QR, redone where it went wrong.

On a GPU it squares entries without scaling. When a rank-deficient matrix leaves a column of
rounding errors so small that they underflow, that reflector is not unitary.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxkernels._src.core import matrices
from jaxkernels._src.core.matrices import diagonal_offsets, indices, keep
from jaxkernels._src.core.scaling import magnitude, over, times


def _sum_of_squares(x: Array) -> Array:
    """Of each column."""
    return (x * x.conj()).real.sum(-2, keepdims=True)


def _reflect_column(j: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
    a, taus = state
    j = j.astype(jnp.int32)
    rows, columns = indices(a, -2), indices(a, -1)
    column = lax.dynamic_slice_in_dim(a, j, 1, -1)
    scale = magnitude(keep(rows >= j, column))
    x = times(keep(rows >= j, column), 1 / scale)
    head, tail = keep(rows == j, x).sum(-2, keepdims=True), keep(rows > j, x)
    needed = (tail != 0).any(-2, keepdims=True) | (head.imag != 0)
    beta = -jnp.copysign(jnp.sqrt(_sum_of_squares(x)), head.real)
    gap = head - beta.astype(a.dtype)
    tau = keep(needed, over(-gap, beta))
    v = jnp.where(rows == j, jnp.ones((), a.dtype), keep(needed, tail / gap))
    reflected = a - tau.conj() * v * (v.conj() * a).sum(-2, keepdims=True)
    packed = jnp.where(rows == j, (beta * scale).astype(a.dtype), v)
    a = jnp.where(
        needed & (columns == j) & (rows >= j), packed, jnp.where(columns > j, reflected, a)
    )
    return a, jnp.where(indices(taus, -1) == j, tau[..., 0], taus)


def _all_unitary(qr: Array, tau: Array) -> Array:
    """I - tau v v^H is unitary if |tau|^2 |v|^2 = 2 Re(tau)."""
    lengths = _sum_of_squares(matrices.unit_lower(qr[..., : tau.shape[-1]]))[..., 0, :]
    defect = jnp.abs((tau * tau.conj()).real * lengths - 2 * tau.real)
    rows = jnp.asarray(qr.shape[-2], defect.dtype)
    return (defect <= (24 + 4 * jnp.sqrt(rows)) * jnp.finfo(defect.dtype).eps).all(-1)


def checked_geqrf(
    a: Array, finish: Callable[[Array, Array], list[Array]] = lambda qr, tau: [qr, tau]
) -> list[Array]:
    """Returns what `finish` makes of the reflectors.

    That comes before the check, for which the host must wait, so the GPU is not left idle.
    """
    if 0 in a.shape[-2:]:
        return finish(a, a[..., :0, :0].sum(-1))
    scale = magnitude(a, axes=(-2,))  # Scaling a column changes no reflector.
    a = times(a, 1 / scale)
    transposed, tau = jnp.linalg.qr(a, mode="raw")
    qr = transposed.mT
    wrong = matrices.all_finite(a) & ~_all_unitary(qr, tau)

    def unscaled(qr: Array) -> Array:
        return times(qr, jnp.where(diagonal_offsets(a) >= 0, scale, 1))

    def redo() -> list[Array]:
        slow_qr, slow_tau = lax.fori_loop(0, tau.shape[-1], _reflect_column, (a, tau))
        checked = jnp.where(wrong[..., None, None], slow_qr, qr)
        return finish(unscaled(checked), jnp.where(wrong[..., None], slow_tau, tau))

    results = finish(unscaled(qr), tau)
    return lax.cond(wrong.any(), redo, lambda: results)
