"""QR, Hermitian eigenproblems and the SVD, as in `jax.numpy.linalg`."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxkernels._src.core import jax_compat
from jaxkernels._src.core.arguments import check_matrix, check_square, promote
from jaxkernels._src.core.matrices import adjoint
from jaxkernels._src.lax.decompositions import Subset, subset_slice
from jaxkernels._src.primitives.eigh import SYEVD
from jaxkernels._src.primitives.qr import GEQRF, QR
from jaxkernels._src.primitives.rows import take_rows
from jaxkernels._src.primitives.svd import GESDD, Form, form_of

EighResult: Any = jax_compat.result_type("EighResult")
QRResult: Any = jax_compat.result_type("QRResult")
SVDResult: Any = jax_compat.result_type("SVDResult")


@functools.partial(jax.jit, static_argnames="mode")
def qr(a: ArrayLike, mode: str = "reduced") -> Any:
    """The QR factorisation of each matrix, as `jax.numpy.linalg.qr`, with LAPACK's signs.

    `mode` is "reduced" or "complete" for (Q, R), "r" for R alone, or "raw" for the transposed
    reflectors and tau.
    """
    precision, (a,) = promote("qr", a=a)
    check_matrix("qr", "a", a)
    if mode == "raw":
        reflectors, tau = map(precision.narrow, GEQRF(a))
        return QRResult(reflectors.mT, tau)
    if mode not in ("reduced", "full", "complete", "r"):
        raise ValueError(f"qr: mode must be 'reduced', 'complete', 'r' or 'raw', got {mode!r}")
    q, r = map(precision.narrow, QR(a, form="reduced" if mode == "full" else mode))
    return r if mode == "r" else QRResult(q, r)


def _eigh(
    function: str, a: ArrayLike, uplo: str | None, symmetrize: bool, vectors: bool
) -> tuple[Any, Array]:
    precision, (a,) = promote(function, a=a)
    check_square(function, "a", a)
    if uplo not in (None, "L", "U"):
        raise ValueError(f"{function}: UPLO must be 'L', 'U' or None, got {uplo!r}")
    w, v, status = SYEVD(a, lower=uplo != "U", symmetrize=symmetrize, vectors=vectors)
    return EighResult(precision.narrow(w), precision.narrow(v)), status


@functools.partial(jax.jit, static_argnames=("UPLO", "symmetrize_input"))
def eigh(a: ArrayLike, UPLO: str | None = None, symmetrize_input: bool = True) -> Any:
    """Ascending eigenvalues and their eigenvectors, as `jax.numpy.linalg.eigh`.

    A member that is not finite is filled with NaN.
    """
    return _eigh("eigh", a, UPLO, symmetrize_input, True)[0]


@functools.partial(jax.jit, static_argnames=("UPLO", "symmetrize_input"))
def eigh_ex(
    a: ArrayLike, UPLO: str | None = None, symmetrize_input: bool = True
) -> tuple[Any, Array]:
    """`eigh`, and an int32 status for each matrix.

    The status is 0 for success, -1 for non-finite input, and -2 if the iteration did not converge.
    """
    return _eigh("eigh_ex", a, UPLO, symmetrize_input, True)


@functools.partial(jax.jit, static_argnames=("UPLO", "symmetrize_input"))
def eigvalsh(a: ArrayLike, UPLO: str | None = "L", *, symmetrize_input: bool = True) -> Array:
    """The ascending eigenvalues of each Hermitian matrix, as `jax.numpy.linalg.eigvalsh`."""
    return _eigh("eigvalsh", a, UPLO, symmetrize_input, False)[0].eigenvalues


def _hermitian_svd(a: Array, vectors: bool) -> list[Array]:
    w, v, status = SYEVD(a, lower=True, symmetrize=True, vectors=vectors)
    order = jnp.argsort(jnp.abs(lax.stop_gradient(w)), descending=True).astype(jnp.int32)
    w, u = take_rows(w[..., None], order), take_rows(v.mT, order).mT if vectors else v
    vh = jnp.where(w < 0, -adjoint(u), adjoint(u)) if vectors else v.mT
    return [jnp.abs(w[..., 0]), u, vh, status]


def decompose(function: str, name: str, a: Array, form: Form, hermitian: bool) -> list[Array]:
    """Checks the shape of `a`, and returns s, U, V^H and the status."""
    (check_square if hermitian else check_matrix)(function, name, a)
    return _hermitian_svd(a, form != "values") if hermitian else GESDD(a, form=form)


def _svd(
    function: str, a: ArrayLike, form: Form, hermitian: bool, subset: Subset
) -> tuple[Any, Array]:
    precision, (a,) = promote(function, a=a)
    s, u, vh, status = map(precision.narrow, decompose(function, "a", a, form, hermitian))
    chosen = subset_slice(function, subset, s.shape[-1], form == "full" and not hermitian)
    if form == "values":
        return s[..., chosen], status
    return SVDResult(u[..., chosen], s[..., chosen], vh[..., chosen, :]), status


_SVD_OPTIONS = ("full_matrices", "compute_uv", "hermitian", "subset_by_index")


@functools.partial(jax.jit, static_argnames=_SVD_OPTIONS)
def svd(
    a: ArrayLike,
    full_matrices: bool = True,
    compute_uv: bool = True,
    hermitian: bool = False,
    subset_by_index: Subset = None,
) -> Any:
    """(U, s, V^H) or s for each matrix, with s descending, as `jax.numpy.linalg.svd`.

    A member that is not finite is filled with NaN.
    """
    return _svd("svd", a, form_of(full_matrices, compute_uv), hermitian, subset_by_index)[0]


@functools.partial(jax.jit, static_argnames=_SVD_OPTIONS)
def svd_ex(
    a: ArrayLike,
    full_matrices: bool = True,
    compute_uv: bool = True,
    hermitian: bool = False,
    subset_by_index: Subset = None,
) -> tuple[Any, Array]:
    """`svd`, and an int32 status for each matrix, as in `eigh_ex`."""
    return _svd("svd_ex", a, form_of(full_matrices, compute_uv), hermitian, subset_by_index)


@jax.jit
def svdvals(x: ArrayLike, /) -> Array:
    """The descending singular values of each matrix, as `jax.numpy.linalg.svdvals`."""
    precision, (x,) = promote("svdvals", x=x)
    return precision.narrow(decompose("svdvals", "x", x, "values", False)[0])
