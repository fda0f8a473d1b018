"""Inputs for the programs."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

Program = tuple[Callable[..., Any], tuple[Any, ...]]
Maker = Callable[[int], Program]


def arrays(*values: Any) -> tuple[Array, ...]:
    return tuple(jnp.asarray(value) for value in values)


def keys(seed: int, count: int) -> Array:
    return jax.random.split(jax.random.key(seed), count)


def orthogonal(rng: np.random.Generator, batch: tuple[int, ...], n: int) -> np.ndarray:
    return np.linalg.qr(rng.normal(size=(*batch, n, n)))[0]


def positive_definite(rng: np.random.Generator, batch: tuple[int, ...], n: int) -> np.ndarray:
    a = rng.normal(size=(*batch, n, 2 * n))
    return a @ a.mT / (2 * n) + 0.5 * np.eye(n)
