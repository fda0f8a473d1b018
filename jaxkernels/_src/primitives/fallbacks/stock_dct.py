"""Cosine and sine sums of real rows, with a weight of 1 on every term."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxkernels._src.primitives.fft import FFT, IRFFT, RFFT


def _row(values: np.ndarray, like: Array) -> Array:
    dtype = np.promote_types(like.dtype, np.complex64) if values.dtype.kind == "c" else like.dtype
    return jnp.asarray(values.astype(dtype).reshape((1,) * (like.ndim - 1) + (-1,)))


def _half_spectrum(x: Array) -> Array:
    return RFFT(x, rank=1, n=x.shape[-1], inverse=False, scale=1.0)[0]


def _turns(x: Array, steps: np.ndarray) -> Array:
    return _row(np.exp(-1j * np.pi / (4 * x.shape[-1]) * steps), x)


def _joined(*parts: Array) -> Array:
    return jnp.concatenate(parts, -1)


def _every_other(x: Array, first: int) -> Array:
    return lax.slice_in_dim(x, first, None, 2, -1)


def _cosines(x: Array, type: int) -> Array:
    """As in csrc/algorithms/steps/fft/cosines.h."""
    n, zero = x.shape[-1], jnp.zeros_like(x[..., :1])
    if type == 1:
        inner = x[..., 1:-1] / 2
        return _half_spectrum(_joined(x[..., :1], inner, x[..., -1:], jnp.flip(inner, -1))).real
    turns = _turns(x, 2 * np.arange(n // 2 + 1))
    if type == 3:
        re = _joined(2 * x[..., :1], x[..., 1 : n // 2 + 1])
        spectrum = lax.complex(re, _joined(zero, jnp.flip(x[..., (n + 1) // 2 :], -1))) * turns
        (y,) = IRFFT(spectrum, rank=1, n=n, inverse=False, scale=0.5)
        even, odd = y[..., : (n + 1) // 2], jnp.flip(y[..., n // 2 :], -1)
        return jnp.stack([even, odd], -1).reshape(*x.shape[:-1], n + n % 2)[..., :n]
    even, odd = _every_other(x, 0), jnp.flip(_every_other(x, 1), -1)
    if type == 2:
        y = _half_spectrum(_joined(even, odd)) * turns
        return _joined(y.real, -jnp.flip(y.imag[..., 1 : (n + 1) // 2], -1))
    shifted = _joined(even, -odd).astype(turns.dtype) * _turns(x, 4 * np.arange(n))
    (y,) = FFT(shifted, rank=1, inverse=False, scale=1.0)
    return (y * _turns(x, 2 * np.arange(n) + 1)).real


def by_fft(x: Array, type: int, sine: bool) -> Array:
    if not sine:
        return _cosines(x, type)
    if type == 1:
        zero = jnp.zeros_like(x[..., :1])
        return _half_spectrum(_joined(zero, -x, zero, jnp.flip(x, -1))).imag[..., 1:-1] / 2
    signs = _row((-1.0) ** np.arange(x.shape[-1]), x)
    if type == 2:
        return jnp.flip(_cosines(x * signs, type), -1)
    return _cosines(jnp.flip(x, -1), type) * signs
