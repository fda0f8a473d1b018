"""Checking and promoting the arguments of public functions."""

import dataclasses
import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


def as_array(function: str, name: str, value: Any) -> Array:
    array_like = isinstance(value, jax.Array | np.ndarray | np.generic | numbers.Number)
    if not (array_like or hasattr(value, "__jax_array__")):
        raise TypeError(f"{function}: {name} must be an array, got {type(value).__name__}")
    array = jnp.asarray(value)
    if not (jnp.issubdtype(array.dtype, jnp.number) or array.dtype == jnp.bool):
        raise TypeError(f"{function}: {name} must be numeric, got dtype {array.dtype}")
    return array


@dataclasses.dataclass(frozen=True)
class Precision:
    """The dtype of a function's results. Types narrower than float32 are computed in float32."""

    dtype: np.dtype

    def widen(self, x: Array) -> Array:
        return x.astype(jnp.float32 if self.dtype.itemsize < 4 else self.dtype)

    def narrow(self, x: Array) -> Array:
        """Takes a real floating-point result back to the arguments' precision."""
        return x.astype(self.dtype) if self.dtype.itemsize < 4 and x.dtype == jnp.float32 else x


def promote(function: str, **arguments: Any) -> tuple[Precision, list[Array]]:
    """Brings the arguments to one inexact dtype that the kernels take, by `jax.numpy`'s rules."""
    arrays = [as_array(function, name, value) for name, value in arguments.items()]
    dtype = np.dtype(jnp.result_type(*arrays))
    if not jnp.issubdtype(dtype, jnp.inexact):
        dtype = np.dtype(np.float64 if dtype.itemsize == 8 else np.float32)
    precision = Precision(dtype)
    return precision, [precision.widen(array) for array in arrays]


def inexact(function: str, **arguments: Any) -> tuple[Precision, list[Array]]:
    """Like `promote`, by `jax.lax`'s rules: the arguments must already have one inexact dtype."""
    arrays = {name: as_array(function, name, value) for name, value in arguments.items()}
    first_name, first = next(iter(arrays.items()))
    for name, array in arrays.items():
        if not jnp.issubdtype(array.dtype, jnp.inexact):
            raise TypeError(f"{function}: {name} must be real or complex, got dtype {array.dtype}")
        if array.dtype != first.dtype:
            raise TypeError(
                f"{function}: {name} must have the dtype of {first_name}, {first.dtype}, "
                f"got {array.dtype}"
            )
    return promote(function, **arrays)


def symmetric(function: str, x: Any, symmetrize: bool) -> tuple[Precision, list[Array]]:
    """Like `inexact`, except that symmetrising makes floats of integers, as it does in JAX."""
    x = as_array(function, "x", x)
    if not symmetrize:
        return inexact(function, x=x)
    return promote(function, x=x.astype(float) if x.dtype == bool else x)


def check_matrix(function: str, name: str, a: Array) -> None:
    if a.ndim < 2:
        raise ValueError(f"{function}: {name} must have shape (..., m, n), got {a.shape}")


def check_square(function: str, name: str, a: Array) -> None:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError(f"{function}: {name} must have shape (..., n, n), got {a.shape}")


def check_batches(function: str, **batch_shapes: tuple[Any, ...]) -> None:
    try:
        jnp.broadcast_shapes(*batch_shapes.values())
    except (ValueError, TypeError):
        listed = " and ".join(f"{name} {shape}" for name, shape in batch_shapes.items())
        raise ValueError(f"{function}: the batch shapes of {listed} do not broadcast") from None


def right_hand_sides(function: str, name: str, a: Array, b: Array, vector: bool) -> Array:
    """Checks `b` against the square matrices `a`, and returns it as columns."""
    check_square(function, name, a)
    columns = b[..., None] if vector else b
    if columns.ndim < 2 or columns.shape[-2] != a.shape[-1]:
        n = a.shape[-1]
        raise ValueError(
            f"{function}: b must have shape ({n},) or (..., {n}, k) to match {name} of shape "
            f"{a.shape}, got {b.shape}. For a batch of vectors, pass b[..., None]."
        )
    check_batches(function, **{name: a.shape[:-2], "b": columns.shape[:-2]})
    return columns
