"""General eigenproblems, as in `jax.numpy.linalg`."""

from typing import Any

import jax
from jax import Array
from jax.typing import ArrayLike

from jaxkernels._src.core import jax_compat
from jaxkernels._src.core.arguments import check_square, promote
from jaxkernels._src.primitives.schur import geev

EigResult: Any = jax_compat.result_type("EigResult")


def _eig(function: str, a: ArrayLike, vectors: bool) -> tuple[Any, Array]:
    (a,) = promote(function, a=a)[1]
    check_square(function, "a", a)
    w, _, v, status = geev(a, right=vectors)
    return EigResult(w, v), status


@jax.jit
def eig(a: ArrayLike) -> Any:
    """Complex eigenvalues and unit right eigenvectors, as `jax.numpy.linalg.eig`.

    The values are in no particular order. A member that is not finite is filled with NaN.
    For derivatives, use `eigvals` or `jaxkernels.lax.linalg.eig`.
    """
    return _eig("eig", a, True)[0]


@jax.jit
def eig_ex(a: ArrayLike) -> tuple[Any, Array]:
    """`eig`, and an int32 status for each matrix.

    The status is 0 for success, -1 for non-finite input, and -2 if the iteration did not converge.
    """
    return _eig("eig_ex", a, True)


@jax.jit
def eigvals(a: ArrayLike) -> Array:
    """The complex eigenvalues of each matrix, as `jax.numpy.linalg.eigvals`."""
    return _eig("eigvals", a, False)[0].eigenvalues
