"""The singular value decomposition."""

from collections.abc import Mapping
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxkernels._src.core import matrices
from jaxkernels._src.core.matrices import adjoint
from jaxkernels._src.core.problem import Dim, is_one
from jaxkernels._src.core.scaling import magnitude, over, times
from jaxkernels._src.factory import derivatives, stock
from jaxkernels._src.factory.kernel import Kernel
from jaxkernels._src.primitives.eigh import along
from jaxkernels._src.primitives.fallbacks.guards import guarded
from jaxkernels._src.primitives.product import matmul
from jaxkernels._src.primitives.pseudoinverse import pseudoinverse, truncate
from jaxkernels._src.primitives.tangents.linear_maps import solve_self_adjoint
from jaxkernels._src.primitives.tangents.nonsmooth import (
    first_order_unless,
    frozen_unless,
    gaps,
    infinite_unless,
)

Form = Literal["full", "thin", "values"]


def form_of(full_matrices: bool, compute_uv: bool) -> Form:
    return "values" if not compute_uv else "full" if full_matrices else "thin"


def _sizes(sizes: Mapping[str, Dim], form: Form) -> dict[str, Dim]:
    k = jax.core.min_dim(sizes["m"], sizes["n"])
    p, q = {"full": (sizes["m"], sizes["n"]), "thin": (k, k), "values": (0, 0)}[form]
    return {"k": k, "p": p, "q": q}


def _orthonormalized(q: Array) -> Array:
    """One Newton-Schulz step. Stock's Jacobi SVD on a GPU leaves errors of some 30 n eps."""
    gram = matmul(adjoint(q), q)
    return q - matmul(q, gram - matrices.identity_like(gram)) * 0.5


def stock_gesdd(a: Array, *, form: Form, algorithm: Any = None) -> list[Array]:
    def decompose(a: Array) -> list[Array]:
        if form == "values":
            s = lax.linalg.svd(a, full_matrices=False, compute_uv=False, algorithm=algorithm)
            return [s, a[..., :0], a[..., :0, :]]
        u, s, vh = lax.linalg.svd(
            a, full_matrices=form == "full", compute_uv=True, algorithm=algorithm
        )
        return [s, _orthonormalized(u), adjoint(_orthonormalized(adjoint(vh)))]

    return guarded(decompose, a)


GESDD = Kernel("jaxkernels_gesdd", fallback=stock_gesdd, sizes=_sizes)


Pair = tuple[Array, Array]


def _solve_for_vectors(a: Array, u: Array, s: Array, v: Array, sides: Pair) -> Pair:
    """Solves s du - A dv = sides[0] and s dv - A^H du = sides[1], column by column.

    Each side is orthogonal to its column of U or V, and so is each result. `s` is a row.
    """
    size = magnitude(s)
    differences, _ = gaps(s[..., 0, :], size)
    sums = s + s.mT
    sums = jnp.where((sums == 0) | (matrices.diagonal_offsets(sums) == 0), sums + size, sums)

    def operator(pair: Pair) -> Pair:
        x, y = pair
        return (
            times(x, s) - matmul(a, y) + times(u * along(u, x), size),
            times(y, s) - matmul(adjoint(a), x) + times(v * along(v, y), size),
        )

    def solve(pair: Pair) -> Pair:
        # The sum and the difference of the equations separate, with no value squared.
        left, right = matmul(adjoint(u), pair[0]), matmul(adjoint(v), pair[1])
        together, apart = over(left + right, differences) / 2, over(left - right, sums) / 2
        du = matmul(u, together + apart)
        if a.shape[-2] != a.shape[-1]:
            du += over(pair[0] - matmul(u, left), jnp.where(s > 0, s, size))
        return du, matmul(v, together - apart)

    return solve_self_adjoint(operator, solve, sides)


