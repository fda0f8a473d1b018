"""Every name of `jax.scipy.linalg`, and more of `scipy.linalg`."""

import jax.scipy.linalg as _twin

from jaxkernels._src.core.twins import complete as _complete
from jaxkernels._src.scipy.banded import (
    cho_solve_banded,
    cholesky_banded,
    eigh_tridiagonal,
    eigvalsh_tridiagonal,
    solve_banded,
    solveh_banded,
)
from jaxkernels._src.scipy.control import (
    matrix_balance,
    solve_continuous_are,
    solve_continuous_lyapunov,
    solve_discrete_are,
    solve_discrete_lyapunov,
)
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
from jaxkernels._src.scipy.generalized import eig, eigvals, ordqz, qz
from jaxkernels._src.scipy.indefinite import ldl, pinvh
from jaxkernels._src.scipy.matrix_functions import (
    expm,
    expm_frechet,
    fractional_matrix_power,
    funm_hermitian,
    logm,
    polar,
    solve_sylvester,
    sqrtm,
)
from jaxkernels._src.scipy.schur import hessenberg, rsf2csf, schur

__all__ = _complete(globals(), _twin)
