"""Discrete Fourier transforms."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.lax import FftType

from jaxkernels._src.core.matrices import indices
from jaxkernels._src.core.problem import is_static
from jaxkernels._src.factory import derivatives, stock
from jaxkernels._src.factory.kernel import Kernel
from jaxkernels._src.primitives.fallbacks import stock_fft

MOST_AXES = 3


class Transform(Kernel):
    """A kernel over three axes. Given `rank`, it transforms only that many of the last."""

    def __call__(self, *operands: Array, rank: int = MOST_AXES, **params: Any) -> list[Array]:
        (x,) = operands
        if rank == MOST_AXES:
            return super().__call__(x, **params)
        units = range(x.ndim - rank, x.ndim - rank + MOST_AXES - rank)
        (y,) = super().__call__(lax.expand_dims(x, units), **params)
        return [lax.squeeze(y, units)]

    def why_stock(
        self, platform: str, avals: Sequence[Any], params: Mapping[str, Any]
    ) -> str | None:
        (x,), rank = avals, params.get("rank", MOST_AXES)
        shape = (*x.shape[:-rank], *[1] * (MOST_AXES - rank), *x.shape[-rank:])
        return super().why_stock(platform, [jax.core.ShapedArray(shape, x.dtype)], params)


def _stock(x: Array, fft_type: FftType, n: int, scale: float) -> Array:
    """JAX's transform, with `scale` in place of its own scaling."""
    lengths = (*x.shape[-MOST_AXES:-1], n)
    units = next((i for i, length in enumerate(lengths[:-1]) if length != 1), MOST_AXES - 1)
    axes = range(x.ndim - MOST_AXES, x.ndim - MOST_AXES + units)
    y = lax.expand_dims(stock_fft.fft(lax.squeeze(x, axes), fft_type, lengths[units:]), axes)
    divisor = max(math.prod(lengths), 1) if fft_type in (FftType.IFFT, FftType.IRFFT) else 1
    return y if scale == 1 / divisor else y * (scale * divisor)


def _stock_fft(x: Array, *, inverse: bool, scale: float) -> list[Array]:
    return [_stock(x, FftType.IFFT if inverse else FftType.FFT, x.shape[-1], scale)]


def _stock_rfft(x: Array, *, n: int, inverse: bool, scale: float) -> list[Array]:
    y = _stock(x, FftType.RFFT, n, scale)
    return [y.conj() if inverse else y]


def _is_paired(spectrum: Array, n: int) -> Array:
    """Which frequencies stand for their conjugates too: all but 0 and n / 2."""
    k = indices(spectrum, -1)
    return (k > 0) & (k < (n + 1) // 2)


def _hartley(spectrum: Array, n: int) -> Array:
    """The Hartley transform of n reals, from their half spectrum: real minus imaginary parts."""
    imaginary = jnp.where(_is_paired(spectrum, n), spectrum.imag, 0)
    low = spectrum.real - imaginary
    high = jnp.flip((spectrum.real + imaginary)[..., 1 : (n + 1) // 2], -1)
    if n % 2:
        return jnp.concatenate([low, high], -1)
    batch = [(0, 0)] * (spectrum.ndim - 1)  # At even lengths, XLA makes faster code of a sum.
    return jnp.pad(low, [*batch, (0, high.shape[-1])]) + jnp.pad(high, [*batch, (low.shape[-1], 0)])


def irfft_by_hartley(x: Array, n: int, scale: float) -> Array:
    """That transform is its own inverse. Its two passes stand in for XLA's copy and scaling."""
    return _hartley(_stock(_hartley(x, n), FftType.RFFT, n, 1), n) * scale


def _stock_irfft(x: Array, *, n: int, inverse: bool, scale: float) -> list[Array]:
    x = x if inverse else x.conj()
    direct = functools.partial(_stock, fft_type=FftType.IRFFT, n=n, scale=scale)
    if x.shape[-MOST_AXES:-1] != (1, 1) or n == 0:
        return [direct(x)]
    # cuFFT lets the imaginary parts at the ends into its result. JAX sees to that only where there
    # are several axes.
    by_hartley = functools.partial(irfft_by_hartley, n=n, scale=scale)
    return [lax.platform_dependent(x, cpu=direct, default=by_hartley)]


def _real_sizes(sizes: Mapping[str, Any], *, n: int, **_: Any) -> dict[str, int]:
    if sizes["h"] != n // 2 + 1:
        raise ValueError(f"{n} reals have {n // 2 + 1} frequencies, got {sizes['h']}")
    return {"n": n}


FFT = Transform("jaxkernels_fft", fallback=_stock_fft)
RFFT = Transform(
    "jaxkernels_rfft", fallback=_stock_rfft, sizes=lambda sizes, **_: {"h": sizes["n"] // 2 + 1}
)
IRFFT = Transform("jaxkernels_irfft", fallback=_stock_irfft, sizes=_real_sizes)


def _linear_jvp(kernel: Kernel, primals: Any, tangents: Any, **params: Any) -> Any:
    (tangent,) = tangents
    return kernel(*primals, **params), [None] if tangent is None else kernel(tangent, **params)


for _kernel in FFT, RFFT, IRFFT:
    derivatives.jvp(_kernel)(functools.partial(_linear_jvp, _kernel))


@derivatives.transpose(FFT)
def _fft_transpose(cotangent: Array, **params: Any) -> Array:
    return FFT(cotangent, **params)[0]  # The matrix is symmetric.


@derivatives.transpose(RFFT)
def _rfft_transpose(cotangent: Array, *, n: int, **params: Any) -> Array:
    return IRFFT(jnp.where(_is_paired(cotangent, n), cotangent * 0.5, cotangent), n=n, **params)[0]


@derivatives.transpose(IRFFT)
def _irfft_transpose(cotangent: Array, *, n: int, **params: Any) -> Array:
    (spectrum,) = RFFT(cotangent, n=n, **params)
    return jnp.where(_is_paired(spectrum, n), spectrum * 2, spectrum)


@stock.replaces("fft")
def _replace_fft(
    x: Any, *, fft_type: FftType, fft_lengths: tuple[int, ...]
) -> stock.Replacement | str:
    rank, n = len(fft_lengths), fft_lengths[-1]
    if not is_static(*fft_lengths, x.shape[-1]):
        return "the kernel needs static lengths"
    if rank > MOST_AXES or (fft_type == FftType.IRFFT and x.shape[-1] != n // 2 + 1):
        return "XLA defines no such transform"
    if any(axis is not None for axis in x.sharding.spec.partitions[x.ndim - rank :]):
        return "a transformed axis is sharded"
    inverse = fft_type in (FftType.IFFT, FftType.IRFFT)
    scale = 1 / max(math.prod(fft_lengths), 1) if inverse else 1.0
    params = {"rank": rank, "inverse": inverse, "scale": scale}
    if fft_type in (FftType.FFT, FftType.IFFT):
        return stock.Replacement(FFT, params, guard_stock=True)
    return stock.Replacement(IRFFT if inverse else RFFT, params | {"n": n}, guard_stock=True)
