"""The reduction of Hermitian matrices to tridiagonal form, and that form's eigenproblem."""

from typing import Any, NoReturn

import jax
import jax.numpy as jnp
from jax import Array

from jaxkernels._src.core import matrices
from jaxkernels._src.core.bands import padded
from jaxkernels._src.core.matrices import diagonal, diagonal_offsets, keep
from jaxkernels._src.factory import derivatives, stock
from jaxkernels._src.factory.kernel import Kernel
from jaxkernels._src.primitives.eigh import eigh_tangents, stock_syevd


def _dense(d: Array, e: Array) -> Array:
    main = d[..., None, :]
    offsets = diagonal_offsets(main) - matrices.indices(main.mT, -2)
    beside = padded(e, 0, d.shape[-1] - e.shape[-1])[..., None, :]
    return keep(offsets == 0, main) + keep(offsets == -1, beside) + keep(offsets == 1, beside.mT)


def _stock_stev(d: Array, e: Array, *, vectors: bool) -> list[Array]:
    """JAX's own `eigh_tridiagonal` fails at extreme scales."""
    return stock_syevd(_dense(d, e), lower=True, symmetrize=False, vectors=vectors)[:2]


def _stock_sytrd(a: Array, *, lower: bool) -> list[Array]:
    if a.shape[-1] == 0:
        return [a, diagonal(a).real, diagonal(a).real, diagonal(a)]
    finite = matrices.all_finite(matrices.hermitian_from(a, lower))
    return [matrices.nan_unless(finite, x) for x in jax.lax.linalg.tridiagonal(a, lower=lower)]


STEV = Kernel(
    "jaxkernels_stev",
    fallback=_stock_stev,
    sizes=lambda sizes, vectors: {"p": sizes["n"] if vectors else 0},
)
SYTRD = Kernel(
    "jaxkernels_sytrd",
    fallback=_stock_sytrd,
    sizes=lambda sizes, lower: {"k": jax.core.max_dim(sizes["n"] - 1, 0)},
)


@derivatives.jvp(STEV)
def _stev_jvp(primals: Any, tangents: Any, *, vectors: bool) -> Any:
    values, basis = STEV(*primals, vectors=True)
    moves = [jnp.zeros_like(x) if t is None else t for x, t in zip(primals, tangents, strict=True)]
    changes = eigh_tangents(values, basis, _dense(*primals), _dense(*moves), vectors)
    return [values, basis if vectors else basis[..., :0]], changes


@derivatives.jvp(SYTRD)
def _sytrd_jvp(primals: Any, tangents: Any, *, lower: bool) -> NoReturn:
    raise NotImplementedError("tridiagonal has no derivative, as in JAX")


@stock.replaces("tridiagonal")
def _replace_tridiagonal(a: Any, *, lower: bool) -> stock.Replacement:
    return stock.Replacement(SYTRD, {"lower": lower})
