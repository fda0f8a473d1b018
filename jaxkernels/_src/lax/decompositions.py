"""The functions of `jax.lax.linalg` for QR, Hermitian eigenproblems and the SVD."""

import functools
import operator
from typing import Any

import jax
from jax import Array
from jax.lax.linalg import EighImplementation, SvdAlgorithm
from jax.typing import ArrayLike

from jaxkernels._src.core.arguments import (
    check_batches,
    check_matrix,
    check_square,
    inexact,
    symmetric,
)
from jaxkernels._src.core.problem import Dim
from jaxkernels._src.primitives.eigh import SYEVD, stock_syevd
from jaxkernels._src.primitives.qr import QR, Form, pivoted_qr
from jaxkernels._src.primitives.reflectors import ORGQR, ORMQR
from jaxkernels._src.primitives.svd import GESDD, form_of, stock_gesdd

Subset = tuple[int, int] | None


def subset_slice(function: str, subset: Subset, count: Dim, full_matrices: bool = False) -> slice:
    """Checks `subset_by_index`, which picks from `count` values."""
    if subset is None:
        return slice(None)
    try:
        start, stop = map(operator.index, subset)
    except (TypeError, ValueError):
        raise TypeError(
            f"{function}: subset_by_index must be a pair of integers, got {subset!r}"
        ) from None
    if (start, stop) == (0, count):
        return slice(None)
    if not 0 <= start < stop <= count:
        raise ValueError(
            f"{function}: subset_by_index must have 0 <= start < end <= {count}, got {subset}"
        )
    if full_matrices:
        raise ValueError(f"{function}: subset_by_index needs full_matrices=False")
    return slice(start, stop)


@functools.partial(jax.jit, static_argnames=("pivoting", "full_matrices", "use_magma"))
def qr(
    x: ArrayLike,
    *,
    pivoting: bool = False,
    full_matrices: bool = True,
    use_magma: bool | None = None,
) -> tuple[Array, ...]:
    """(Q, R) for each matrix, then the columns' order if `pivoting`, as `jax.lax.linalg.qr`."""
    precision, (x,) = inexact("qr", x=x)
    check_matrix("qr", "x", x)
    form: Form = "complete" if full_matrices else "reduced"
    results = pivoted_qr(x, form) if pivoting else QR(x, form=form)
    return tuple(map(precision.narrow, results))


def _check_reflectors(function: str, a: Array, taus: Array) -> None:
    check_matrix(function, "a", a)
    most = jax.core.min_dim(*a.shape[-2:])
    if taus.ndim < 1 or not taus.shape[-1] <= most:
        raise ValueError(
            f"{function}: taus must have shape (..., k) with k at most {most} to match a of shape "
            f"{a.shape}, got {taus.shape}"
        )


@jax.jit
def householder_product(a: ArrayLike, taus: ArrayLike) -> Array:
    """The leading columns of a product of reflectors, as `jax.lax.linalg.householder_product`."""
    precision, (a, taus) = inexact("householder_product", a=a, taus=taus)
    _check_reflectors("householder_product", a, taus)
    if not a.shape[-2] >= a.shape[-1]:
        raise ValueError(
            f"householder_product: a must have at least as many rows as columns, got {a.shape}"
        )
    check_batches("householder_product", a=a.shape[:-2], taus=taus.shape[:-1])
    return precision.narrow(ORGQR(a, taus)[0])


@functools.partial(jax.jit, static_argnames=("left", "transpose"))
def ormqr(
    a: ArrayLike, taus: ArrayLike, c: ArrayLike, *, left: bool = True, transpose: bool = False
) -> Array:
    """Q c or c Q, with Q^H for Q if `transpose`, as `jax.lax.linalg.ormqr`."""
    precision, (a, taus, c) = inexact("ormqr", a=a, taus=taus, c=c)
    _check_reflectors("ormqr", a, taus)
    m = a.shape[-2]
    if c.ndim < 2 or c.shape[-2 if left else -1] != m:
        core = f"{m}, k" if left else f"k, {m}"
        raise ValueError(
            f"ormqr: c must have shape (..., {core}) to match a of shape {a.shape}, got {c.shape}"
        )
    check_batches("ormqr", a=a.shape[:-2], taus=taus.shape[:-1], c=c.shape[:-2])
    return precision.narrow(ORMQR(a, taus, c, left=left, adjoint=transpose)[0])


@functools.partial(
    jax.jit,
    static_argnames=(
        "lower",
        "symmetrize_input",
        "sort_eigenvalues",
        "subset_by_index",
        "implementation",
    ),
)
def eigh(
    x: Array,
    *,
    lower: bool = True,
    symmetrize_input: bool = True,
    sort_eigenvalues: bool = True,
    subset_by_index: Subset = None,
    implementation: EighImplementation | None = None,
) -> tuple[Array, Array]:
    """(eigenvectors, eigenvalues) of each Hermitian matrix, as `jax.lax.linalg.eigh`.

    The eigenvalues always ascend. Naming an `implementation` selects JAX's own.
    """
    precision, (x,) = symmetric("eigh", x, symmetrize_input)
    check_square("eigh", "x", x)
    chosen = subset_slice("eigh", subset_by_index, x.shape[-1])
    decompose: Any = SYEVD
    if implementation is not None:
        decompose = functools.partial(stock_syevd, implementation=implementation)
    w, v, _ = decompose(x, lower=lower, symmetrize=symmetrize_input, vectors=True)
    return precision.narrow(v[..., chosen]), precision.narrow(w[..., chosen])


@functools.partial(
    jax.jit, static_argnames=("full_matrices", "compute_uv", "subset_by_index", "algorithm")
)
def svd(
    x: ArrayLike,
    *,
    full_matrices: bool = True,
    compute_uv: bool = True,
    subset_by_index: Subset = None,
    algorithm: SvdAlgorithm | None = None,
) -> Array | tuple[Array, ...]:
    """(U, s, V^H) or s for each matrix, as `jax.lax.linalg.svd`.

    Naming an `algorithm` selects JAX's own.
    """
    precision, (x,) = inexact("svd", x=x)
    check_matrix("svd", "x", x)
    form = form_of(full_matrices, compute_uv)
    chosen = subset_slice("svd", subset_by_index, jax.core.min_dim(*x.shape[-2:]), form == "full")
    decompose: Any = GESDD
    if algorithm not in (None, SvdAlgorithm.DEFAULT):
        decompose = functools.partial(stock_gesdd, algorithm=algorithm)
    s, u, vh, _ = map(precision.narrow, decompose(x, form=form))
    return (u[..., chosen], s[..., chosen], vh[..., chosen, :]) if compute_uv else s[..., chosen]
