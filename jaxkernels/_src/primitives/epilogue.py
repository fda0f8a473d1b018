"""What follows a product, written in JAX so that XLA can fuse it."""

import enum
from typing import Any, NamedTuple

import jax
from jax import Array, lax

Scale = Array | complex  # An array has axes of extent 1 in place of the matrix's.


class Activation(enum.IntEnum):
    """The attribute `activation` of jaxkernels_fused_matmul."""

    NONE = 0
    RELU = 1
    GELU = 2

    def apply(self, x: Array) -> Array:
        if self == Activation.NONE:
            return x
        if self == Activation.GELU:
            return jax.nn.gelu(x, approximate=True)
        # XLA would fuse a maximum into cuBLASLt's product, whose relu can turn NaN into 0.
        return lax.select(x <= 0, lax.full_like(x, 0), x)


def is_constant(scale: Scale, value: int) -> bool:
    return not isinstance(scale, Array) and scale == value


def add(x: Array, y: Array) -> Array:
    """Broadcasts, even where `jax_numpy_rank_promotion` forbids it."""
    rank = max(x.ndim, y.ndim)
    return lax.expand_dims(x, range(rank - x.ndim)) + lax.expand_dims(y, range(rank - y.ndim))


def scaled(scale: Scale, x: Array) -> Array:
    if isinstance(scale, Array):
        return lax.expand_dims(scale.astype(x.dtype), range(x.ndim - scale.ndim)) * x
    return x if scale == 1 else scale * x


class Epilogue(NamedTuple):
    """activation(alpha x + beta c + bias)"""

    alpha: Scale = 1
    beta: Scale = 0
    c: Array | None = None
    bias: Array | None = None
    activation: Activation = Activation.NONE

    def __call__(self, x: Array, dtype: Any) -> Array:
        """Computes in the dtype of `x`, and rounds once to `dtype`."""
        x = scaled(self.alpha, x)
        if self.c is not None:
            x = add(x, scaled(self.beta, self.c.astype(x.dtype)))
        if self.bias is not None:
            x = add(x, self.bias.astype(x.dtype))
        return self.activation.apply(x).astype(dtype)


NO_EPILOGUE = Epilogue()
