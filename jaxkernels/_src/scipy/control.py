"""Balancing, and the equations of Lyapunov and Riccati, as in `scipy.linalg`.

All take batches and have derivatives. A member that is not finite, or has no solution, is filled
with NaN.
"""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxkernels._src.composite import lyapunov, riccati
from jaxkernels._src.composite.schur_functions import complex_schur
from jaxkernels._src.core.arguments import Precision, check_batches, check_square, promote
from jaxkernels._src.core.matrices import hermitian_part, keep
from jaxkernels._src.primitives.balancing import GEBAL, permutation_mask
from jaxkernels._src.scipy.operands import check_core, with_one_batch


@functools.partial(jax.jit, static_argnames=("permute", "scale", "separate", "overwrite_a"))
def matrix_balance(
    A: ArrayLike,
    permute: bool = True,
    scale: bool = True,
    separate: bool = False,
    overwrite_a: bool = False,
) -> tuple[Array, Array | tuple[Array, Array]]:
    """B = T^-1 A T, whose rows have about the norms of its columns, and T.

    T is a permutation times powers of two. With `separate`, it is given as the powers and the
    permutation. `overwrite_a` is ignored.
    """
    precision, (a,) = promote("matrix_balance", A=A)
    check_square("matrix_balance", "A", a)
    b, factors, origins = GEBAL(a, permute=bool(permute), scale=bool(scale))
    b, factors = precision.narrow(b), precision.narrow(factors)
    if separate:
        return b, (factors, origins)
    return b, keep(permutation_mask(a, origins), factors[..., None, :])


def _lyapunov_operands(function: str, a: ArrayLike, q: ArrayLike) -> tuple[Precision, Array, Array]:
    precision, (a, q) = promote(function, a=a, q=q)
    check_square(function, "a", a)
    check_core(function, "q", q, a.shape[-2:], "a")
    check_batches(function, a=a.shape[:-2], q=q.shape[:-2])
    q = with_one_batch(a, q)[1]
    return precision, lax.expand_dims(a, range(q.ndim - a.ndim)), q


@jax.jit
def solve_continuous_lyapunov(a: ArrayLike, q: ArrayLike) -> Array:
    """X with a X + X a^H = q."""
    precision, a, q = _lyapunov_operands("solve_continuous_lyapunov", a, q)
    return precision.narrow(lyapunov.continuous(a, complex_schur(a), q))


@functools.partial(jax.jit, static_argnames="method")
def solve_discrete_lyapunov(a: ArrayLike, q: ArrayLike, method: str | None = None) -> Array:
    """X with a X a^H - X + q = 0. Every `method` uses the Schur form of `a`."""
    name = "solve_discrete_lyapunov"
    if method is not None and str(method).lower() not in ("direct", "bilinear"):
        raise ValueError(f"{name}: method must be None, 'direct' or 'bilinear', got {method!r}")
    precision, a, q = _lyapunov_operands(name, a, q)
    return precision.narrow(lyapunov.discrete(a, complex_schur(a), q))


def _riccati(function: str, discrete: bool, balanced: bool, **given: ArrayLike | None) -> Array:
    given = {name: x for name, x in given.items() if x is not None or name not in "es"}
    precision, arrays = promote(function, **given)
    # As in SciPy, a number or a vector stands for a row.
    named = {name: jnp.atleast_2d(x) for name, x in zip(given, arrays, strict=True)}
    check_square(function, "a", named["a"])
    n, m = named["a"].shape[-1], named["b"].shape[-1]
    cores = {"a": (n, n), "b": (n, m), "q": (n, n), "r": (m, m), "e": (n, n), "s": (n, m)}
    for name, x in named.items():
        check_core(function, name, x, cores[name], "a and b" if name in "rs" else "a")
    check_batches(function, **{name: x.shape[:-2] for name, x in named.items()})
    named = dict(zip(named, with_one_batch(*named.values()), strict=True))
    a, b, q, r = (named[name] for name in "abqr")
    s = named.get("s", jnp.zeros_like(b))
    plant = riccati.Plant(a, b, hermitian_part(q), hermitian_part(r), named.get("e"), s)
    return precision.narrow(riccati.solve(plant, discrete=discrete, balanced=balanced))


@functools.partial(jax.jit, static_argnames="balanced")
def solve_continuous_are(
    a: ArrayLike,
    b: ArrayLike,
    q: ArrayLike,
    r: ArrayLike,
    e: ArrayLike | None = None,
    s: ArrayLike | None = None,
    balanced: bool = True,
) -> Array:
    """The stabilising X with e^H X a + a^H X e - (e^H X b + s) r^-1 (b^H X e + s^H) + q = 0.

    `q` and `r` are averaged with their adjoints. `r` and `e` must be invertible.
    """
    return _riccati("solve_continuous_are", False, balanced, a=a, b=b, q=q, r=r, e=e, s=s)


@functools.partial(jax.jit, static_argnames="balanced")
def solve_discrete_are(
    a: ArrayLike,
    b: ArrayLike,
    q: ArrayLike,
    r: ArrayLike,
    e: ArrayLike | None = None,
    s: ArrayLike | None = None,
    balanced: bool = True,
) -> Array:
    """The stabilising X with a^H X a - e^H X e - g^H (r + b^H X b)^-1 g + q = 0.

    Here g = b^H X a + s^H. `q` and `r` are averaged with their adjoints. `a` and `r` may be
    singular, but `e` may not.
    """
    return _riccati("solve_discrete_are", True, balanced, a=a, b=b, q=q, r=r, e=e, s=s)
