"""The Hessenberg and Schur forms and the eigendecomposition of general matrices."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxkernels._src.core import matrices, scaling
from jaxkernels._src.core.problem import Dim
from jaxkernels._src.factory import derivatives, stock
from jaxkernels._src.factory.kernel import Kernel
from jaxkernels._src.primitives.tangents.eig_tangents import Eigensystem

# Scaling all the way to 1 would flush the small entries that balancing needs.
_MODERATE = 2.0**32


def _guarded(decompose: Callable[[Array], Sequence[Array]], a: Array) -> list[Array]:
    """Appends a status to `decompose`, whose first result alone scales with the matrix.

    It sees only finite matrices of moderate size, so that it returns in bounded time.
    """
    finite = matrices.all_finite(a)
    size = scaling.magnitude(a)
    excess = size / jnp.clip(size, 1 / _MODERATE, _MODERATE)
    first, *rest = decompose(scaling.times(matrices.keep(finite[..., None, None], a), 1 / excess))
    converged = finite
    for x in first, *rest:
        converged &= jnp.isfinite(x).all(range(finite.ndim, x.ndim))
    first = scaling.times(first, excess if first.ndim == a.ndim else excess[..., 0])
    status = jnp.where(converged, jnp.int32(0), jnp.int32(matrices.STATUS_UNCONVERGED))
    return [
        *(matrices.nan_unless(converged, x) for x in (first, *rest)),
        matrices.with_input_status(status, finite),
    ]


def _stock_gehrd(a: Array) -> list[Array]:
    return [a, a.sum(-1)] if a.shape[-1] == 0 else list(lax.linalg.hessenberg(a))


def _stock_gees(a: Array, *, vectors: bool) -> list[Array]:
    def decompose(a: Array) -> Sequence[Array]:
        if a.shape[-1] == 0:
            return a, a
        results = lax.linalg.schur(a, compute_schur_vectors=vectors)
        return results if vectors else (results[0], a[..., :0])

    return _guarded(decompose, a)


def stock_geev(
    a: Array, *, left: bool, right: bool, vector_derivatives: bool, implementation: Any = None
) -> list[Array]:
    def decompose(a: Array) -> list[Array]:
        w, *vectors = lax.linalg.eig(
            a,
            compute_left_eigenvectors=left,
            compute_right_eigenvectors=right,
            enable_eigvec_derivs=vector_derivatives,
            implementation=implementation,
        )
        none = a[..., :0].astype(w.dtype)
        return [w, vectors[0] if left else none, vectors[-1] if right else none]

    return _guarded(decompose, a)


def _geev_sizes(sizes: Mapping[str, Dim], left: bool, right: bool, **_: Any) -> dict[str, Dim]:
    return {"p": sizes["n"] if left else 0, "q": sizes["n"] if right else 0}


GEHRD = Kernel(
    "jaxkernels_gehrd",
    fallback=_stock_gehrd,
    sizes=lambda sizes: {"k": jax.core.max_dim(sizes["n"] - 1, 0)},
)
GEES = Kernel(
    "jaxkernels_gees",
    fallback=_stock_gees,
    sizes=lambda sizes, vectors: {"p": sizes["n"] if vectors else 0},
)
GEEV = Kernel("jaxkernels_geev", fallback=stock_geev, sizes=_geev_sizes)


def geev(
    a: Array, *, left: bool = False, right: bool = False, vector_derivatives: bool = False
) -> list[Array]:
    """The values, the left and the right vectors (no columns unless asked for), and the status."""
    return GEEV(a, left=left, right=right, vector_derivatives=vector_derivatives)


@derivatives.jvp(GEHRD)
def _gehrd_jvp(primals: Any, tangents: Any) -> NoReturn:
    raise NotImplementedError("hessenberg has no derivative, as in JAX")


@derivatives.jvp(GEES)
def _gees_jvp(primals: Any, tangents: Any, *, vectors: bool) -> NoReturn:
    raise NotImplementedError(
        "schur has no derivative, as in JAX. eigvals and the matrix functions of "
        "jaxkernels.scipy.linalg have."
    )


@derivatives.jvp(GEEV)
def _geev_jvp(
    primals: Any, tangents: Any, *, left: bool, right: bool, vector_derivatives: bool
) -> Any:
    if (left or right) and not vector_derivatives:
        raise NotImplementedError(
            "eig: derivatives of eigenvectors depend on their normalisation. Opt in with "
            "jaxkernels.lax.linalg.eig(..., enable_eigvec_derivs=True), or use eigvals."
        )
    w, vl, vr, status = geev(*primals, left=True, right=True, vector_derivatives=True)
    dw, dvl, dvr = Eigensystem(primals[0], w, vl, vr).tangents(tangents[0], left, right)
    results = [w, vl if left else vl[..., :0], vr if right else vr[..., :0], status]
    return results, [dw, dvl, dvr, None]


def chosen(w: Array, vl: Array, vr: Array, *, left: bool, right: bool) -> list[Array]:
    """The results of `jax.lax.linalg.eig`."""
    return [w, *[vl] * left, *[vr] * right]


@stock.replaces("hessenberg")
def _replace_hessenberg(a: Any) -> stock.Replacement:
    return stock.Replacement(GEHRD, {})


@stock.replaces("schur")
def _replace_schur(
    a: Any, *, compute_schur_vectors: bool, sort_eig_vals: bool, select_callable: Any
) -> stock.Replacement | str:
    if sort_eig_vals:
        return "no kernel for a sorted Schur form"
    return stock.Replacement(
        GEES,
        {"vectors": compute_schur_vectors},
        lambda t, z, _: [t, z] if compute_schur_vectors else [t],
    )


@stock.replaces("eig")
def _replace_eig(
    a: Any,
    *,
    compute_left_eigenvectors: bool,
    compute_right_eigenvectors: bool,
    enable_eigvec_derivs: bool,
    implementation: Any,
) -> stock.Replacement | str:
    if implementation is not None:
        return f"the call asks for the {implementation.name} implementation"
    sides = {"left": compute_left_eigenvectors, "right": compute_right_eigenvectors}
    return stock.Replacement(
        GEEV,
        {**sides, "vector_derivatives": enable_eigvec_derivs},
        lambda w, vl, vr, _: chosen(w, vl, vr, **sides),
    )
