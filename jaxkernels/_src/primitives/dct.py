"""Discrete cosine and sine transforms."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxkernels._src.core.matrices import indices
from jaxkernels._src.factory import derivatives
from jaxkernels._src.factory.kernel import Kernel
from jaxkernels._src.primitives.fallbacks import stock_dct

# The type whose matrix is the transpose, and so a multiple of the inverse.
TRANSPOSED = {1: 1, 2: 3, 3: 2, 4: 4}


def _weigh_ends(x: Array, weight: float, type: int, sine: bool) -> Array:
    """For the input of this type."""
    first, last = indices(x, -1) == 0, indices(x, -1) == x.shape[-1] - 1
    ends = {(1, False): first | last, (3, False): first, (3, True): last}.get((type, sine))
    return x if ends is None else jnp.where(ends, x * weight, x)


def _stock_dct(
    x: Array, *, type: int, sine: bool, scale: float, input_ends: float, output_ends: float
) -> list[Array]:
    def transform(columns: Array) -> Array:
        y = stock_dct.by_fft(_weigh_ends(columns.mT, input_ends, type, sine), type, sine) * scale
        return _weigh_ends(y, output_ends, TRANSPOSED[type], sine).mT

    if x.shape[-2] == 0:
        return [x]
    if jnp.iscomplexobj(x):
        return [lax.complex(transform(x.real), transform(x.imag))]
    return [transform(x)]


DCT = Kernel("jaxkernels_dct", fallback=_stock_dct)


@derivatives.jvp(DCT)
def _dct_jvp(primals: Any, tangents: Any, **params: Any) -> Any:
    return DCT(*primals, **params), DCT(*tangents, **params)


@derivatives.transpose(DCT)
def _dct_transpose(
    cotangent: Array, *, type: int, input_ends: float, output_ends: float, **params: Any
) -> Array:
    ends = {"input_ends": output_ends, "output_ends": input_ends}
    return DCT(cotangent, type=TRANSPOSED[type], **ends, **params)[0]
