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


def _error(result: np.ndarray, a: np.ndarray) -> float:
    expected = scipy.linalg.expm(a)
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
