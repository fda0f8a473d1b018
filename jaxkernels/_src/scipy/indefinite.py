"""Hermitian matrices that need not be definite, as in `scipy.linalg`. Both take batches."""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxkernels._src.core import matrices, scaling
from jaxkernels._src.core.arguments import check_square, promote
from jaxkernels._src.numpy.decompositions import decompose
from jaxkernels._src.primitives.ldl import LDL
from jaxkernels._src.primitives.pseudoinverse import pseudoinverse, truncate


@functools.partial(jax.jit, static_argnames=("lower", "hermitian"))
def _ldl(a: ArrayLike, lower: bool, hermitian: bool) -> tuple[Array, ...]:
    precision, (a,) = promote("ldl", A=a)
    check_square("ldl", "A", a)
    return tuple(map(precision.narrow, LDL(a, lower=lower, hermitian=hermitian)))


def ldl(
    A: ArrayLike,
    lower: bool = True,
    hermitian: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
) -> tuple[Array, ...]:
    """(lu, d, perm) with A = lu d lu^H, or lu d lu^T unless `hermitian`.

    `d` has blocks of order 1 and 2, and `lu[perm]` is unit triangular. Only the triangle that
    `lower` names is read. The last two arguments are ignored.
    """
    return _ldl(A, bool(lower), bool(hermitian))


@functools.partial(jax.jit, static_argnames="lower")
def _pinvh(
    a: ArrayLike, atol: ArrayLike, rtol: ArrayLike | None, lower: bool
) -> tuple[Array, Array]:
    precision, (a,) = promote("pinvh", a=a)
    check_square("pinvh", "a", a)
    a = matrices.hermitian_from(a, lower)
    size = scaling.magnitude(a)
    a = scaling.times(a, 1 / size)
    s, u, vh, _ = decompose("pinvh", "a", lax.stop_gradient(a), "thin", True)
    if rtol is None:
        rtol = a.shape[-1] * float(jnp.finfo(s.dtype).eps)
    cutoff = jnp.asarray(atol, s.dtype) / size[..., 0] + jnp.asarray(rtol, s.dtype) * s[..., :1]
    inverted = s > cutoff
    inverse = scaling.times(pseudoinverse(a, truncate(u, s, vh, inverted)), 1 / size)
    return precision.narrow(inverse), inverted.sum(-1, dtype=jnp.int32)


def pinvh(
    a: ArrayLike,
    atol: ArrayLike | None = None,
    rtol: ArrayLike | None = None,
    lower: bool = True,
    return_rank: bool = False,
    check_finite: bool = True,
) -> Array | tuple[Array, Array]:
    """The pseudoinverse of each Hermitian matrix, of which one triangle is read.

    Eigenvalues of size up to `atol` plus `rtol` times the largest are dropped. By default these
    scalars are 0 and n eps.
    """
    for name, tolerance in ("atol", atol), ("rtol", rtol):
        if tolerance is None:
            continue
        if jnp.ndim(tolerance) or (isinstance(tolerance, int | float) and tolerance < 0):
            raise ValueError(
                f"pinvh: {name} must be a scalar that is not negative, got {tolerance}"
            )
    inverse, rank = _pinvh(a, 0.0 if atol is None else atol, rtol, bool(lower))
    return (inverse, rank) if return_rank else inverse
