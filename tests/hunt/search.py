"""The iterations, the calls that reach them, and the comparison with LAPACK."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import numpy as np
import scipy.linalg

import jaxkernels
from hunt.families import draw_matrices
from support import adjoint, seeded, wide

# In units of n eps, our error may reach the first, or the second times LAPACK's on that matrix.
ALWAYS_ALLOWED, TIMES_LAPACKS = 10, 4


def _size(x):
    flat = x.reshape(len(x), -1)
    return np.sqrt(np.vecdot(flat, flat).real)


def _skew(q):
    return _size(adjoint(q) @ q - np.eye(q.shape[-1])) / np.sqrt(q.shape[-1])


def _schur_error(a, unit, t, z):
    blocks = np.diagonal(t, -1, -2, -1) != 0
    unfinished = (blocks if np.iscomplexobj(t) else blocks[:, 1:] & blocks[:, :-1]).any(-1)
    residual = _size(z @ np.triu(t / unit, -1) @ adjoint(z) - a)
    return np.where(unfinished, np.inf, np.maximum(residual, _skew(z)))


def _eig_error(a, unit, w, v):
    """By the values' power sums. Balancing can spoil the vectors' residuals, in LAPACK too."""
    w = w / unit[:, 0]
    first = np.abs(w.sum(-1) - np.trace(a, 0, -2, -1))
    second = np.abs((w * w).sum(-1) - (a * a.mT).sum((-2, -1))) / 2
    lengths = np.abs(np.linalg.norm(v, axis=-2) - 1).max(-1)
    return np.max([first, second, lengths], 0)


def _eigh_error(a, unit, w, v):
    residual = _size(a @ v - v * (np.sort(w)[:, None] / unit))
    return np.maximum(residual, _skew(v))


def _svd_error(a, unit, u, s, vh):
    residual = _size((u * (np.sort(np.abs(s))[:, None, ::-1] / unit)) @ vh - a)
    return np.max([residual, _skew(u), _skew(vh)], 0)


@dataclasses.dataclass(frozen=True)
class Operation:
    ours: Callable
    lapack: Callable
    # Takes matrices of norm 1, what they were divided by, and the results.
    error: Callable
    hermitian: bool = False

    def errors(self, a, results):
        """In units of n eps. NaN where the iteration gave up."""
        largest = np.abs(wide(a)).max((-2, -1), keepdims=True)
        largest[largest == 0] = 1
        unit = largest * np.maximum(_size(a / largest), 1)[:, None, None]
        errors = self.error(a / unit, unit, *map(wide, results))
        return errors / (a.shape[-1] * float(np.finfo(a.dtype).eps))

    def lapack_error(self, a):
        try:
            return self.errors(a[None], [x[None] for x in self.lapack(a)])[0]
        except np.linalg.LinAlgError:
            return np.nan


SCHUR = Operation(jaxkernels.lax.linalg.schur, scipy.linalg.schur, _schur_error)
EIG = Operation(jaxkernels.linalg.eig, scipy.linalg.eig, _eig_error)
EIGH = Operation(
    jaxkernels.linalg.eigh, functools.partial(scipy.linalg.eigh, driver="evd"), _eigh_error, True
)
SVD = Operation(jaxkernels.linalg.svd, scipy.linalg.svd, _svd_error)

REAL, COMPLEX = ("float32", "float64"), ("complex64", "complex128")
_FRANCIS_ORDERS = (3, 4, 5, 6, 8, 12, 20, 36)

# Each has an operation, dtypes, and the orders at which that uses it.
ITERATIONS = {
    "francis-real": (SCHUR, REAL, _FRANCIS_ORDERS),
    "francis-real-balanced": (EIG, REAL, _FRANCIS_ORDERS),
    "francis-complex": (SCHUR, COMPLEX, _FRANCIS_ORDERS),
    "francis-complex-balanced": (EIG, COMPLEX, _FRANCIS_ORDERS),
    "tridiagonal": (EIGH, REAL + COMPLEX, (5, 7, 9, 14, 27)),
    "bidiagonal": (SVD, REAL + COMPLEX, (5, 7, 9, 14, 24, 40)),
    # Above order 4 only for real matrices, and above 6 only in float32 on CUDA.
    "jacobi-eigh": (EIGH, REAL + COMPLEX, (2, 3, 4, 5, 6, 7, 8)),
    "jacobi-svd": (SVD, REAL + COMPLEX, (2, 3, 4, 5, 6, 7, 8)),
    # On CUDA, unless the rows fit in registers. Otherwise these take the tridiagonal iteration.
    "divide-and-conquer": (EIGH, REAL + COMPLEX, (28, 33, 42, 65)),
}


@dataclasses.dataclass(frozen=True)
class Finding:
    family: str
    matrix: np.ndarray
    ours: float
    lapack: float


@functools.cache
def _compiled(operation):
    return jax.jit(operation.ours)


def search(iteration, dtype, n, families, count, seed):
    """Tries `count` matrices of each family. Returns the findings, and our largest error."""
    operation = ITERATIONS[iteration][0]
    rng = seeded(iteration, dtype, n, families, seed)
    a = np.concatenate(
        [draw_matrices(name, rng, count, n, dtype, operation.hermitian) for name in families]
    )
    errors = operation.errors(a, _compiled(operation)(a))
    findings = []
    for i in np.flatnonzero(~(errors <= ALWAYS_ALLOWED)):
        lapack = operation.lapack_error(a[i])
        if np.isfinite(lapack) and not errors[i] <= TIMES_LAPACKS * lapack:
            findings.append(Finding(families[i // count], a[i], errors[i], lapack))
    return findings, np.nanmax(errors)
