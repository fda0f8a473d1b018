"""The matrix exponential and its derivative."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxkernels._src.core import matrices
from jaxkernels._src.core.matrices import diagonal_offsets, keep
from jaxkernels._src.core.problem import is_one
from jaxkernels._src.core.scaling import magnitude, over, times
from jaxkernels._src.factory import derivatives
from jaxkernels._src.factory.kernel import Kernel
from jaxkernels._src.primitives.product import matmul

# Without a kernel, a member that needs more squarings is filled with NaN. In a process with several
# devices every member pays for them all: to end early, a sharded batch would need a collective.
_STOCK_SQUARINGS = 48
_LARGEST_NORM = 1.32


def _stock_series(a: Array) -> Array:
    """The method of csrc/algorithms/ops/exponential.h, scaled by the plain norm."""
    norm = jnp.abs(lax.stop_gradient(a)).sum(-1, keepdims=True).max(-2, keepdims=True, initial=0)
    squarings = jnp.maximum(jnp.frexp(norm / _LARGEST_NORM)[1], 0)
    scaled = times(a, jnp.ldexp(jnp.ones_like(norm), -squarings))
    identity = matrices.identity_like(a)
    powers = [identity, scaled]
    for _ in range(3):
        powers.append(matmul(powers[-1], scaled))
    degree = 12 if norm.dtype == jnp.float32 else 20
    rest = powers[4] * (1 / math.factorial(degree))
    for first in range(degree - 4, -1, -4):
        for k in range(3, -1 if first else 0, -1):
            rest += powers[k] * (1 / math.factorial(first + k))
        if first:
            rest = matmul(rest, powers[4])

    def square(step: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        # The iterate is rest + diag(shifted).
        rest, shifted = state
        far = shifted & (jnp.abs(matrices.diagonal(rest))[..., None] > 0.5)
        rest, shifted = rest + keep(far, identity), shifted & ~far
        squared = matmul(rest, rest) + keep(shifted, rest) + keep(shifted.mT, rest)
        return jnp.where(step < squarings, squared, rest), shifted

    start = rest, jnp.ones_like(a.sum(-1, keepdims=True), bool)
    good = jnp.isfinite(norm) & (squarings <= _STOCK_SQUARINGS)
    is_local = is_one(squarings.size) or jax.device_count() == 1
    needed = keep(good, squarings).max(initial=0) if is_local else _STOCK_SQUARINGS
    rest, shifted = lax.fori_loop(0, needed, square, start)
    return times(rest + keep(shifted, identity), jnp.where(good, jnp.ones_like(norm), jnp.nan))


def _stock_expm(a: Array) -> list[Array]:
    x, offsets = _stock_series(a), diagonal_offsets(a)
    upper, lower = (
        ((a == 0) | side).all((-2, -1), keepdims=True) for side in (offsets >= 0, offsets <= 0)
    )
    return [jnp.where((upper | lower) & (offsets == 0) & ~jnp.isnan(x), jnp.exp(a), x)]


def _stock_expm_frechet(a: Array, e: Array) -> list[Array]:
    unit = magnitude(e)
    x = times(jax.jvp(_stock_series, (a,), (over(e, unit),))[1], unit)
    return [matrices.nan_unless(matrices.all_finite(e), x)]


EXPM = Kernel("jaxkernels_expm", fallback=_stock_expm)
EXPM_FRECHET = Kernel("jaxkernels_expm_frechet", fallback=_stock_expm_frechet)


def block_triangular(diagonal: Array, corner: Array) -> Array:
    """[[diagonal, corner], [0, diagonal]].

    A function of it has, for its corner, that function's derivative at `diagonal` along `corner`.
    """
    zeros = jnp.zeros_like(diagonal + corner)
    diagonal, corner = diagonal + zeros, corner + zeros
    rows = [diagonal, corner], [zeros, diagonal]
    return jnp.concatenate([jnp.concatenate(row, -1) for row in rows], -2)


def corner_of(block: Array) -> Array:
    n = block.shape[-1] // 2
    return block[..., :n, n:]


@derivatives.jvp(EXPM)
def _expm_jvp(primals: Any, tangents: Any) -> Any:
    return EXPM(*primals), EXPM_FRECHET(*primals, *tangents)


@derivatives.jvp(EXPM_FRECHET)
def _expm_frechet_jvp(primals: Any, tangents: Any) -> Any:
    (a, e), (da, de) = primals, tangents
    terms = [] if de is None else EXPM_FRECHET(a, de)
    if da is not None:
        unit = magnitude(e)
        rows = [(0, 0)] * (da.ndim - 2)
        n = a.shape[-1]
        direction = jnp.pad(da, [*rows, (0, n), (0, n)]) + jnp.pad(da, [*rows, (n, 0), (n, 0)])
        (block,) = EXPM_FRECHET(block_triangular(a, over(e, unit)), direction)
        terms.append(times(corner_of(block), unit))
    return EXPM_FRECHET(a, e), [sum(terms[1:], terms[0])]


@derivatives.transpose(EXPM_FRECHET)
def _expm_frechet_transpose(a: Array, cotangent: Array) -> Array:
    return EXPM_FRECHET(a.mT, cotangent)[0]
