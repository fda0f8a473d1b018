"""The matrix exponential."""

import numpy as np
import scipy.linalg
from jax import Array

from benchmarks.operation import LEAST_RATIO, Draw, Family, Operation, relative

_TARGETS = (2, 2, LEAST_RATIO, LEAST_RATIO)
FAMILY = Family("matrix functions", cpu=_TARGETS, gpu=(LEAST_RATIO,) * 4)


def _generator(draw: Draw, shape: tuple[int, ...]) -> tuple[Array]:
    """Its eigenvalues fill a disc of radius about 2."""
    return (draw(shape) * (2 / shape[-1] ** 0.5),)


def _extended_expm(a: np.ndarray) -> np.ndarray:
    """In long double. On the smallest matrices, SciPy's own error can exceed 20 n eps."""
    scaled = a.astype(np.promote_types(a.dtype, np.longdouble)) / 16
    x = identity = np.eye(a.shape[-1])
    for k in range(24, 0, -1):
        x = identity + scaled @ x / k
    return np.linalg.matrix_power(x, 16).astype(a.dtype)


def _error(result: np.ndarray, a: np.ndarray) -> float:
    expected = _extended_expm(a) if a.shape[-1] <= 16 else scipy.linalg.expm(a)
    return relative(result - expected, expected, a)


OPERATIONS = [
    Operation(
        "expm",
        FAMILY,
        lambda m, a: m.scipy.linalg.expm(a),
        _generator,
        _error,
        torch=lambda torch, a: torch.linalg.matrix_exp(a),
    ),
]
