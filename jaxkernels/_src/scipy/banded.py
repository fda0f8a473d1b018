"""Band and tridiagonal matrices, as in `scipy.linalg`. All take batches.

The `overwrite_*` and `check_finite` arguments are accepted and ignored. Where SciPy raises for a
matrix, that member is NaN.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxkernels._src.core import bands, matrices, scaling
from jaxkernels._src.core.arguments import check_batches, promote
from jaxkernels._src.primitives import banded
from jaxkernels._src.primitives.tridiagonal import STEV


def _check_band(function: str, name: str, band: Array) -> None:
    if band.ndim < 2 or band.shape[-2] == 0:
        raise ValueError(
            f"{function}: {name} must have shape (..., diagonals, n), with at least one diagonal, "
            f"got {band.shape}"
        )


def _solved(function: str, name: str, band: Any, b: Any, solve: Callable[..., Array]) -> Array:
    precision, (band, b) = promote(function, **{name: band, "b": b})
    _check_band(function, name, band)
    columns, n = b[..., None] if b.ndim == 1 else b, band.shape[-1]
    if columns.ndim < 2 or columns.shape[-2] != n:
        raise ValueError(
            f"{function}: b must have shape ({n},) or (..., {n}, k) to match {name} of shape "
            f"{band.shape}, got {b.shape}. For a batch of vectors, pass b[..., None]."
        )
    check_batches(function, **{name: band.shape[:-2], "b": columns.shape[:-2]})
    x = solve(band, columns)
    return precision.narrow(x[..., 0] if b.ndim == 1 else x)


@functools.partial(jax.jit, static_argnames=("lower", "upper"))
def _solve_banded(ab: ArrayLike, b: ArrayLike, lower: int, upper: int) -> Array:
    def solve(ab: Array, b: Array) -> Array:
        if min(lower, upper) < 0 or ab.shape[-2] != lower + upper + 1:
            raise ValueError(
                "solve_banded: l and u must not be negative, and ab must have l + u + 1 rows, got "
                f"{(lower, upper)} and shape {ab.shape}"
            )
        if (lower, upper) != (1, 1):
            return banded.solve_general(ab, b, lower)
        rows = bands.by_rows(ab, 1)
        return banded.GTSV(rows[..., 2, :], rows[..., 1, :], rows[..., 0, :], b)[0]

    return _solved("solve_banded", "ab", ab, b, solve)


def _integer_pair(function: str, name: str, pair: Any) -> tuple[int, int]:
    try:
        first, second = map(operator.index, pair)
    except (TypeError, ValueError):
        raise TypeError(f"{function}: {name} must be two static integers, got {pair!r}") from None
    return first, second


def solve_banded(
    l_and_u: tuple[int, int],
    ab: ArrayLike,
    b: ArrayLike,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """Solves a x = b with partial pivoting, where ab[u + i - j, j] is a[i, j]."""
    return _solve_banded(ab, b, *_integer_pair("solve_banded", "l_and_u", l_and_u))


@functools.partial(jax.jit, static_argnames="lower")
def _solveh_banded(ab: ArrayLike, b: ArrayLike, lower: bool) -> Array:
    return _solved(
        "solveh_banded", "ab", ab, b, functools.partial(banded.solve_definite, lower=lower)
    )


def solveh_banded(
    ab: ArrayLike,
    b: ArrayLike,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    lower: bool = False,
    check_finite: bool = True,
) -> Array:
    """Solves a x = b, given the upper or the `lower` band of a positive definite matrix."""
    return _solveh_banded(ab, b, bool(lower))


@functools.partial(jax.jit, static_argnames="lower")
def _cholesky_banded(ab: ArrayLike, lower: bool) -> Array:
    precision, (ab,) = promote("cholesky_banded", ab=ab)
    _check_band("cholesky_banded", "ab", ab)
    return precision.narrow(banded.PBTRF(ab, lower=lower)[0])


def cholesky_banded(
    ab: ArrayLike, overwrite_ab: bool = False, lower: bool = False, check_finite: bool = True
) -> Array:
    """The upper or the `lower` Cholesky factor of a band matrix, stored as `ab` is."""
    return _cholesky_banded(ab, bool(lower))


@functools.partial(jax.jit, static_argnames="lower")
def _cho_solve_banded(cb: ArrayLike, b: ArrayLike, lower: bool) -> Array:
    return _solved("cho_solve_banded", "cb", cb, b, lambda *xs: banded.PBTRS(*xs, lower=lower)[0])


def cho_solve_banded(
    cb_and_lower: tuple[ArrayLike, bool],
    b: ArrayLike,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """Solves a x = b, given the result of `cholesky_banded` and its `lower`."""
    cb, lower = cb_and_lower
    return _cho_solve_banded(cb, b, bool(lower))


def _hermitian_stev(d: Array, e: Array, vectors: bool) -> list[Array]:
    """A diagonal matrix of phases makes the superdiagonal `e` real."""
    if not jnp.iscomplexobj(e):
        return STEV(d, e, vectors=vectors)
    nonzero = jnp.where(e == 0, 1, e.conj())
    sizes = jnp.abs(nonzero)
    w, v = STEV(d.real, matrices.keep(e != 0, sizes), vectors=vectors)
    if not vectors or d.shape[-1] == 0:
        return [w, v.astype(e.dtype)]
    phases = bands.padded(lax.cumprod(scaling.over(nonzero, sizes), e.ndim - 1), 1, 0)
    phases = jnp.where(matrices.indices(phases, -1) == 0, 1, phases)
    phases = lax.expand_dims(phases[..., None], range(v.ndim - 1 - phases.ndim))
    return [w, scaling.times(phases, v)]


_SELECTIONS = {"a": "a", "all": "a", "i": "i", "index": "i", "v": "v", "value": "v"}


@functools.partial(jax.jit, static_argnames=("function", "vectors", "select", "bounds"))
def _eigh_tridiagonal(
    function: str, d: ArrayLike, e: ArrayLike, vectors: bool, select: str, bounds: Any
) -> tuple[Array, Array]:
    precision, (d, e) = promote(function, d=d, e=e)
    if d.ndim < 1 or e.ndim < 1 or e.shape[-1] != jax.core.max_dim(d.shape[-1] - 1, 0):
        raise ValueError(
            f"{function}: d and e must have shapes (..., n) and (..., n - 1), got {d.shape} and "
            f"{e.shape}"
        )
    check_batches(function, d=d.shape[:-1], e=e.shape[:-1])
    w, v = _hermitian_stev(d, e, vectors)
    if select == "i":
        if not 0 <= bounds[0] <= bounds[1] < d.shape[-1]:
            raise ValueError(
                f"{function}: select_range must have 0 <= min <= max < {d.shape[-1]}, got {bounds}"
            )
        w, v = (x[..., bounds[0] : bounds[1] + 1] for x in (w, v))
    elif select == "v":
        inside = (w > bounds[0]) & (w <= bounds[1])
        v = matrices.keep((inside | jnp.isnan(w))[..., None, :], v) if vectors else v
        w = matrices.nan_unless(inside, w)
    return precision.narrow(w), precision.narrow(v)


def _selection(function: str, select: str, select_range: Any) -> tuple[str, Any]:
    if select not in _SELECTIONS:
        raise ValueError(f"{function}: select must be 'a', 'i' or 'v', got {select!r}")
    select = _SELECTIONS[select]
    if select == "a":
        return select, None
    if select_range is None or len(select_range) != 2 or select_range[0] > select_range[1]:
        raise ValueError(f"{function}: select_range must be (min, max), got {select_range!r}")
    if select == "i":
        # JAX takes whole floats too.
        pair = [int(i) if isinstance(i, float) and i.is_integer() else i for i in select_range]
        return select, _integer_pair(function, "select_range", tuple(pair))
    return select, tuple(map(float, select_range))


def eigh_tridiagonal(
    d: ArrayLike,
    e: ArrayLike,
    *,
    eigvals_only: bool = False,
    select: str = "a",
    select_range: tuple[float, float] | None = None,
    tol: float | None = None,
    key: Array | None = None,
) -> Array | tuple[Array, Array]:
    """Ascending eigenvalues, and eigenvectors, for the diagonal `d` and the superdiagonal `e`.

    `select="i"` keeps the indices from min to max of `select_range`. `select="v"` keeps all n
    places, with NaN and a zero vector for each value outside (min, max]. The results are always
    of full accuracy, so `tol` and `key` are ignored.
    """
    selection = _selection("eigh_tridiagonal", select, select_range)
    w, v = _eigh_tridiagonal("eigh_tridiagonal", d, e, not eigvals_only, *selection)
    return w if eigvals_only else (w, v)


def eigvalsh_tridiagonal(
    d: ArrayLike,
    e: ArrayLike,
    select: str = "a",
    select_range: tuple[float, float] | None = None,
    check_finite: bool = True,
    tol: float = 0.0,
    lapack_driver: str = "auto",
) -> Array:
    """The eigenvalues of `eigh_tridiagonal`. The last three arguments are ignored."""
    selection = _selection("eigvalsh_tridiagonal", select, select_range)
    return _eigh_tridiagonal("eigvalsh_tridiagonal", d, e, False, *selection)[0]
