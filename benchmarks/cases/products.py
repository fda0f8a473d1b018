"""Batched matrix products."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from benchmarks.operation import STOCK, Draw, Family, Operation, relative

FAMILY = Family("products", cpu=(4.4, 6, 1.8, 0.95), gpu=(2.1, 1.6, 0.95, 0.95))


def _factors(draw: Draw, shape: tuple[int, ...]) -> tuple[Array, Array]:
    *batch, _, columns = shape
    return draw(shape), draw((*batch, columns, columns))


def _multiply(namespace: Any, a: Array, b: Array) -> Array:
    return (jnp if namespace is STOCK else namespace).matmul(a, b)


OPERATIONS = [
    Operation(
        "matmul",
        FAMILY,
        _multiply,
        _factors,
        lambda x, a, b: relative(x - a @ b, a, b),
        numpy=lambda np, a, b: np.matmul(a, b),
        torch=lambda torch, a, b: torch.matmul(a, b),
        rectangular=True,
        solves=True,
        flops_over_cube=2,
    ),
]
