"""Generalised Schur forms and eigenproblems, as in `scipy.linalg`. All take batches.

A member that is not finite is filled with NaN. The `lwork`, `overwrite_a`, `overwrite_b` and
`check_finite` arguments are accepted and ignored.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxkernels._src.composite import pencils
from jaxkernels._src.composite.regions import as_choice, region
from jaxkernels._src.composite.schur_functions import as_complex
from jaxkernels._src.core.arguments import Precision, check_batches, check_square, promote
from jaxkernels._src.primitives.qz import GGES, TGSEN
from jaxkernels._src.primitives.schur import geev
from jaxkernels._src.scipy.operands import check_core, with_one_batch

_IGNORED = ("overwrite_a", "check_finite")


def _pencil(function: str, **pair: ArrayLike) -> tuple[Precision, list[Array]]:
    precision, (a, b) = promote(function, **pair)
    first, second = pair
    check_square(function, first, a)
    check_core(function, second, b, a.shape[-2:], first)
    check_batches(function, **{first: a.shape[:-2], second: b.shape[:-2]})
    return precision, with_one_batch(a, b)


def _form(function: str, A: ArrayLike, B: ArrayLike, output: str) -> tuple[Precision, list[Array]]:
    if output not in ("real", "complex", "r", "c"):
        raise ValueError(f"{function}: output must be 'real' or 'complex', got {output!r}")
    precision, pair = _pencil(function, A=A, B=B)
    pair = [as_complex(x) if output.startswith("c") else x for x in pair]
    return precision, GGES(*pair, left=True, right=True)


@functools.partial(jax.jit, static_argnames=("output", "lwork", "sort", "overwrite_b", *_IGNORED))
def qz(
    A: ArrayLike,
    B: ArrayLike,
    output: str = "real",
    lwork: int | None = None,
    sort: None = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> tuple[Array, ...]:
    """AA, BB, Q and Z with (A, B) = Q (AA, BB) Z^H, and BB upper triangular.

    For real input and `output` "real", AA has a 2 by 2 block for each pair of conjugate
    eigenvalues. Otherwise it is triangular.
    """
    if sort is not None:
        raise ValueError("qz: sort must be None, as in SciPy. Use ordqz.")
    precision, form = _form("qz", A, B, output)
    return tuple(map(precision.narrow, form[:4]))


@functools.partial(jax.jit, static_argnames=("sort", "output", "overwrite_b", *_IGNORED))
def ordqz(
    A: ArrayLike,
    B: ArrayLike,
    sort: str | Callable[[Array, Array], ArrayLike] = "lhp",
    output: str = "real",
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> tuple[Array, ...]:
    """AA, BB, alpha, beta, Q and Z: `qz` with the eigenvalues alpha / beta that `sort` picks first.

    `sort` is "lhp", "rhp", "iuc", "ouc", or an elementwise JAX function of alpha and beta. A member
    that cannot be reordered stably is filled with NaN.
    """
    precision, (*form, alpha, beta) = _form("ordqz", A, B, output)
    dtype = form[0].dtype
    if callable(sort):
        chosen = as_choice("ordqz", sort(alpha, beta.astype(dtype)), alpha)
    else:
        chosen = region("ordqz", sort, alpha, beta)
    s, t, q, z, alpha, beta = TGSEN(*form, chosen.astype(jnp.int32))
    return tuple(map(precision.narrow, (s, t, alpha, beta.astype(dtype), q, z)))


def _eig(
    function: str, a: ArrayLike, b: ArrayLike | None, left: bool, right: bool, homogeneous: bool
) -> list[Array]:
    vl: Array | None
    vr: Array | None
    if b is None:
        (a,) = promote(function, a=a)[1]
        check_square(function, "a", a)
        w, vl, vr, _ = geev(a, left=left, right=right)
        w = jnp.stack([w, jnp.ones_like(w)], -2) if homogeneous else w
    elif left or right or homogeneous:
        pair = _pencil(function, a=a, b=b)[1]
        alpha, beta, vl, vr = pencils.eigensystem(*pair, left=left, right=right)
        w = (
            jnp.stack([alpha, as_complex(beta)], -2)
            if homogeneous
            else pencils.quotients(alpha, beta)
        )
    else:
        return [pencils.eigenvalues(*_pencil(function, a=a, b=b)[1])]
    return [w, *(v for v, wanted in ((vl, left), (vr, right)) if wanted and v is not None)]


@functools.partial(
    jax.jit, static_argnames=("left", "right", "overwrite_b", "homogeneous_eigvals", *_IGNORED)
)
def eig(
    a: ArrayLike,
    b: ArrayLike | None = None,
    left: bool = False,
    right: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
) -> Array | tuple[Array, ...]:
    """The w with a v = w b v, then the left and the right unit vectors if asked for. All complex.

    With `homogeneous_eigvals`, w has shape (..., 2, n), and holds numerators and denominators.
    """
    results = _eig("eig", a, b, bool(left), bool(right), homogeneous_eigvals)
    return tuple(results) if left or right else results[0]


@functools.partial(jax.jit, static_argnames=("overwrite_b", "homogeneous_eigvals", *_IGNORED))
def eigvals(
    a: ArrayLike,
    b: ArrayLike | None = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
) -> Array:
    """The eigenvalues of `eig`. Simple ones have derivatives, unless `homogeneous_eigvals`."""
    return _eig("eigvals", a, b, False, False, homogeneous_eigvals)[0]
