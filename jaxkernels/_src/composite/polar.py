"""The polar decomposition, with derivatives that need no gaps between singular values."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxkernels._src.core.matrices import adjoint, diagonal_offsets, hermitian_part, keep
from jaxkernels._src.core.scaling import over
from jaxkernels._src.primitives.product import matmul
from jaxkernels._src.primitives.svd import GESDD
from jaxkernels._src.primitives.tangents.linear_maps import solve_self_adjoint


@jax.custom_jvp
def _unitary_factor(a: Array, left: Array, s: Array, vh: Array) -> Array:
    return matmul(left, vh)


@_unitary_factor.defjvp
def _unitary_factor_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    # With A = U P, the rotation W = U^H dU is skew and solves P W + W P = U^H dA - dA^H U.
    (a, _, s, vh), da = primals, tangents[0]
    u, v, s = _unitary_factor(*primals), adjoint(vh), s[..., None, :]
    p, moved = hermitian_part(matmul(adjoint(u), a)), matmul(adjoint(u), da)

    def solve_for_rotation(c: Array) -> Array:
        c, sums = matmul(matmul(vh, c), v), s + s.mT
        if not jnp.iscomplexobj(c):
            # A real skew matrix has no diagonal, so one zero singular value does no harm.
            off_diagonal = diagonal_offsets(c) != 0
            c, sums = keep(off_diagonal, c), jnp.where(off_diagonal, sums, 1)
        return matmul(matmul(v, over(c, sums)), vh)

    rotation = solve_self_adjoint(
        lambda w: matmul(p, w) + matmul(w, p), solve_for_rotation, moved - adjoint(moved)
    )
    du = matmul(u, rotation)
    if a.shape[-2] != a.shape[-1]:
        du += solve_self_adjoint(
            lambda x: matmul(x, p),
            lambda c: matmul(over(matmul(c, v), s), vh),
            da - matmul(u, moved),
        )
    return u, du


def polar(a: Array, right: bool) -> tuple[Array, Array]:
    """U and P with a = U P if `right`, or else a = P U."""
    if a.shape[-2] < a.shape[-1]:
        u, p = polar(adjoint(a), not right)
        return adjoint(u), p
    s, left, vh, _ = GESDD(lax.stop_gradient(a), form="thin")
    u = _unitary_factor(a, left, s, vh)
    return u, hermitian_part(matmul(adjoint(u), a) if right else matmul(a, adjoint(u)))
