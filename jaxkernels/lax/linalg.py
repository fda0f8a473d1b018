"""Every name of `jax.lax.linalg`, and `cholesky_downdate` and `pivoted_cholesky`."""

import jax.lax.linalg as _twin

from jaxkernels._src.core.twins import complete as _complete
from jaxkernels._src.lax.decompositions import eigh, householder_product, ormqr, qr, svd
from jaxkernels._src.lax.factorizations import (
    cholesky,
    lu,
    lu_pivots_to_permutation,
    triangular_solve,
)
from jaxkernels._src.lax.schur import eig, hessenberg, schur
from jaxkernels._src.lax.structured import (
    cholesky_downdate,
    cholesky_update,
    pivoted_cholesky,
    tridiagonal,
    tridiagonal_solve,
)

__all__ = _complete(globals(), _twin)
