"""QR, Hermitian eigenproblems and the SVD, as in `jax.scipy.linalg`. All take batches.

As in JAX, the `overwrite_*`, `check_finite`, `lwork`, `turbo` and `lapack_driver` arguments are
accepted and ignored.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxkernels._src.core.arguments import check_batches, check_matrix, check_square, promote
from jaxkernels._src.core.matrices import adjoint, triu
from jaxkernels._src.numpy import decompositions as numpy_linalg
from jaxkernels._src.primitives.cholesky import POTRF
from jaxkernels._src.primitives.eigh import SYEVD
from jaxkernels._src.primitives.product import matmul
from jaxkernels._src.primitives.qr import GEQP3, GEQRF, QR, Form, pivoted_qr, resize
from jaxkernels._src.primitives.reflectors import ORMQR
from jaxkernels._src.primitives.rows import take_rows
from jaxkernels._src.primitives.triangular import trsm


@functools.partial(jax.jit, static_argnames=("mode", "pivoting"))
def _qr(a: ArrayLike, mode: str, pivoting: bool) -> tuple[Array, ...]:
    precision, (a,) = promote("qr", a=jnp.asarray(a))
    check_matrix("qr", "a", a)
    if mode not in ("full", "economic", "r"):
        raise ValueError(f"qr: mode must be 'full', 'economic' or 'r', got {mode!r}")
    form: Form = "r" if mode == "r" else "complete" if mode == "full" else "reduced"
    q, r, *order = pivoted_qr(a, form) if pivoting else QR(a, form=form)
    results = [resize(r, -2, a.shape[-2]), *order] if mode == "r" else [q, r, *order]
    return tuple(map(precision.narrow, results))


def qr(
    a: ArrayLike,
    overwrite_a: bool = False,
    lwork: Any = None,
    mode: str = "full",
    pivoting: bool = False,
    check_finite: bool = True,
) -> tuple[Array, ...]:
    """(Q, R) for `mode` "full" or "economic", or (R,) for "r". `pivoting` adds the order P."""
    return _qr(a, mode, pivoting)


@functools.partial(jax.jit, static_argnames=("mode", "pivoting", "conjugate"))
def _qr_multiply(
    a: ArrayLike, c: ArrayLike, mode: str, pivoting: bool, conjugate: bool
) -> tuple[Array, ...]:
    precision, (a, c) = promote("qr_multiply", a=jnp.asarray(a), c=jnp.asarray(c))
    check_matrix("qr_multiply", "a", a)
    if mode not in ("left", "right"):
        raise ValueError(f"qr_multiply: mode must be 'left' or 'right', got {mode!r}")
    left, m, k = mode == "left", a.shape[-2], jax.core.min_dim(*a.shape[-2:])
    across = -1 if left else -2
    b = jnp.expand_dims(c, across) if c.ndim == 1 else c
    if b.ndim < 2 or (b.shape[-2] != k if left else b.shape[-1] != m):
        raise ValueError(
            f"qr_multiply: c must have {f'{k} rows' if left else f'{m} columns'} to match a of "
            f"shape {a.shape}, got {c.shape}"
        )
    check_batches("qr_multiply", a=a.shape[:-2], c=b.shape[:-2])
    order = []
    if pivoting:
        # Reflectors of the pivoted columns have a derivative, where those of `geqp3` have none.
        order = GEQP3(lax.stop_gradient(a), form="r")[3:]
        a = take_rows(a.mT, order[0]).mT
    reflectors, tau = GEQRF(a)
    b = resize(b, -2, m) if left else b
    (x,) = ORMQR(reflectors, tau, b.conj() if conjugate else b, left=left, adjoint=False)
    x = x.conj() if conjugate else x
    x = x if left else x[..., :k]
    r = jnp.broadcast_to(triu(reflectors[..., :k, :]), (*x.shape[:-2], k, a.shape[-1]))
    order = [jnp.broadcast_to(p, (*x.shape[:-2], a.shape[-1])) for p in order]
    return *map(precision.narrow, (x.squeeze(across) if c.ndim == 1 else x, r)), *order


def qr_multiply(
    a: ArrayLike,
    c: ArrayLike,
    mode: str = "right",
    pivoting: bool = False,
    conjugate: bool = False,
    overwrite_a: bool = False,
    overwrite_c: bool = False,
) -> tuple[Array, ...]:
    """(c Q, R), or (Q c, R) for `mode` "left", without forming the economic Q of `a`.

    `pivoting` adds the order P of the columns.
    """
    return _qr_multiply(a, c, mode, pivoting, conjugate)


def _generalized_eigh(a: Array, b: Array, kind: int, vectors: bool) -> tuple[Array, Array]:
    """Reduces the problem to a standard one with the Cholesky factor of `b`."""
    factor, _ = POTRF(b, lower=True, symmetrize=True)
    solve_adjoint = functools.partial(trsm, factor, lower=True, transpose=True, conjugate=True)
    if kind == 1:
        reduced = solve_adjoint(trsm(factor, a, lower=True), left=False)
    else:
        a = lax.expand_dims(a, range(factor.ndim - a.ndim))
        factor = lax.expand_dims(factor, range(a.ndim - factor.ndim))
        reduced = matmul(matmul(adjoint(factor), a), factor)
    # Symmetrising commutes with the reduction, so this serves for `a` too.
    w, v, _ = SYEVD(reduced, lower=True, symmetrize=True, vectors=vectors)
    if not vectors:
        return w, v
    return w, matmul(factor, v) if kind == 3 else solve_adjoint(v)


@functools.partial(jax.jit, static_argnames=("vectors", "kind"))
def _eigh(a: ArrayLike, b: ArrayLike | None, vectors: bool, kind: int) -> Any:
    given = {"a": a} if b is None else {"a": a, "b": b}
    precision, arrays = promote("eigh", **{name: jnp.asarray(x) for name, x in given.items()})
    a = arrays[0]
    check_square("eigh", "a", a)
    if b is None:
        w, v, _ = SYEVD(a, lower=True, symmetrize=True, vectors=vectors)
    else:
        b = arrays[1]
        if b.shape[-2:] != a.shape[-2:]:
            raise ValueError(
                f"eigh: b must have shape (..., n, n) to match a of shape {a.shape}, got {b.shape}"
            )
        check_batches("eigh", a=a.shape[:-2], b=b.shape[:-2])
        w, v = _generalized_eigh(a, b, kind, vectors)
    return (precision.narrow(w), precision.narrow(v)) if vectors else precision.narrow(w)


def eigh(
    a: ArrayLike,
    b: ArrayLike | None = None,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    turbo: bool = True,
    eigvals: None = None,
    type: int = 1,
    check_finite: bool = True,
) -> Any:
    """Ascending eigenvalues and their eigenvectors, for Hermitian `a` and positive-definite `b`.

    `type` 1 solves a v = w b v, 2 solves a b v = w v, and 3 solves b a v = w v. As in JAX, both
    matrices are averaged with their adjoints, so `lower` has no effect. A member whose `b` is not
    positive definite is filled with NaN.
    """
    if type not in (1, 2, 3):
        raise ValueError(f"eigh: type must be 1, 2 or 3, got {type!r}")
    if eigvals is not None:
        raise NotImplementedError(
            "eigh: eigvals must be None, as in JAX; jaxkernels.lax.linalg.eigh has subset_by_index"
        )
    return _eigh(a, b, not eigvals_only, type)


def svd(
    a: ArrayLike,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Array | tuple[Array, ...]:
    """The same as `jaxkernels.linalg.svd`, with a plain tuple for a result."""
    result = numpy_linalg.svd(jnp.asarray(a), full_matrices, compute_uv)
    return tuple(result) if compute_uv else result
