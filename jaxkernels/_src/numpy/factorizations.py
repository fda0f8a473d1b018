"""The functions of `jax.numpy.linalg` that rest on Cholesky and LU."""

import functools
import math
import operator
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxkernels._src.core import jax_compat
from jaxkernels._src.core.arguments import check_square, promote, right_hand_sides
from jaxkernels._src.core.matrices import adjoint
from jaxkernels._src.primitives.cholesky import POTRF
from jaxkernels._src.primitives.determinant import DET, SLOGDET
from jaxkernels._src.primitives.solve import GESV, INV

SlogdetResult: Any = jax_compat.result_type("SlogdetResult")


def _cholesky(function: str, a: ArrayLike, upper: bool, symmetrize: bool) -> tuple[Array, Array]:
    precision, (a,) = promote(function, a=a)
    check_square(function, "a", a)
    # Without symmetrising, it is the lower triangle that counts, whichever factor is asked for.
    lower = not (upper and symmetrize)
    factor, status = POTRF(a, lower=lower, symmetrize=symmetrize)
    return precision.narrow(adjoint(factor) if upper and lower else factor), status


@functools.partial(jax.jit, static_argnames=("upper", "symmetrize_input"))
def cholesky(a: ArrayLike, *, upper: bool = False, symmetrize_input: bool = True) -> Array:
    """The Cholesky factor of each Hermitian positive-definite matrix in `a`.

    As `jax.numpy.linalg.cholesky`. The triangle of a member that is indefinite or not finite is
    filled with NaN.
    """
    return _cholesky("cholesky", a, upper, symmetrize_input)[0]


@functools.partial(jax.jit, static_argnames=("upper", "symmetrize_input"))
def cholesky_ex(
    a: ArrayLike, *, upper: bool = False, symmetrize_input: bool = True
) -> tuple[Array, Array]:
    """`cholesky`, and an int32 status for each matrix.

    The status is 0 for success, k if the leading k by k block is the first that is not positive
    definite, and -1 for non-finite input.
    """
    return _cholesky("cholesky_ex", a, upper, symmetrize_input)


def _solve(function: str, a: ArrayLike, b: ArrayLike) -> tuple[Array, Array]:
    precision, (a, b) = promote(function, a=a, b=b)
    vector = b.ndim == 1
    x, status = GESV(a, right_hand_sides(function, "a", a, b, vector))
    return precision.narrow(x[..., 0] if vector else x), status


@jax.jit
def solve(a: ArrayLike, b: ArrayLike) -> Array:
    """Solves a x = b by LU with partial pivoting, for `b` of shape (n,) or (..., n, k).

    As `jax.numpy.linalg.solve`. A singular member gives non-finite values.
    """
    return _solve("solve", a, b)[0]


@jax.jit
def solve_ex(a: ArrayLike, b: ArrayLike) -> tuple[Array, Array]:
    """`solve`, and an int32 status for each system.

    The status is 0 for success, k if pivot k (from 1) is the first that is exactly zero, and -1
    if `a` or `b` is not finite.
    """
    return _solve("solve_ex", a, b)


def _inv(function: str, a: ArrayLike) -> tuple[Array, Array]:
    precision, (a,) = promote(function, a=a)
    check_square(function, "a", a)
    inverse, status = INV(a)
    return precision.narrow(inverse), status


@jax.jit
def inv(a: ArrayLike) -> Array:
    """The inverse of each matrix, as `jax.numpy.linalg.inv`. A singular one gives inf or NaN."""
    return _inv("inv", a)[0]


@jax.jit
def inv_ex(a: ArrayLike) -> tuple[Array, Array]:
    """`inv`, and an int32 status for each matrix, as in `solve_ex`."""
    return _inv("inv_ex", a)


@jax.jit
def det(a: ArrayLike) -> Array:
    """The determinant of each matrix, as `jax.numpy.linalg.det`.

    It overflows only if the result does, and its gradient is right at any rank.
    """
    precision, (a,) = promote("det", a=a)
    check_square("det", "a", a)
    return precision.narrow(DET(a)[0])


@functools.partial(jax.jit, static_argnames="method")
def slogdet(a: ArrayLike, *, method: str | None = None) -> Any:
    """The sign and log modulus of each determinant, as `jax.numpy.linalg.slogdet`."""
    precision, (a,) = promote("slogdet", a=a)
    check_square("slogdet", "a", a)
    if method not in (None, "lu", "qr"):
        raise ValueError(f"slogdet: method must be 'lu', 'qr' or None, got {method!r}")
    results = jnp.linalg.slogdet(a, method="qr") if method == "qr" else SLOGDET(a)
    return SlogdetResult(*map(precision.narrow, results))


@functools.partial(jax.jit, static_argnames="n")
def matrix_power(a: ArrayLike, n: int) -> Array:
    """Each matrix to an integer power, as `jax.numpy.linalg.matrix_power`."""
    shape = jnp.shape(a) if hasattr(a, "shape") else ()
    if len(shape) < 2 or shape[-1] != shape[-2]:
        raise TypeError(f"matrix_power: a must be an array of shape (..., n, n), got {shape}")
    if not hasattr(n, "__index__"):
        raise TypeError(f"matrix_power: the exponent n must be an integer, got {n!r}")
    return jnp.linalg.matrix_power(inv(a) if n < 0 else a, abs(n))


def tensorinv(a: ArrayLike, ind: int = 2) -> Array:
    """The inverse for `tensordot(..., ind)`, as `jax.numpy.linalg.tensorinv`."""
    precision, (a,) = promote("tensorinv", a=a)
    if operator.index(ind) <= 0:
        raise ValueError(f"tensorinv: ind must be positive, got {ind}")
    rows, columns = a.shape[:ind], a.shape[ind:]
    size = math.prod(rows)
    if size != math.prod(columns):
        raise ValueError(
            f"tensorinv: the first {ind} axes of a must hold as many entries as the rest, "
            f"got shape {a.shape}"
        )
    return precision.narrow(inv(a.reshape(size, size)).reshape(columns + rows))


def tensorsolve(a: ArrayLike, b: ArrayLike, axes: tuple[int, ...] | None = None) -> Array:
    """Solves `tensordot(a, x, x.ndim) = b`, as `jax.numpy.linalg.tensorsolve`."""
    precision, (a, b) = promote("tensorsolve", a=a, b=b)
    if axes is not None:
        a = jnp.moveaxis(a, axes, range(a.ndim - len(axes), a.ndim))
    unknowns = a.shape[b.ndim :]
    if a.shape[: b.ndim] != b.shape or math.prod(unknowns) != b.size:
        raise ValueError(
            f"tensorsolve: a must have the shape of b, {b.shape}, followed by axes that hold "
            f"{b.size} entries; got {a.shape}"
        )
    return precision.narrow(solve(a.reshape(b.size, b.size), b.ravel()).reshape(unknowns))
