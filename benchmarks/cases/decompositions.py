"""Reduced QR, Hermitian eigenproblems and the thin SVD, each with its vectors."""

from typing import Any

import numpy as np
from jax import Array

from benchmarks.operation import Draw, Family, Operation, general, relative

FAMILY = Family("decompositions", cpu=(55, 24, 11, 5), gpu=(78, 20, 28, 45))


def _hermitian(draw: Draw, shape: tuple[int, ...]) -> tuple[Array]:
    a = draw(shape)
    return (a + a.mT.conj(),)


def _orthogonality(q: np.ndarray) -> float:
    return relative(q.mT.conj() @ q - np.eye(q.shape[-1]))


def _worst(*errors: float) -> float:
    return float(np.max(errors))  # Unlike the built-in, it keeps a NaN.


def _qr_error(result: Any, a: np.ndarray) -> float:
    q, r = result
    return _worst(relative(q @ np.triu(r) - a, a), _orthogonality(q))


def _eigh_error(result: Any, a: np.ndarray) -> float:
    w, v = result
    return _worst(relative(a @ v - v * np.sort(w)[..., None, :], a), _orthogonality(v))


def _svd_error(result: Any, a: np.ndarray) -> float:
    u, s, vh = result
    descending = np.sort(np.abs(s))[..., None, ::-1]
    return _worst(relative((u * descending) @ vh - a, a), _orthogonality(u), _orthogonality(vh.mT))


OPERATIONS = [
    Operation(
        "qr",
        FAMILY,
        lambda m, a: m.linalg.qr(a),
        general,
        _qr_error,
        numpy=lambda np, a: np.linalg.qr(a),
        torch=lambda torch, a: torch.linalg.qr(a),
        gpu_blocked_target=30,
        rectangular=True,
        gpu_loops_above=32,
        flops_over_cube=8 / 3,
    ),
    Operation(
        "eigh",
        FAMILY,
        lambda m, a: m.linalg.eigh(a),
        _hermitian,
        _eigh_error,
        numpy=lambda np, a: np.linalg.eigh(a),
        torch=lambda torch, a: torch.linalg.eigh(a),
        gpu_blocked_target=1.2,
        gpu_stock_batch=2**17,
        flops_over_cube=9,
    ),
    Operation(
        "svd",
        FAMILY,
        lambda m, a: m.linalg.svd(a, full_matrices=False),
        general,
        _svd_error,
        numpy=lambda np, a: np.linalg.svd(a, full_matrices=False),
        torch=lambda torch, a: torch.linalg.svd(a, full_matrices=False),
        gpu_blocked_target=20,
        gpu_stock_batch=2**16,
        rectangular=True,
        gpu_loops_above=32,
        flops_over_cube=21,
    ),
]
