"""Generalised eigenproblems and Riccati equations. Stock JAX must call back to SciPy for them."""

from collections.abc import Iterable

import numpy as np
from jax import Array

from benchmarks.operation import (
    Draw,
    Family,
    Operation,
    positive_definite,
    relative,
    structured_batch,
)
from benchmarks.scipy_loop import ours_or_scipy

_CLASSES = {"n <= 4": 4, "5-16": 16}
PENCILS = Family("pencils", cpu=(10, 10), gpu=(10, 10), classes=_CLASSES, beyond_jax=True)
RICCATI = Family("Riccati", cpu=(30, 30), gpu=(10, 10), classes=_CLASSES, beyond_jax=True)


def _cells(dtype: str, gpu: bool) -> Iterable[tuple[str, tuple[int, ...], str]]:
    return [("batched", (structured_batch(n * n, gpu), n, n), dtype) for n in (3, 4, 8, 16)]


def _pencil(draw: Draw, shape: tuple[int, ...]) -> tuple[Array, Array]:
    return draw(shape), draw(shape)


def _eig_error(result: tuple[np.ndarray, np.ndarray], a: np.ndarray, b: np.ndarray) -> float:
    w, v = result[0][..., None, :], result[1]
    return relative((a @ v - b @ v * w) / (1 + np.abs(w)), np.abs(a) + np.abs(b))


def _plant(draw: Draw, shape: tuple[int, ...]) -> tuple[Array, ...]:
    """With half as many inputs as states."""
    *batch, n, _ = shape
    m = (n + 1) // 2
    (q,), (r,) = positive_definite(draw, shape), positive_definite(draw, (*batch, m, m))
    return draw(shape) / (2 * n) ** 0.5, draw((*batch, n, m)), q, r


def _continuous_error(x: np.ndarray, *plant: np.ndarray) -> float:
    a, b, q, r = plant
    half, coupling = x @ a, b.mT.conj() @ x
    residual = half + half.mT.conj() - coupling.mT.conj() @ np.linalg.solve(r, coupling) + q
    return relative(residual, x, np.abs(a) + np.abs(b) @ np.abs(np.linalg.solve(r, coupling)))


def _discrete_error(x: np.ndarray, *plant: np.ndarray) -> float:
    a, b, q, r = plant
    gain = np.linalg.solve(r + b.mT.conj() @ x @ b, b.mT.conj() @ x @ a)
    size = np.abs(a) + np.abs(b) @ np.abs(gain) + np.eye(a.shape[-1])
    return relative(a.mT.conj() @ x @ (a - b @ gain) - x + q, x, size, size)


OPERATIONS = [
    Operation("generalized_eig", PENCILS, ours_or_scipy("eig"), _pencil, _eig_error, cells=_cells),
    *(
        Operation(name, RICCATI, ours_or_scipy(name), _plant, error, cells=_cells)
        for name, error in [
            ("solve_continuous_are", _continuous_error),
            ("solve_discrete_are", _discrete_error),
        ]
    ),
]
