"""The eigendecomposition of Hermitian matrices."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxkernels._src.core import matrices
from jaxkernels._src.core.matrices import adjoint
from jaxkernels._src.core.scaling import magnitude, over, times
from jaxkernels._src.factory import derivatives, stock
from jaxkernels._src.factory.kernel import Kernel
from jaxkernels._src.primitives.fallbacks.guards import guarded
from jaxkernels._src.primitives.product import matmul
from jaxkernels._src.primitives.rows import take_rows
from jaxkernels._src.primitives.tangents.linear_maps import solve_self_adjoint
from jaxkernels._src.primitives.tangents.nonsmooth import (
    first_order_unless,
    frozen_unless,
    gaps,
    infinite_unless,
)


def stock_syevd(
    a: Array, *, lower: bool, symmetrize: bool, vectors: bool, implementation: Any = None
) -> list[Array]:
    def decompose(hermitian: Array) -> list[Array]:
        v, w = lax.linalg.eigh(hermitian, symmetrize_input=False, implementation=implementation)
        order = jnp.argsort(w)  # On a GPU they can come out of order.
        return [jnp.sort(w), take_rows(v.mT, order).mT if vectors else v[..., :0]]

    return guarded(decompose, matrices.hermitian_input(a, lower, symmetrize))


SYEVD = Kernel(
    "jaxkernels_syevd",
    fallback=stock_syevd,
    sizes=lambda sizes, vectors, **_: {"p": sizes["n"] if vectors else 0},
)


def along(v: Array, x: Array) -> Array:
    """The component of each column of `x` along that column of `v`, of shape (..., 1, k)."""
    return (v.conj() * x).sum(-2, keepdims=True)


def eigh_tangents(values: Array, basis: Array, a: Array, da: Array, vectors: bool) -> list[Any]:
    """Those of the eigenvalues, and of the eigenvectors or None."""
    # Each pair has (w - A) dv = dA v - v dw, with dv orthogonal to v. No other pair appears in
    # that equation, so ties among the others spoil no derivative of any order.
    size = magnitude(values[..., None])
    divisors, simple = gaps(lax.stop_gradient(values), size)
    simple = simple[..., None, :]
    w, v = frozen_unless(simple, values[..., None, :]), frozen_unless(simple, basis)
    moved = matmul(da, v)
    change = along(v, moved).real
    dw = first_order_unless(simple, change, a)[..., 0, :]
    if not vectors:
        return [dw, None]
    dv = solve_self_adjoint(
        lambda x: times(x, w) - matmul(a, x) + times(v * along(v, x), size),
        lambda x: matmul(v, over(matmul(adjoint(v), x), divisors)),
        moved - times(v, change),
    )
    return [dw, infinite_unless(simple, dv)]


@derivatives.jvp(SYEVD)
def _syevd_jvp(primals: Any, tangents: Any, *, lower: bool, symmetrize: bool, vectors: bool) -> Any:
    values, basis, status = SYEVD(*primals, lower=lower, symmetrize=symmetrize, vectors=True)
    a, da = (matrices.hermitian_input(x[0], lower, symmetrize) for x in (primals, tangents))
    changes = eigh_tangents(values, basis, a, da, vectors)
    return [values, basis if vectors else basis[..., :0], status], [*changes, None]


@stock.replaces("eigh")
def _replace_eigh(
    a: Any, *, lower: bool, sort_eigenvalues: bool, subset_by_index: Any, algorithm: Any
) -> stock.Replacement | str:
    if algorithm is not None:
        return f"the call asks for the {algorithm.name} implementation"
    start, stop = subset_by_index or (0, a.shape[-1])
    if subset_by_index and not 0 <= start <= stop <= a.shape[-1]:
        return "subset_by_index is out of range"
    return stock.Replacement(
        SYEVD,
        {"lower": lower, "symmetrize": False, "vectors": True},
        lambda w, v, _: [v[..., start:stop], w[..., start:stop]],
    )
