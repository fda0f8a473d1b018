"""The singular value decomposition."""

from collections.abc import Mapping
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxkernels._src import derivatives, matrices, quotients, stock, workspace
from jaxkernels._src.guards import guarded
from jaxkernels._src.kernel import Kernel
from jaxkernels._src.matrices import adjoint, matmul
from jaxkernels._src.problem import Dim, is_one

Form = Literal["full", "thin", "values"]


def form_of(full_matrices: bool, compute_uv: bool) -> Form:
    return "values" if not compute_uv else "full" if full_matrices else "thin"


def _sizes(sizes: Mapping[str, Dim], form: Form) -> dict[str, Dim]:
    k = jax.core.min_dim(sizes["m"], sizes["n"])
    p, q = {"full": (sizes["m"], sizes["n"]), "thin": (k, k), "values": (0, 0)}[form]
    return {"k": k, "p": p, "q": q}


def stock_gesdd(a: Array, *, form: Form, algorithm: Any = None) -> list[Array]:
    def decompose(a: Array) -> list[Array]:
        if form == "values":
            s = lax.linalg.svd(a, full_matrices=False, compute_uv=False, algorithm=algorithm)
            return [s, a[..., :0], a[..., :0, :]]
        u, s, vh = lax.linalg.svd(
            a, full_matrices=form == "full", compute_uv=True, algorithm=algorithm
        )
        return [s, u, vh]

    return guarded(decompose, a)


GESDD = Kernel(
    "jaxkernels_gesdd", fallback=stock_gesdd, sizes=_sizes, cuda_workspace=workspace.gesdd
)


def _vectors_tangent(u: Array, s: Array, turn: Array, moved: Array, projected: Array) -> Array:
    """dU, given its part `turn` = U^H dU within the thin U, `moved` = dA V and U^H dA V."""
    (m, p), k = u.shape[-2:], s.shape[-1]
    thin, rest = u[..., :k], u[..., k:]
    du = matmul(thin, turn)
    if m != k:
        du += quotients.divide(moved - matmul(thin, projected), s[..., None, :])
    if p == k:
        return du
    drest = -matmul(thin, quotients.divide(matmul(adjoint(moved), rest), s[..., None]))
    if not is_one(p - k):  # Any basis of the null space would do, so none has a derivative.
        drest = quotients.infinite_unless(jnp.zeros((), bool), drest)
    return jnp.concatenate([du, drest], -1)


@derivatives.jvp(GESDD)
def _gesdd_jvp(primals: Any, tangents: Any, *, form: Form) -> Any:
    # U^H dA V = diag(ds) + X diag(s) - diag(s) Y, with X = U^H dU and Y = V^H dV skew-Hermitian.
    # Its Hermitian part gives X + Y and its skew part X - Y, with no value squared.
    s, u, vh, status = GESDD(*primals, form="thin" if form == "values" else form)
    (da,), k, v = tangents, s.shape[-1], adjoint(vh)
    moved = matmul(da, v[..., :k])
    if form == "values":
        ds = (u.conj() * moved).real.sum(-2)
        return [s, u[..., :0], vh[..., :0, :], status], [ds, None, None, None]
    projected = matmul(adjoint(u[..., :k]), moved)
    half = projected * 0.5
    together = quotients.divide_off_diagonal(half + adjoint(half), quotients.gaps(s))
    apart = quotients.divide_off_diagonal(half - adjoint(half), s[..., None, :] + s[..., None])
    turn = together + apart
    if jnp.iscomplexobj(da):  # As in stock JAX, U takes the whole change of phase.
        phase = quotients.divide(matrices.diagonal(projected).imag, s).astype(da.dtype) * 1j
        turn += matrices.keep(matrices.diagonal_offsets(turn) == 0, phase[..., None, :])
    du = _vectors_tangent(u, s, turn, moved, projected)
    moved = matmul(adjoint(da), u[..., :k])
    dv = _vectors_tangent(v, s, together - apart, moved, adjoint(projected))
    return [s, u, vh, status], [matrices.diagonal(projected).real, du, adjoint(dv), None]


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

    return stock.Replacement(GESDD, {"form": form_of(full_matrices, compute_uv)}, finish)
