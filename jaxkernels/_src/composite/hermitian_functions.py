"""Functions of Hermitian matrices, differentiable twice whether or not eigenvalues repeat.

The eigenvectors V are held fixed. A change to the matrix is D = V^H dA V in their basis, and by the
Daleckii-Krein formula it changes entry [i, j] of the function, in that basis, by
    f[w_i, w_j] D_ij + sum over k of f[w_i, w_k, w_j] D_ik D_kj + ...
"""

from collections.abc import Callable
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from jaxkernels._src.core.matrices import adjoint, diagonal_offsets, hermitian_part, keep
from jaxkernels._src.primitives.eigh import SYEVD
from jaxkernels._src.primitives.product import matmul
from jaxkernels._src.primitives.tangents import divided_differences
from jaxkernels._src.primitives.tangents.divided_differences import Samples
from jaxkernels._src.primitives.tangents.linear_maps import varying_alike


def _into_basis(v: Array, x: Array) -> Array:
    return matmul(matmul(adjoint(v), x), v)


@jax.custom_jvp
def _constant_one(a: Array) -> Array:
    return jnp.ones_like(a)


@_constant_one.defjvp
def _refuse(primals: Any, tangents: Any) -> NoReturn:
    raise NotImplementedError("funm_hermitian has derivatives only up to the second order")


@jax.custom_jvp
def _change(a: Array, v: Array) -> Array:
    """D, which is zero where it is evaluated but has a derivative."""
    return jnp.zeros_like(a)


@_change.defjvp
def _change_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    a, v = primals
    return jnp.zeros_like(a), _into_basis(v, tangents[0]) * _constant_one(a)


def _plus_vanishing(x: Array, term: Callable[[Array], Array], operand: Array) -> Array:
    """x + term(operand), for a linear `term` that is zero but has a derivative.

    Posed as a solve, it is evaluated only by derivatives, so first ones do not pay for it.
    """

    def unchanged(_: Any, pair: tuple[Array, Array]) -> tuple[Array, Array]:
        return pair

    def operator(pair: tuple[Array, Array]) -> tuple[Array, Array]:
        return pair[0], pair[1] - term(pair[0])

    return lax.custom_linear_solve(operator, (operand, x), unchanged, unchanged)[1]


@jax.custom_jvp
def _assemble(a: Array, w: Array, v: Array, f: Samples) -> Array:
    dtype = np.promote_types(v.dtype, np.complex64) if jnp.iscomplexobj(f.values) else v.dtype
    v = v.astype(dtype)
    return matmul(v * f.values[..., None, :].astype(dtype), adjoint(v))


def _assemble_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    (a, w, v, f), (da, _, _, df) = primals, tangents
    x = _assemble(*primals)
    change = _change(a, v).astype(x.dtype)
    terms = []
    if not isinstance(da, SymbolicZero):

        def curvature(e: Array) -> Array:
            pairs = change[..., None] * e[..., None, :, :] + e[..., None] * change[..., None, :, :]
            return (divided_differences.second(w, f).astype(x.dtype) * pairs).sum(-2)

        e = _into_basis(v, da).astype(x.dtype)
        slopes = divided_differences.first(w, f).astype(x.dtype)
        terms.append(_plus_vanishing(slopes * e, curvature, e))
    if not isinstance(df.values, SymbolicZero):  # The function has parameters of its own.
        df = Samples(*(jnp.zeros_like(df.values) if isinstance(d, SymbolicZero) else d for d in df))
        dslopes = jax.jvp(lambda f: divided_differences.first(w, f), (f,), (df,))[1]
        direct = keep(diagonal_offsets(x) == 0, df.values[..., None]).astype(x.dtype)
        terms.append(_plus_vanishing(direct, lambda d: d * change, dslopes.astype(x.dtype)))
    if not terms:
        return x, jnp.zeros_like(x)
    v = v.astype(x.dtype)
    return x, _into_basis(adjoint(v), sum(terms[1:], terms[0]))


_assemble.defjvp(_assemble_jvp, symbolic_zeros=True)
_compiled_assemble = jax.jit(_assemble)


@jax.jit
def _decompose(a: Array) -> tuple[Array, Array, Array]:
    w, v, _ = SYEVD(lax.stop_gradient(a), lower=True, symmetrize=True, vectors=True)
    return hermitian_part(a), w, v


def apply(a: Array, func: Callable[[Array], Any]) -> Array:
    a, w, v = _decompose(a)

    def value(w: Array) -> Array:
        y = jnp.asarray(func(w))
        if y.shape != w.shape:
            raise ValueError(
                f"funm_hermitian: func must map eigenvalues elementwise, but from shape {w.shape} "
                f"it gave {y.shape}"
            )
        return y.astype(np.promote_types(w.dtype, np.complex64) if jnp.iscomplexobj(y) else w.dtype)

    ones = jnp.ones_like(w)
    (values, slopes), (_, curvatures) = jax.jvp(
        lambda w: jax.jvp(value, (w,), (ones,)), (w,), (ones,)
    )
    return _compiled_assemble(*varying_alike(a, w, v, Samples(values, slopes, curvatures)))
