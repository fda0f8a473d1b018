"""Cholesky, LU and solves. Each solve has one right-hand side for each matrix."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax import Array

from benchmarks.operation import Family, Operation, general, positive_definite, relative

FAMILY = Family("factorisations", cpu=(26, 14, 8, 5), gpu=(6.5, 5, 3.6, 3))


def _with_vector(make: Callable[..., Sequence[Array]]) -> Callable[..., Sequence[Array]]:
    return lambda draw, shape: (*make(draw, shape), draw((*shape[:-1], 1)))


def _lu_error(result: Any, a: np.ndarray) -> float:
    (lu, pivots), (m, n) = result, a.shape[-2:]
    k = min(m, n)
    permuted = a.copy()
    for member in np.ndindex(a.shape[:-2]):
        for i, other in enumerate(pivots[member]):
            permuted[member][[i, other]] = permuted[member][[other, i]]
    lower = np.tril(lu, -1)[..., :k] + np.eye(m, k)
    return relative(lower @ np.triu(lu)[..., :k, :] - permuted, a)


def _slogdet_error(result: Any, a: np.ndarray) -> float:
    sign, log = np.linalg.slogdet(a)
    difference = np.abs(result[0] - sign) + np.abs(result[1] - log)
    return float((difference / (np.linalg.cond(a) + np.abs(log))).max())


OPERATIONS = [
    Operation(
        "cholesky",
        FAMILY,
        lambda m, a: m.linalg.cholesky(a),
        positive_definite,
        lambda factor, a: relative(factor @ factor.mT.conj() - a, a),
        numpy=lambda np, a: np.linalg.cholesky(a),
        torch=lambda torch, a: torch.linalg.cholesky_ex(a),
        gpu_blocked_target=2,
        flops_over_cube=1 / 3,
    ),
    Operation(
        "lu_factor",
        FAMILY,
        lambda m, a: m.scipy.linalg.lu_factor(a),
        general,
        _lu_error,
        torch=lambda torch, a: torch.linalg.lu_factor_ex(a),
        gpu_blocked_target=2,
        rectangular=True,
        flops_over_cube=2 / 3,
    ),
    Operation(
        "solve",
        FAMILY,
        lambda m, a, b: m.linalg.solve(a, b),
        _with_vector(general),
        lambda x, a, b: relative(a @ x - b, a, x),
        numpy=lambda np, a, b: np.linalg.solve(a, b),
        torch=lambda torch, a, b: torch.linalg.solve_ex(a, b),
        solves=True,
        flops_over_cube=2 / 3,
    ),
    Operation(
        "inv",
        FAMILY,
        lambda m, a: m.linalg.inv(a),
        general,
        lambda x, a: relative(a @ x - np.eye(a.shape[-1]), a, x),
        numpy=lambda np, a: np.linalg.inv(a),
        torch=lambda torch, a: torch.linalg.inv_ex(a),
        flops_over_cube=2,
    ),
    Operation(
        "slogdet",
        FAMILY,
        lambda m, a: m.linalg.slogdet(a),
        general,
        _slogdet_error,
        numpy=lambda np, a: np.linalg.slogdet(a),
        torch=lambda torch, a: torch.linalg.slogdet(a),
        flops_over_cube=2 / 3,
    ),
    Operation(
        "solve_triangular",
        FAMILY,
        lambda m, a, b: m.scipy.linalg.solve_triangular(a, b, lower=True),
        _with_vector(positive_definite),
        lambda x, a, b: relative(np.tril(a) @ x - b, np.tril(a), x),
        torch=lambda torch, a, b: torch.linalg.solve_triangular(a, b, upper=False),
        solves=True,
        flops_over_cube=0,
    ),
]
