"""Estimating the reciprocal of a condition number from LU factors."""

from typing import Any, NoReturn

import jax.numpy as jnp
from jax import Array

from jaxkernels._src.core import matrices, scaling
from jaxkernels._src.factory import derivatives
from jaxkernels._src.factory.kernel import Kernel
from jaxkernels._src.primitives.triangular import trsm


def _from_the_inverse(a: Array, lu: Array, *, by_rows: bool) -> list[Array]:
    """Exact, since the inverse takes fewer of stock's calls than the estimate would."""
    unit = scaling.magnitude(a)
    inverse = trsm(
        lu, jnp.zeros_like(a) + matrices.identity_like(a), lower=True, unit_diagonal=True
    )
    inverse = trsm(scaling.over(lu, unit), inverse, lower=False)
    norm, of_inverse = (
        jnp.abs(x).sum(-1 if by_rows else -2).max(-1, initial=int(a.shape[-1] == 0))
        for x in (scaling.over(a, unit), inverse)
    )
    rcond = matrices.keep(matrices.all_finite(inverse), 1 / (norm * of_inverse))
    return [matrices.nan_unless(matrices.all_finite(a) & matrices.all_finite(lu), rcond)]


GECON = Kernel("jaxkernels_gecon", fallback=_from_the_inverse)


@derivatives.jvp(GECON)
def _gecon_jvp(primals: Any, tangents: Any, *, by_rows: bool) -> NoReturn:
    raise NotImplementedError(
        "rcond is an estimate, and has no derivative. Put jax.lax.stop_gradient on its operands, "
        "or use jaxkernels.linalg.cond."
    )
