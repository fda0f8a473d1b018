"""Functions of matrices, as in `jax.scipy.linalg`. All take batches and have derivatives.

A member that is not finite, or for which the function does not exist, is filled with NaN.
"""

import functools
import math
import numbers
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxkernels._src.composite import hermitian_functions, schur_functions
from jaxkernels._src.composite.polar import polar as polar_factors
from jaxkernels._src.core.arguments import check_batches, check_matrix, check_square, promote
from jaxkernels._src.core.matrices import all_finite, nan_unless
from jaxkernels._src.numpy.factorizations import matrix_power
from jaxkernels._src.primitives.exponential import EXPM, EXPM_FRECHET
from jaxkernels._src.primitives.product import matmul


@functools.partial(jax.jit, static_argnames=("upper_triangular", "max_squarings"))
def expm(A: ArrayLike, *, upper_triangular: bool = False, max_squarings: int = 16) -> Array:
    """The exponential of each matrix.

    The options are accepted and ignored: triangular matrices are recognised, and each member gets
    as many squarings as it needs.
    """
    precision, (a,) = promote("expm", A=A)
    check_square("expm", "A", a)
    return precision.narrow(EXPM(a)[0])


@functools.partial(jax.jit, static_argnames=("method", "compute_expm"))
def expm_frechet(
    A: ArrayLike, E: ArrayLike, *, method: str | None = None, compute_expm: bool = True
) -> Array | tuple[Array, Array]:
    """expm(A) if `compute_expm`, and its derivative along E. As in JAX, `method` is ignored."""
    precision, (a, e) = promote("expm_frechet", A=jnp.asarray(A), E=jnp.asarray(E))
    check_square("expm_frechet", "A", a)
    if e.shape != a.shape:
        raise ValueError(f"expm_frechet: E must have the shape of A, {a.shape}, got {e.shape}")
    derivative = precision.narrow(EXPM_FRECHET(a, e)[0])
    return (precision.narrow(EXPM(a)[0]), derivative) if compute_expm else derivative


@jax.jit
def _sqrtm(A: ArrayLike) -> Array:
    _, (a,) = promote("sqrtm", A=A)
    check_square("sqrtm", "A", a)
    return schur_functions.square_root(a)


def sqrtm(A: ArrayLike, blocksize: int = 1) -> Array:
    """The principal square root of each matrix, complex even for real A. `blocksize` is ignored."""
    return _sqrtm(A)


@jax.jit
def logm(A: ArrayLike) -> Array:
    """The principal logarithm of each matrix, complex even for real A."""
    _, (a,) = promote("logm", A=A)
    check_square("logm", "A", a)
    return schur_functions.logarithm(a)


@functools.partial(jax.jit, static_argnames="t")
def _fractional_matrix_power(A: ArrayLike, t: float) -> Array:
    precision, (a,) = promote("fractional_matrix_power", A=A)
    check_square("fractional_matrix_power", "A", a)
    # Both parts have the sign of t, so that their product does not cancel.
    fraction, whole = math.modf(t)
    with jax.default_matmul_precision("highest"):  # A GPU would round to TF32.
        power = matrix_power(a, int(whole))
    if fraction == 0:
        return precision.narrow(nan_unless(all_finite(a), power))
    x = schur_functions.fractional_power(a, fraction)
    return matmul(power.astype(x.dtype), x) if whole else x


def fractional_matrix_power(A: ArrayLike, t: float) -> Array:
    """The principal power of each matrix, for a real `t` that is known at trace time.

    Unless `t` is a whole number, the result is complex, and NaN for a singular matrix.
    """
    if not isinstance(t, numbers.Real):
        raise TypeError(
            f"fractional_matrix_power: t must be a real Python or NumPy number, got "
            f"{type(t).__name__}. For a traced t, use expm(t * logm(A))."
        )
    if not math.isfinite(t):
        raise ValueError(f"fractional_matrix_power: t must be finite, got {t}")
    return _fractional_matrix_power(A, float(t))


@functools.partial(jax.jit, static_argnames=("side", "method", "eps", "max_iterations"))
def polar(
    a: ArrayLike,
    side: str = "right",
    *,
    method: str = "qdwh",
    eps: float | None = None,
    max_iterations: int | None = None,
) -> tuple[Array, Array]:
    """U and P with a = U P (`side` "right") or a = P U ("left"), for matrices of any shape.

    Both methods use the SVD, so `eps` and `max_iterations` are ignored.
    """
    precision, (a,) = promote("polar", a=jnp.asarray(a))
    check_matrix("polar", "a", a)
    if side not in ("right", "left"):
        raise ValueError(f"polar: side must be 'right' or 'left', got {side!r}")
    if method not in ("qdwh", "svd"):
        raise ValueError(f"polar: method must be 'qdwh' or 'svd', got {method!r}")
    u, p = polar_factors(a, side == "right")
    return precision.narrow(u), precision.narrow(p)


@functools.partial(jax.jit, static_argnames="method")
def solve_sylvester(
    A: ArrayLike, B: ArrayLike, C: ArrayLike, *, method: str = "schur", tol: float = 1e-8
) -> Array:
    """X with A X + X B = C, or NaN if an eigenvalue of A is within `tol` of one of -B.

    Both methods use Schur forms.
    """
    name = "solve_sylvester"
    precision, (a, b, c) = promote(name, A=jnp.asarray(A), B=jnp.asarray(B), C=jnp.asarray(C))
    check_square(name, "A", a)
    check_square(name, "B", b)
    if c.shape[-2:] != (a.shape[-1], b.shape[-1]):
        raise ValueError(
            f"{name}: C must have shape (..., {a.shape[-1]}, {b.shape[-1]}) to match A and B, "
            f"got {c.shape}"
        )
    check_batches(name, A=a.shape[:-2], B=b.shape[:-2], C=c.shape[:-2])
    if method not in ("schur", "eigen"):
        raise ValueError(f"{name}: method must be 'schur' or 'eigen', got {method!r}")
    return precision.narrow(schur_functions.sylvester(a, b, c, tol))


def funm_hermitian(a: ArrayLike, func: Callable[[Array], ArrayLike]) -> Array:
    """V diag(func(w)) V^H, where w and V are the `eigh` of each matrix's Hermitian part.

    `func` is a JAX function that maps real eigenvalues, of shape (..., n), elementwise to real or
    complex numbers. The result has first and second derivatives in `a` and in whatever `func`
    closes over, also where eigenvalues repeat.
    """
    precision, (a,) = promote("funm_hermitian", a=a)
    check_square("funm_hermitian", "a", a)
    if not callable(func):
        raise TypeError(f"funm_hermitian: func must be callable, got {type(func).__name__}")
    return precision.narrow(hermitian_functions.apply(a, func))
