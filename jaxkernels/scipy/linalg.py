"""Every name of `jax.scipy.linalg`."""

import jax.scipy.linalg as _twin

from jaxkernels._src.scipy.decompositions import eigh, qr, qr_multiply, svd
from jaxkernels._src.scipy.factorizations import (
    cho_factor,
    cho_solve,
    cholesky,
    det,
    inv,
    lu,
    lu_factor,
    lu_solve,
    solve,
    solve_triangular,
)
from jaxkernels._src.twins import complete as _complete

__all__ = _complete(globals(), _twin)
