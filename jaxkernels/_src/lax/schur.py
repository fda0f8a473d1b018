"""The functions of `jax.lax.linalg` for general eigenproblems."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import jax
from jax import Array
from jax.lax.linalg import EigImplementation
from jax.typing import ArrayLike

from jaxkernels._src.core.arguments import check_square, inexact
from jaxkernels._src.primitives.schur import GEES, GEHRD, chosen, geev, stock_geev


@functools.partial(jax.jit, static_argnums=(1, 2, 3, 4))
def _eig(
    x: ArrayLike,
    left: bool,
    right: bool,
    vector_derivatives: bool,
    implementation: EigImplementation | None,
) -> list[Array]:
    (x,) = inexact("eig", x=x)[1]
    check_square("eig", "x", x)
    decompose: Any = geev
    if implementation is not None:
        decompose = functools.partial(stock_geev, implementation=implementation)
    w, vl, vr, _ = decompose(x, left=left, right=right, vector_derivatives=vector_derivatives)
    return chosen(w, vl, vr, left=left, right=right)


def eig(
    x: ArrayLike,
    *,
    compute_left_eigenvectors: bool = True,
    compute_right_eigenvectors: bool = True,
    enable_eigvec_derivs: bool = False,
    implementation: EigImplementation | None = None,
    use_magma: bool | None = None,
) -> list[Array]:
    """The eigenvalues, then the left and right vectors asked for, as `jax.lax.linalg.eig`.

    Each vector has norm 1 and its largest entry real. With `enable_eigvec_derivs` they have
    derivatives, which keep that so. Naming an `implementation` selects JAX's own.
    """
    if use_magma is not None:
        warnings.warn(
            "eig: use_magma is deprecated; pass implementation", DeprecationWarning, stacklevel=2
        )
        implementation = EigImplementation.MAGMA if use_magma else EigImplementation.LAPACK
    sides = compute_left_eigenvectors, compute_right_eigenvectors
    return _eig(x, *sides, enable_eigvec_derivs, implementation)


@functools.partial(
    jax.jit, static_argnames=("compute_schur_vectors", "sort_eig_vals", "select_callable")
)
def schur(
    x: ArrayLike,
    *,
    compute_schur_vectors: bool = True,
    sort_eig_vals: bool = False,
    select_callable: Callable[..., Any] | None = None,
) -> list[Array]:
    """[T, Z] with x = Z T Z^H, or [T], as `jax.lax.linalg.schur`. Like that, it cannot sort."""
    if sort_eig_vals:
        raise NotImplementedError("schur: sort_eig_vals is not implemented, as in JAX")
    precision, (x,) = inexact("schur", x=x)
    check_square("schur", "x", x)
    t, z, _ = map(precision.narrow, GEES(x, vectors=compute_schur_vectors))
    return [t, z] if compute_schur_vectors else [t]


@jax.jit
def hessenberg(a: ArrayLike) -> list[Array]:
    """The Hessenberg form with the reflectors below it, and tau, as `jax.lax.linalg.hessenberg`."""
    precision, (a,) = inexact("hessenberg", a=a)
    check_square("hessenberg", "a", a)
    return list(map(precision.narrow, GEHRD(a)))
