"""Bands, Cholesky updates, pivoted and indefinite factorisations, and cosine transforms."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.fft
import numpy as np
import scipy.fft
from jax import Array

from benchmarks.operation import Draw, Family, Operation, general, relative, structured_batch
from benchmarks.scipy_loop import ours_or_scipy

_LENGTHS, _ORDERS = (16, 64, 300), (3, 4, 8, 16)
_BY_LENGTH, _BY_ORDER = {"n <= 300": 300}, {"n <= 16": 16}


def _cells(
    rank: int, extents: Sequence[int], dtype: str, gpu: bool
) -> Iterator[tuple[str, tuple[int, ...], str]]:
    for n in extents:
        yield "batched", (structured_batch(n**rank, gpu), *[n] * rank), dtype


def _long_cells(
    lengths: Sequence[int], dtype: str, gpu: bool
) -> Iterator[tuple[str, tuple[int, ...], str]]:
    """Stock is quick at these on a GPU, so a small batch would time only its dispatch."""
    for n in lengths:
        yield "batched", (2**26 // n if gpu else structured_batch(n, gpu), n), dtype


def _mapped(function: Any, *operands: Array) -> Any:
    return jax.vmap(function)(*operands)


def _dense(below: np.ndarray, d: np.ndarray, above: np.ndarray) -> np.ndarray:
    a, i = d[..., None] * np.eye(d.shape[-1]), np.arange(d.shape[-1] - 1)
    a[..., i + 1, i], a[..., i, i + 1] = below, above
    return a


def _system(draw: Draw, shape: tuple[int, ...]) -> tuple[Array, ...]:
    return (
        draw(shape).at[..., 0].set(0),
        draw(shape) + 4,
        draw(shape).at[..., -1].set(0),
        draw((*shape, 1)),
    )


def _solve_error(
    x: np.ndarray, dl: np.ndarray, d: np.ndarray, du: np.ndarray, b: np.ndarray
) -> float:
    a = _dense(dl[..., 1:], d, du[..., :-1])
    return relative(a @ x - b, a, x)


def _values_error(w: np.ndarray, d: np.ndarray, e: np.ndarray) -> float:
    a = _dense(e, d, e.conj())
    return relative((w - np.linalg.eigvalsh(a))[..., None], a)


def _factor_and_vector(draw: Draw, shape: tuple[int, ...]) -> tuple[Array, Array]:
    return jnp.triu(draw(shape)) + 4 * jnp.eye(shape[-1], dtype=draw(()).dtype), draw(shape[:-1])


def _update_error(factor: np.ndarray, r: np.ndarray, w: np.ndarray) -> float:
    a = r.mT.conj() @ r + w[..., None] * w[..., None, :].conj()
    return relative(factor.mT.conj() @ factor - a, a)


def _qr_error(results: Any, a: np.ndarray) -> float:
    q, r, order = results
    return relative(q @ r - np.take_along_axis(a, order.real.astype(int)[..., None, :], -1), a)


def _band_cells(dtype: str, gpu: bool) -> Iterator[tuple[str, tuple[int, ...], str]]:
    return (("batched", (structured_batch(n, gpu), 5, n), dtype) for n in _LENGTHS)


def _band_error(x: np.ndarray, ab: np.ndarray, b: np.ndarray) -> float:
    n = ab.shape[-1]
    a = sum(np.eye(n, k=2 - row) * ab[..., row, None, :] for row in range(5))
    return relative(a @ x - b, a, x)


def _ldl_error(results: Any, a: np.ndarray) -> float:
    factor, d, _ = results
    return relative(factor @ d @ factor.mT.conj() - a, a)


def _dct_error(y: np.ndarray, x: np.ndarray) -> float:
    expected = scipy.fft.dct(x)[..., None]
    return relative(y[..., None] - expected, expected)


OPERATIONS = [
    Operation(
        "solve_banded",
        Family("bands", cpu=(10,), gpu=(10,), classes=_BY_LENGTH, beyond_jax=True),
        ours_or_scipy("solve_banded", (2, 2)),
        lambda draw, shape: (draw(shape), draw((shape[0], shape[-1], 1))),
        _band_error,
        cells=_band_cells,
    ),
    Operation(
        "ldl",
        Family("ldl", cpu=(10,), gpu=(10,), classes=_BY_ORDER, beyond_jax=True),
        ours_or_scipy("ldl"),
        lambda draw, shape: ((a := draw(shape)) + a.mT.conj(),),
        _ldl_error,
        cells=functools.partial(_cells, 2, _ORDERS),
    ),
    Operation(
        "dct",
        Family("cosine transform", cpu=(3,), gpu=(2,), classes=_BY_LENGTH),
        lambda m, x: m.scipy.fft.dct(x),
        general,
        _dct_error,
        cells=functools.partial(_long_cells, (16, 45, 64, 97, 128, 300)),
        core_rank=1,
        error_unit=lambda core: math.log2(core[0]),
    ),
    Operation(
        "tridiagonal_solve",
        Family("tridiagonal solve", cpu=(4,), gpu=(2,), classes=_BY_LENGTH),
        lambda m, *operands: m.lax.linalg.tridiagonal_solve(*operands),
        _system,
        _solve_error,
        cells=functools.partial(_long_cells, _LENGTHS),
        core_rank=1,
    ),
    Operation(
        "eigh_tridiagonal",
        Family("tridiagonal eigenvalues", cpu=(8,), gpu=(2,), classes=_BY_ORDER),
        lambda m, d, e: _mapped(
            functools.partial(m.scipy.linalg.eigh_tridiagonal, eigvals_only=True), d, e
        ),
        lambda draw, shape: (draw(shape), draw(shape)[..., 1:]),
        _values_error,
        cells=functools.partial(_cells, 1, _ORDERS),
        core_rank=1,
    ),
    Operation(
        "pivoted_qr",
        Family("pivoted QR", cpu=(8,), gpu=(2,), classes=_BY_ORDER),
        lambda m, a: m.scipy.linalg.qr(a, pivoting=True),
        general,
        _qr_error,
        cells=functools.partial(_cells, 2, _ORDERS),
        gpu_loops_above=0,
    ),
    Operation(
        "cholesky_update",
        Family("Cholesky update", cpu=(8,), gpu=(2,), classes=_BY_ORDER),
        # Stock's has no rule for vmap, so it gets a loop.
        lambda m, r, w: (
            jax.lax.map(lambda xs: m.lax.linalg.cholesky_update(*xs), (r, w))
            if m.lax is jax.lax
            else m.lax.linalg.cholesky_update(r, w)
        ),
        _factor_and_vector,
        _update_error,
        cells=functools.partial(_cells, 2, _ORDERS),
        gpu_loops_above=0,
    ),
]
