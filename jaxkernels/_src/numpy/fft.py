"""The transforms of `jax.numpy.fft`."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import PartitionSpec
from jax.typing import ArrayLike

from jaxkernels._src.core.arguments import promote
from jaxkernels._src.core.problem import is_static
from jaxkernels._src.primitives.fft import FFT, IRFFT, MOST_AXES, RFFT, Transform

Shape = Sequence[int]


def _integers(function: str, name: str, values: Any) -> tuple[int, ...] | None:
    try:
        return None if values is None else tuple(map(operator.index, values))
    except TypeError:
        raise TypeError(f"{function}: {name} must hold static integers, got {values}") from None


def _resolve_axes(
    function: str, ndim: int, s: Shape | None, axes: Sequence[int] | None
) -> tuple[int, ...]:
    if axes is None:
        axes = range(-(ndim if s is None else len(s)), 0)
    if s is not None and len(s) != len(axes):
        raise ValueError(f"{function}: s and axes must have one length, got {s} and {axes}")
    for axis in axes:
        if not -ndim <= axis < ndim:
            raise ValueError(f"{function}: axis {axis} is out of bounds for {ndim} dimensions")
    resolved = tuple(axis % ndim for axis in axes)
    if len(set(resolved)) < len(resolved):
        raise ValueError(f"{function}: axes must not repeat, got {axes}")
    return resolved


def _scale(function: str, norm: str | None, inverse: bool, size: int) -> float:
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f"{function}: norm must be 'backward', 'ortho' or 'forward', got {norm!r}")
    if norm == "ortho":
        return 1 / math.sqrt(max(size, 1))
    return 1 / max(size, 1) if (norm == "forward") != inverse else 1.0


def _along(kernel: Transform, x: Array, axes: Sequence[int], **params: Any) -> Array:
    last = range(-len(axes), 0)
    (y,) = kernel(jnp.moveaxis(x, axes, last), rank=len(axes), **params)
    return jnp.moveaxis(y, last, axes)


def _complex_along(x: Array, axes: Sequence[int], inverse: bool) -> Array:
    for first in range(0, len(axes), MOST_AXES):
        x = _along(FFT, x, axes[first : first + MOST_AXES], inverse=inverse, scale=1.0)
    return x


def _with_spec(x: Array, partitions: Sequence[Any]) -> Array:
    """Reshards on an Explicit mesh. Elsewhere no axis has a partition, and this does nothing."""
    sharding = jax.typeof(x).sharding
    if tuple(partitions) == tuple(sharding.spec.partitions):
        return x
    return jax.reshard(x, sharding.update(spec=PartitionSpec(*partitions)))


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
    axes = _resolve_axes(function, x.ndim, s, axes)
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
        "scale": _scale(function, norm, inverse, math.prod(s)),
    }
    if not axes:  # Versions of JAX differ on the dtype.
        return getattr(jnp.fft, function)(x, axes=())

    given = jax.typeof(x)
    partitions = given.sharding.spec.partitions
    x = _with_spec(x, [None if axis in axes else p for axis, p in enumerate(partitions)])
    extents = dict(zip(axes, s, strict=True))
    if kernel is IRFFT:
        extents[axes[-1]] = s[-1] // 2 + 1
    if any(extent != x.shape[axis] for axis, extent in extents.items()):
        padding = [(0, extents.get(axis, size) - size, 0) for axis, size in enumerate(x.shape)]
        x = lax.pad(x, np.zeros((), x.dtype), padding)

    outer, inner = axes[:-MOST_AXES], axes[-MOST_AXES:]
    if kernel is not FFT:
        params["n"] = s[-1]
    if kernel is RFFT:
        y = _complex_along(_along(kernel, x, inner, **params), outer, inverse)
    else:
        y = _along(kernel, _complex_along(x, outer, inverse), inner, **params)
    kept = zip(partitions, given.shape, y.shape, strict=True)
    return _with_spec(y, [p if before == after else None for p, before, after in kept])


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
    s, axes = _integers(function, "the lengths", s), _integers(function, "the axes", axes)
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
