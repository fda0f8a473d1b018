"""Every name of `jax.numpy.linalg`, `rcond`, and `_ex` forms that also return each status."""

import jax.numpy.linalg as _twin

from jaxkernels._src.core.twins import complete as _complete
from jaxkernels._src.numpy.decompositions import eigh, eigh_ex, eigvalsh, qr, svd, svd_ex, svdvals
from jaxkernels._src.numpy.factorizations import (
    cholesky,
    cholesky_ex,
    det,
    inv,
    inv_ex,
    matrix_power,
    slogdet,
    solve,
    solve_ex,
    tensorinv,
    tensorsolve,
)
from jaxkernels._src.numpy.least_squares import lstsq, matrix_rank, pinv
from jaxkernels._src.numpy.norms import cond, matrix_norm, norm, rcond, vector_norm
from jaxkernels._src.numpy.schur import eig, eig_ex, eigvals

__all__ = _complete(globals(), _twin)
