"""The transforms of `jax.numpy.fft`."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxkernels._src.core.arguments import promote
from jaxkernels._src.core.problem import is_static
from jaxkernels._src.core.transform_axes import (
    Shape,
    gathered,
    integers,
    norm_scale,
    resized,
    resolve_axes,
    sharded_like,
)
from jaxkernels._src.primitives.fft import FFT, IRFFT, MOST_AXES, RFFT, Transform


def _along(kernel: Transform, x: Array, axes: Sequence[int], **params: Any) -> Array:
    last = range(-len(axes), 0)
    (y,) = kernel(jnp.moveaxis(x, axes, last), rank=len(axes), **params)
    return jnp.moveaxis(y, last, axes)


def _complex_along(x: Array, axes: Sequence[int], inverse: bool) -> Array:
    for first in range(0, len(axes), MOST_AXES):
        x = _along(FFT, x, axes[first : first + MOST_AXES], inverse=inverse, scale=1.0)
    return x


@functools.partial(jax.jit, static_argnums=range(1, 6))
def _transform(
    x: Array,
    function: str,
    kernel: Transform,
    s: Shape | None,
    axes: Sequence[int] | None,
    norm: str | None,
) -> Array:
    inverse = function.startswith("i")
    if s and min(s) < 1:
        raise ValueError(f"{function}: the lengths must be positive, got {s}")
    _, (x,) = promote(function, a=x)
    axes = resolve_axes(function, x.ndim, s, axes)
    if kernel is not RFFT:
        x = x.astype(np.promote_types(x.dtype, np.complex64))
    elif jnp.iscomplexobj(x):
        raise ValueError(f"{function}: a must be real, got dtype {x.dtype}")
    if s is None:
        s = [x.shape[axis] for axis in axes]
        if not is_static(*s):
            raise ValueError(f"{function}: the transformed axes must have static lengths, got {s}")
        if kernel is IRFFT and s:
            s[-1] = max(2 * (s[-1] - 1), 0)
    params: dict[str, Any] = {
        "inverse": inverse,
        "scale": norm_scale(function, norm, inverse, math.prod(s)),
    }
    if not axes:  # Versions of JAX differ on the dtype.
        return getattr(jnp.fft, function)(x, axes=())

    given = jax.typeof(x)
    x = gathered(x, axes)
    extents = dict(zip(axes, s, strict=True))
    if kernel is IRFFT:
        extents[axes[-1]] = s[-1] // 2 + 1
    x = resized(x, extents)

    outer, inner = axes[:-MOST_AXES], axes[-MOST_AXES:]
    if kernel is not FFT:
        params["n"] = s[-1]
    if kernel is RFFT:
        y = _complex_along(_along(kernel, x, inner, **params), outer, inverse)
    else:
        y = _along(kernel, _complex_along(x, outer, inverse), inner, **params)
    return sharded_like(y, given)


def _many_axes(
    function: str,
    kernel: Transform,
    a: ArrayLike,
    s: Shape | None,
    axes: Sequence[int] | None,
    norm: str | None,
) -> Array:
    # An eager call on a JAX array leaves all the work that it can to the cached trace.
    x = a if isinstance(a, Array) else promote(function, a=a)[1][0]
    s, axes = integers(function, "the lengths", s), integers(function, "the axes", axes)
    return _transform(x, function, kernel, s, axes, norm)


def _one_axis(
    function: str, kernel: Transform, a: ArrayLike, n: int | None, axis: int, norm: str | None
) -> Array:
    if isinstance(axis, (list, tuple)):
        raise ValueError(f"{function}: axis must be one integer, got {axis}")
    s, axes = None if n is None else (n,), None if axis is None else (axis,)
    return _many_axes(function, kernel, a, s, axes, norm)


def _two_axes(
    function: str,
    kernel: Transform,
    a: ArrayLike,
    s: Shape | None,
    axes: Sequence[int],
    norm: str | None,
) -> Array:
    if len(axes) != 2:
        raise ValueError(f"{function}: axes must name two axes, got {axes}")
    return _many_axes(function, kernel, a, s, axes, norm)


def fft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The discrete Fourier transform along `axis`, cropped or padded with zeros to length `n`."""
    return _one_axis("fft", FFT, a, n, axis, norm)


def ifft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The inverse of `fft`."""
    return _one_axis("ifft", FFT, a, n, axis, norm)


def rfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The `n // 2 + 1` frequencies of `fft` that determine the rest when `a` is real."""
    return _one_axis("rfft", RFFT, a, n, axis, norm)


def irfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The inverse of `rfft`: `n` reals. It ignores the imaginary parts at 0 and at `n / 2`."""
    return _one_axis("irfft", IRFFT, a, n, axis, norm)


def hfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The `fft`, which is real, of the Hermitian sequence of length `n` that starts with `a`."""
    return _one_axis("hfft", IRFFT, a, n, axis, norm)


def ihfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The inverse of `hfft`."""
    return _one_axis("ihfft", RFFT, a, n, axis, norm)


def fft2(
    a: ArrayLike, s: Shape | None = None, axes: Sequence[int] = (-2, -1), norm: str | None = None
) -> Array:
    """`fft` along two axes, with the lengths `s`."""
    return _two_axes("fft2", FFT, a, s, axes, norm)


def ifft2(
    a: ArrayLike, s: Shape | None = None, axes: Sequence[int] = (-2, -1), norm: str | None = None
) -> Array:
    """The inverse of `fft2`."""
    return _two_axes("ifft2", FFT, a, s, axes, norm)


def rfft2(
    a: ArrayLike, s: Shape | None = None, axes: Sequence[int] = (-2, -1), norm: str | None = None
) -> Array:
    """`rfft` along the last of `axes`, then `fft` along the first."""
    return _two_axes("rfft2", RFFT, a, s, axes, norm)


def irfft2(
    a: ArrayLike, s: Shape | None = None, axes: Sequence[int] = (-2, -1), norm: str | None = None
) -> Array:
    """The inverse of `rfft2`."""
    return _two_axes("irfft2", IRFFT, a, s, axes, norm)


def fftn(
    a: ArrayLike, s: Shape | None = None, axes: Sequence[int] | None = None, norm: str | None = None
) -> Array:
    """`fft` along `axes`, by default all, with the lengths `s`."""
    return _many_axes("fftn", FFT, a, s, axes, norm)


def ifftn(
    a: ArrayLike, s: Shape | None = None, axes: Sequence[int] | None = None, norm: str | None = None
) -> Array:
    """The inverse of `fftn`."""
    return _many_axes("ifftn", FFT, a, s, axes, norm)


def rfftn(
    a: ArrayLike, s: Shape | None = None, axes: Sequence[int] | None = None, norm: str | None = None
) -> Array:
    """`rfft` along the last of `axes`, then `fft` along the others."""
    return _many_axes("rfftn", RFFT, a, s, axes, norm)


def irfftn(
    a: ArrayLike, s: Shape | None = None, axes: Sequence[int] | None = None, norm: str | None = None
) -> Array:
    """The inverse of `rfftn`."""
    return _many_axes("irfftn", IRFFT, a, s, axes, norm)