def _thin_tangents(
    a: Array, da: Array, u: Array, values: Array, v: Array, vectors: bool
) -> list[Array]:
    """ds, then dU and dV if `vectors`, for matrices that are not wide."""
    # As for eigenvectors, each triple has equations of its own, so that ties among the others
    # spoil no derivative. Where s is zero, v is still determined, but u may not be.
    s = values[..., None, :]
    simple = gaps(lax.stop_gradient(values), magnitude(s))[1][..., None, :]
    real_square = a.shape[-2] == a.shape[-1] and not jnp.iscomplexobj(a)
    smooth = simple if real_square else simple & (s > 0)
    u, s, v = (frozen_unless(smooth, x) for x in (u, s, v))
    moved = matmul(da, v)
    change = along(u, moved)
    ds = first_order_unless(smooth, change.real, a)[..., 0, :]
    if not vectors:
        return [ds]
    back = matmul(adjoint(da), u)
    du, dv = _solve_for_vectors(a, u, s, v, (moved - u * change, back - v * change.conj()))
    if jnp.iscomplexobj(a):  # U takes the whole change of phase.
        du += times(u * 1j, change.imag / jnp.where(s > 0, s, magnitude(s)))
    dv = first_order_unless(smooth, dv, a)
    return [ds, infinite_unless(smooth, du), infinite_unless(simple, dv)]


def _complement_tangent(a: Array, da: Array, u: Array, s: Array, v: Array) -> Array:
    """The tangent of the columns of a full U that span the null space of A^H."""
    k, positive = s.shape[-1], s > 0
    # Any basis of that space would do, so only a lone vector has a derivative.
    defined = positive[..., None].all(-2, keepdims=True) & is_one(u.shape[-1] - k)
    inverse = pseudoinverse(a, truncate(u[..., :k], s, adjoint(v), positive))
    moved = matmul(adjoint(da), frozen_unless(defined, u[..., k:]))
    return infinite_unless(defined, -matmul(adjoint(inverse), moved))


@derivatives.jvp(GESDD)
def _gesdd_jvp(primals: Any, tangents: Any, *, form: Form) -> Any:
    (a,), (da,) = primals, tangents
    s, u, vh, status = GESDD(a, form="thin" if form == "values" else form)
    k = s.shape[-1]
    wide = a.shape[-1] != k
    long, short = (adjoint(vh), u) if wide else (u, adjoint(vh))
    if wide:
        a, da = adjoint(a), adjoint(da)
    ds, *dvectors = _thin_tangents(a, da, long[..., :k], s, short, form != "values")
    if form == "values":
        return [s, u[..., :0], vh[..., :0, :], status], [ds, None, None, None]
    dlong, dshort = dvectors
    if long.shape[-1] != k:
        dlong = jnp.concatenate([dlong, _complement_tangent(a, da, long, s, short)], -1)
    du, dv = (dshort, dlong) if wide else (dlong, dshort)
    return [s, u, vh, status], [ds, du, adjoint(dv), None]


@stock.replaces("svd")
def _replace_svd(
    a: Any, *, full_matrices: bool, compute_uv: bool, subset_by_index: Any, algorithm: Any
) -> stock.Replacement | str:
    if algorithm not in (None, lax.linalg.SvdAlgorithm.DEFAULT):
        return f"the call asks for the {algorithm.name} algorithm"
    chosen = slice(None)
    if subset_by_index and not full_matrices:  # With full matrices, JAX allows only all of them.
        chosen = slice(*subset_by_index)
        if not 0 <= chosen.start <= chosen.stop <= jax.core.min_dim(*a.shape[-2:]):
            return "subset_by_index is out of range"

    def finish(s: Array, u: Array, vh: Array, _: Array) -> list[Array]:
        vectors = [u[..., chosen], vh[..., chosen, :]] if compute_uv else []
        return [s[..., chosen], *vectors]

    return stock.Replacement(
        GESDD, {"form": form_of(full_matrices, compute_uv)}, finish, guard_stock=True
    )
